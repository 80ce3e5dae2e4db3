//! How a process ended.

use std::fmt;

/// How a process ended.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Exit {
    /// Its exit status, if it exited.
    pub code: Option<i32>,
    /// The signal that killed it, if one did.
    pub signal: Option<i32>,
    /// Why the sandbox ended it, if the sandbox did.
    pub cause: Option<String>,
}

impl Exit {
    /// An exit with this status, or by this signal.
    pub fn new(code: Option<i32>, signal: Option<i32>) -> Self {
        Self { code, signal, cause: None }
    }

    /// The same, with `cause` before any that it has.
    #[must_use]
    pub fn with_cause(self, cause: impl fmt::Display) -> Self {
        let also = self.cause.as_ref().map(|cause| format!("; {cause}")).unwrap_or_default();
        Self { cause: Some(format!("{cause}{also}")), ..self }
    }

    /// Whether it exited with status 0.
    pub fn success(&self) -> bool {
        self.code == Some(0)
    }

    /// The status as a shell gives it: 128 + N for a signal, and 125 if it is not known.
    pub fn shell_code(&self) -> u8 {
        let code = self.code.or(self.signal.map(|signal| 128 + signal));
        code.and_then(|code| u8::try_from(code).ok()).unwrap_or(125)
    }
}

impl From<std::process::ExitStatus> for Exit {
    fn from(status: std::process::ExitStatus) -> Self {
        use std::os::unix::process::ExitStatusExt;
        Self { code: status.code(), signal: status.signal(), cause: None }
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.code, self.signal) {
            (Some(code), _) => write!(f, "exit status {code}")?,
            (None, Some(signal)) => write!(f, "signal {signal}")?,
            (None, None) => f.write_str("an unknown status")?,
        }
        self.cause.as_ref().map_or(Ok(()), |cause| write!(f, " ({cause})"))
    }
}
