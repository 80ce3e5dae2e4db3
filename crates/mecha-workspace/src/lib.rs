//! The user, the paths that they granted, and the repositories there, as they really are.
//!
//! This is an internal crate of mecha, and its API may change in any release. Use `mecha-launcher`.
//!
//! A server may have written what is read here, so no link or config is taken on trust. Nothing
//! here changes a file.
#![forbid(unsafe_code)]

mod caller;
mod git;
mod granted;
mod look;
mod paths;

pub use caller::Caller;
pub use git::{Identity, Repository, UserConfig};
pub use granted::{Granted, Opens};
pub use look::{Entries, Look};
pub use paths::Paths;
