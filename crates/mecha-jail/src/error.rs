//! Which step of the set-up failed, on what, and how.

use std::{fmt, io};

use serde::{Deserialize, Serialize};

/// A step of the set-up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "`Display` describes each")]
pub enum Step {
    SwitchUser,
    UserNamespace,
    MapIds,
    Namespaces,
    Root,
    Mount,
    Restrict,
    Network,
    Fork,
    Privileges,
    Seccomp,
    Supervisor,
    Landlock,
    Streams,
    Directory,
    Exec,
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::SwitchUser => "becoming the workspace's owner",
            Self::UserNamespace => "creating a user namespace",
            Self::MapIds => "mapping the user into its namespace",
            Self::Namespaces => "creating the mount, PID, network, IPC and UTS namespaces",
            Self::Root => "making a new root",
            Self::Mount => "mounting",
            Self::Restrict => "protecting",
            Self::Network => "setting up the network namespace",
            Self::Fork => "starting a process",
            Self::Privileges => "dropping privileges",
            Self::Seccomp => "installing the seccomp filter",
            Self::Supervisor => "starting the supervisor",
            Self::Landlock => "applying Landlock",
            Self::Streams => "connecting the standard streams",
            Self::Directory => "entering",
            Self::Exec => "executing",
        })
    }
}

/// A failed step of the set-up. Nothing was started.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SetupError {
    /// The step.
    pub step: Step,
    /// The path that it was working on, if any.
    pub subject: Option<String>,
    /// The system call that failed.
    pub call: String,
    /// Its error number.
    pub errno: i32,
}

impl SetupError {
    /// The error number as an I/O error.
    pub fn io(&self) -> io::Error {
        io::Error::from_raw_os_error(self.errno)
    }
}

impl fmt::Display for SetupError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.step)?;
        if let Some(subject) = &self.subject {
            write!(f, " {subject:?}")?;
        }
        write!(f, " failed in {}: {}", self.call, self.io())
    }
}

impl std::error::Error for SetupError {}
