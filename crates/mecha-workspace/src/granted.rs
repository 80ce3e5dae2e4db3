//! One granted path.

use std::path::PathBuf;

use mecha_config::User;

/// A path that the user granted.
#[derive(Clone, Debug)]
pub struct Granted {
    /// The real path.
    pub path: PathBuf,
    /// Whether it can be written.
    pub writable: bool,
    /// Whether it is a directory.
    pub is_dir: bool,
    /// Whether it is a socket.
    pub is_socket: bool,
    /// Whose it is.
    pub owner: User,
    /// The names that granting it opens.
    pub opens: Opens,
}

/// Which protected and secret names a grant opens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Opens {
    /// It opens none.
    #[default]
    None,
    /// It is a Python environment, and opens that.
    Environment,
    /// It has such a name itself, and opens all below it.
    All,
}
