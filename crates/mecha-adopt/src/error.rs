//! Why a file was left as it was.

use std::fmt::Display;
use std::path::Path;

use mecha_config::ConfigError;

/// A file that cannot be read or rewritten. The message quotes none of its values.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum AdoptError {
    /// It is no config file that can be read.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// It is not trusted, or its trust or a pin cannot be recorded.
    #[error(transparent)]
    Trust(#[from] mecha::trust::TrustError),
    /// It, or its backup, cannot be written.
    #[error("{0}")]
    Unwritable(String),
    /// Another program changed it in the meantime.
    #[error("{0} was changed by another program meanwhile\n help: close the client, and try again")]
    Changed(String),
    /// A server cannot be changed, or started by its name.
    #[error("{0}")]
    Unmanaged(String),
    /// No file has a server of this name.
    #[error("there is no server {name:?}{unread}")]
    NoSuchServer {
        /// The name.
        name: String,
        /// The names that there are.
        known: Vec<String>,
        /// A line for each file that could not be read.
        unread: String,
    },
    /// Several servers have this name.
    #[error(
        "there is a server {name:?} in each of these:{places}\n \
         help: pick one with `--origin FILE`, or with `--origin DIR` for a project's"
    )]
    Ambiguous {
        /// The name.
        name: String,
        /// A line for each.
        places: String,
    },
}

impl AdoptError {
    pub(crate) fn unwritable(path: &Path, cause: impl Display) -> Self {
        Self::Unwritable(format!("cannot write {}: {cause}", path.display()))
    }

    pub(crate) fn not_editable(path: &Path) -> Self {
        Self::unwritable(path, "it is laid out in a way that cannot be edited in place")
    }

    pub(crate) fn changed(path: &Path) -> Self {
        Self::Changed(path.display().to_string())
    }
}
