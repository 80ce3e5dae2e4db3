//! Why a config file, or one entry of it, cannot be used.

use std::fmt;
use std::path::{Path, PathBuf};

/// The kind of a [`ConfigError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ConfigErrorKind {
    /// There is no such file.
    NotFound,
    /// The file cannot be read, or passes a limit.
    Unreadable,
    /// The lock cannot be written.
    Unwritable,
    /// What it says is wrong or ambiguous.
    Invalid,
    /// What it says needs a feature that this version lacks.
    Unsupported,
}

/// What is wrong, where, and what to do. It names keys and variables, and never quotes a value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConfigError(Box<Details>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Details {
    kind: ConfigErrorKind,
    path: PathBuf,
    line: Option<usize>,
    server: Option<String>,
    cause: String,
    help: Option<String>,
}

impl ConfigError {
    pub(crate) fn new(kind: ConfigErrorKind, cause: impl Into<String>) -> Self {
        let (path, cause) = (PathBuf::new(), cause.into());
        Self(Box::new(Details { kind, path, line: None, server: None, cause, help: None }))
    }

    pub(crate) fn invalid(line: usize, cause: impl Into<String>) -> Self {
        Self::new(ConfigErrorKind::Invalid, cause).on_line(line)
    }

    pub(crate) fn unsupported(line: usize, feature: impl fmt::Display) -> Self {
        let cause = format!("{feature} is not supported by this version");
        Self::new(ConfigErrorKind::Unsupported, cause).on_line(line)
    }

    pub(crate) fn on_line(mut self, line: usize) -> Self {
        self.0.line = Some(line);
        self
    }

    pub(crate) fn in_file(mut self, path: &Path) -> Self {
        path.clone_into(&mut self.0.path);
        self
    }

    pub(crate) fn of_server(mut self, name: &str) -> Self {
        self.0.server = Some(name.to_owned());
        self
    }

    pub(crate) fn with_help(mut self, help: impl Into<String>) -> Self {
        self.0.help = Some(help.into());
        self
    }

    /// What kind of failure this is.
    pub fn kind(&self) -> ConfigErrorKind {
        self.0.kind
    }

    /// The file, as it was named.
    pub fn path(&self) -> &Path {
        &self.0.path
    }

    /// The line, counted from 1, if the error has one.
    pub fn line(&self) -> Option<usize> {
        self.0.line
    }

    /// What is wrong, without the place or the help.
    pub fn cause(&self) -> &str {
        &self.0.cause
    }

    /// What to do about it, where that is known.
    pub fn help(&self) -> Option<&str> {
        self.0.help.as_deref()
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Details { path, line, server, cause, help, .. } = &*self.0;
        write!(f, "{}", path.display())?;
        if let Some(line) = line {
            write!(f, ":{line}")?;
        }
        if let Some(server) = server {
            write!(f, ": server {server:?}")?;
        }
        write!(f, ": {cause}")?;
        help.as_ref().map_or(Ok(()), |help| write!(f, "\n help: {help}"))
    }
}

impl std::error::Error for ConfigError {}
