//! Turns a policy into a plan, and a plan into a confined process.
//!
//! This is an internal crate of mecha, and its API may change in any release. Use `mecha-launcher`.
//!
//! Each stage gives a type that the next one needs:
//!
//! | stage | gives |
//! |---|---|
//! | [`Host::find`] | the caller, and the policy's paths as they really are |
//! | [`Probed::new`](backend::Probed::new) | a backend, and what it can do on this machine |
//! | [`Planner::new`] | a policy that the backend can enforce |
//! | [`Program::find`] | what to execute, and the runtime that it needs |
//! | [`Files::find`] | the system files, the private home, and what to protect |
//! | [`Planner::launch`] | the [`Plan`], in a [`Launch`] that starts it |
#![forbid(unsafe_code)]

pub mod backend;
mod denials;
pub mod fallback;
pub mod helper;
pub mod host;
mod launch;
mod plan;
mod process;
pub mod progress;
mod report;
mod request;
mod sparse;
mod stale;
pub mod tmp;

pub use backend::growing_pipe::poll_read_pipe;
pub use backend::native::Prefork;
pub use backend::streams::{Pipes, Stdio, Streams};
pub use host::{Files, Host, Program};
pub use launch::Launch;
use mecha_state::{Events, Exit, SandboxError, SandboxErrorKind};
pub use plan::{
    Ecosystem, Mount, MountKind, Network, Package, Plan, Planner, Protection, Resources, cpu_quota,
};
pub use process::{OUT_OF_MEMORY, Process, SIGKILL, Signals};
pub use report::Report;
pub use request::{Fetch, Request};
pub use stale::{BoundPaths, StalePath};
