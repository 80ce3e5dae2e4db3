//! Turns a policy into a plan, and a plan into a confined process.
//!
//! This is an internal crate of mecha, and its API may change in any release. Use `mecha-launcher`.
#![forbid(unsafe_code)]
#![cfg_attr(
    not(feature = "docker"),
    allow(
        dead_code,
        unused_imports,
        reason = "the plan for a container is pure, and always built"
    )
)]

mod backend;
mod choice;
mod fallback;
mod helper;
mod home;
mod host;
mod launch;
mod package;
mod plan;
mod process;
mod progress;
mod report;
mod runtime;
mod sandbox;
mod saved;
mod stale;

pub use backend::native::Ahead;
pub use helper::init;
pub use launch::Launch;
pub use mecha_config::{Backend, Grants, SandboxConfig, User, Workspace};
pub use mecha_state::{
    Event, EventKind, EventStream, Events, Exit, SandboxError, SandboxErrorKind,
};
#[cfg(fuzzing)]
pub use package::fuzzing;
pub use package::{Ecosystem, Package, Store, StoredHome, StoredPackage};
pub use plan::{Arguments, Mount, MountKind, Network, Plan, Protection, Resources};
pub use process::{Pipes, Process, Stdio};
pub use progress::PROGRESS;
pub use report::Report;
pub use sandbox::Sandbox;
#[doc(hidden)]
pub use saved::SavedFiles;
pub use stale::{BoundPaths, StalePath};
