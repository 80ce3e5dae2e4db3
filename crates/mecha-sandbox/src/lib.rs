//! Turns a policy into a plan, and a plan into a confined process.
#![forbid(unsafe_code)]

mod backend;
mod error;
mod host;
mod plan;
mod process;
mod report;
mod runtime;
mod sandbox;

pub use error::{SandboxError, SandboxErrorKind};
pub use mecha_config::{Backend, SandboxConfig, User, Workspace};
pub fn init() {}
pub use plan::{Arguments, Grants, Mount, MountKind, Network, Plan};
pub use process::{Exit, Pipes, Process, Stdio};
pub use report::Report;
pub use sandbox::{Launch, Sandbox};
