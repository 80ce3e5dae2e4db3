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
    pub(crate) fn new(kind: SandboxErrorKind, cause: impl Into<String>) -> Self {
        Self { kind, server: None, cause: cause.into(), help: None }
    }

    pub(crate) fn policy(cause: impl Into<String>) -> Self {
        Self::new(SandboxErrorKind::Policy, cause)
    }

    pub(crate) fn confinement(cause: impl Into<String>) -> Self {
        Self::new(SandboxErrorKind::Confinement, cause)
    }

    pub(crate) fn with_help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }

    pub(crate) fn of_server(mut self, server: &str) -> Self {
        self.server = Some(server.to_owned());
        self
    }

    /// Adds why `other`, the second choice, cannot be used either.
    pub(crate) fn and_instead(mut self, other: &str, error: &Self) -> Self {
        self.cause = format!("{}; and {other} cannot stand in: {}", self.cause, error.cause);
        self.help = self
            .help
            .into_iter()
            .chain(error.help.clone())
            .reduce(|ours, theirs| format!("{ours}\n help: or {theirs}"));
        self
    }

    /// Puts `context` before the cause.
    pub(crate) fn after(mut self, context: &str) -> Self {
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
                Prepare => "prepared",
            };
            write!(f, "server {server:?} could not be {verb}: ")?;
        }
        f.write_str(&self.cause)?;
        self.help.iter().try_for_each(|help| write!(f, "\n help: {help}"))
    }
}

impl std::error::Error for SandboxError {}

impl From<mecha_env::EnvError> for SandboxError {
    fn from(error: mecha_env::EnvError) -> Self {
        Self::policy(error.to_string())
    }
}
