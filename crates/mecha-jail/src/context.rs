//! Turning a failed system call into a [`SetupError`].

use std::io;
use std::path::Path;

use rustix::io::Errno;

use crate::{SetupError, Step};

/// A system call that failed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SysError {
    pub(crate) call: &'static str,
    pub(crate) errno: Errno,
}

pub(crate) type SysResult<T = ()> = Result<T, SysError>;

pub(crate) trait Call<T> {
    /// Names the system call that gave this result.
    fn call(self, name: &'static str) -> SysResult<T>;
}

impl<T, E: Into<io::Error>> Call<T> for Result<T, E> {
    fn call(self, call: &'static str) -> SysResult<T> {
        let errno = |error: E| Errno::from_io_error(&error.into()).unwrap_or(Errno::INVAL);
        self.map_err(|error| SysError { call, errno: errno(error) })
    }
}

pub(crate) trait During<T>: Sized {
    /// Names the step that this result belongs to.
    fn during(self, step: Step) -> Result<T, SetupError>;

    /// Names the step, and the path that it was working on.
    fn during_on(self, step: Step, path: impl AsRef<Path>) -> Result<T, SetupError> {
        let subject = || Some(path.as_ref().to_string_lossy().into_owned());
        self.during(step).map_err(|error| SetupError { subject: subject(), ..error })
    }
}

impl<T> During<T> for SysResult<T> {
    fn during(self, step: Step) -> Result<T, SetupError> {
        self.map_err(|SysError { call, errno }| {
            let (call, errno) = (call.to_owned(), errno.raw_os_error());
            SetupError { step, subject: None, call, errno }
        })
    }
}
