//! What every other crate builds on: mecha's directories, safe reads and writes, locks, events, and
//! how a launch fails or ends.
//!
//! This is an internal crate of mecha, and its API may change in any release. Use `mecha-launcher`.
#![forbid(unsafe_code)]

mod atomic_file;
mod dirs;
mod error;
pub mod events;
mod exit;
pub mod file_lock;
mod mutex;
mod names;
pub mod program;
mod remove;
pub mod untrusted;
pub mod walk;

pub use atomic_file::{AtomicFile, make_private_parent};
pub use dirs::{Dirs, write_error};
pub use error::{SandboxError, SandboxErrorKind};
pub use events::{Event, EventKind, EventStream, Events};
pub use exit::Exit;
pub use mutex::lock;
pub use names::{digest, slug};
pub use remove::{open_unlocked, remove};
