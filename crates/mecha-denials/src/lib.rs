//! Says what the sandbox stopped, and which flag allows it.
//!
//! This is an internal crate of mecha, and its API may change in any release. Use `mecha-launcher`.
//!
//! Each launch has a [`Denials`], which records the hosts that were refused and what the seccomp
//! supervisor reports. A path that was never mounted leaves no record, so when a call fails, the
//! paths that it names are judged against the [`Confinement`] and the host. Nothing here is sent
//! to the server. Only `questions.rs` changes what it may do, on the user's word.
#![forbid(unsafe_code)]

mod confinement;
mod denial;
mod explain;
mod failure;
mod hosts;
mod keys;
mod limits;
mod mentions;
mod paths;
mod questions;
mod record;
mod signs;

pub use confinement::{Area, Confinement, HoldsKeys};
pub use explain::Denials;
pub use failure::Failure;
pub use questions::AskHosts;
pub use record::Moment;
