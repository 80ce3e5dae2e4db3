//! Servers' private homes: which one a server has, where it is on disk, and the files that it saves.
//!
//! This is an internal crate of mecha, and its API may change in any release. Use `mecha-launcher`.
#![forbid(unsafe_code)]

mod code;
mod create;
mod data_file;
mod executables;
mod key;
mod links;
mod lookup;
mod runners;
pub mod saved;
pub mod stored;

pub use data_file::DataFile;
pub use executables::executables;
pub use key::{Line, PrivateHome, Sharing};

/// Where in the data directory homes are kept.
pub const HOMES: &str = "homes/v1";

/// The `.gitconfig` that every home starts with. The server may change it, and every git library
/// reads it.
pub fn git_config() -> String {
    format!("[include]\n\tpath = {}\n", mecha_rules::rules::system::GIT_CONFIG)
}
