//! Why a server was not started.

use std::fmt;

/// The kind of a [`SandboxError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SandboxErrorKind {
    /// The config or policy is wrong, whatever the host.
    Policy,
    /// The command was not found.
    NotFound,
    /// The command was found and cannot be executed.
    NotExecutable,
    /// The backend cannot run on this host.
    Unavailable,
    /// The backend cannot enforce what was asked, or a step of its set-up failed.
    Confinement,
    /// An image or package could not be fetched.
    Prepare,
    /// A download differs from its pin.
    Drift,
}

/// Why a server was not started: what happened, to what, and what to do.
#[derive(Clone, Debug)]
pub struct SandboxError {
    kind: SandboxErrorKind,
    server: Option<String>,
    cause: String,
    help: Option<String>,
}

impl SandboxError {
    /// An error of this kind.
    pub fn new(kind: SandboxErrorKind, cause: impl Into<String>) -> Self {
        Self { kind, server: None, cause: cause.into(), help: None }
    }

    /// The config or policy is wrong.
    pub fn policy(cause: impl Into<String>) -> Self {
        Self::new(SandboxErrorKind::Policy, cause)
    }

    /// What was asked cannot be enforced.
    pub fn confinement(cause: impl Into<String>) -> Self {
        Self::new(SandboxErrorKind::Confinement, cause)
    }

    /// Says what to do about it.
    pub fn with_help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }

    /// Names the server that it is about.
    pub fn of_server(mut self, server: &str) -> Self {
        self.server = Some(server.to_owned());
        self
    }

    /// Puts `context` before the cause.
    pub fn after(mut self, context: &str) -> Self {
        self.cause = format!("{context}: {}", self.cause);
        self
    }

    /// What kind of failure this is.
    pub fn kind(&self) -> SandboxErrorKind {
        self.kind
    }

    /// What happened, without the server's name or the help.
    pub fn cause(&self) -> &str {
        &self.cause
    }

    /// What to do about it, where that is known.
    pub fn help(&self) -> Option<&str> {
        self.help.as_deref()
    }
}

impl fmt::Display for SandboxError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use SandboxErrorKind::*;
        if let Some(server) = &self.server {
            let verb = match self.kind {
                Policy | NotFound | NotExecutable => "started",
                Unavailable | Confinement => "confined",
                Prepare | Drift => "prepared",
            };
            write!(f, "server {server:?} could not be {verb}: ")?;
        }
        f.write_str(&self.cause)?;
        self.help.as_ref().map_or(Ok(()), |help| write!(f, "\n help: {help}"))
    }
}

impl std::error::Error for SandboxError {}
