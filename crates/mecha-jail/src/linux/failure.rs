//! Turning a failed system call into a [`SetupError`].

use std::io;
use std::path::Path;

use rustix::io::Errno;

use crate::{SetupError, Step};

/// A system call that failed.
#[derive(Clone, Copy, Debug)]
pub(super) struct Failed {
    pub(super) call: &'static str,
    pub(super) errno: Errno,
}

pub(super) type Sys<T = ()> = Result<T, Failed>;

pub(super) trait Call<T> {
    /// Names the system call that gave this result.
    fn call(self, name: &'static str) -> Sys<T>;
}

impl<T, E: Into<io::Error>> Call<T> for Result<T, E> {
    fn call(self, call: &'static str) -> Sys<T> {
        self.map_err(|error| {
            let errno = Errno::from_io_error(&error.into()).unwrap_or(Errno::INVAL);
            Failed { call, errno }
        })
    }
}

pub(super) trait During<T> {
    /// Names the step that this result belongs to.
    fn during(self, step: Step) -> Result<T, SetupError>;
    /// Names the step, and the path that it was working on.
    fn during_on(self, step: Step, path: impl AsRef<Path>) -> Result<T, SetupError>;
}

impl<T> During<T> for Sys<T> {
    fn during(self, step: Step) -> Result<T, SetupError> {
        self.map_err(|Failed { call, errno }| SetupError {
            step,
            subject: None,
            call: call.to_owned(),
            errno: errno.raw_os_error(),
        })
    }

    fn during_on(self, step: Step, path: impl AsRef<Path>) -> Result<T, SetupError> {
        let subject = || Some(path.as_ref().to_string_lossy().into_owned());
        self.during(step).map_err(|error| SetupError { subject: subject(), ..error })
    }
}
