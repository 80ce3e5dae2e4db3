//! Turns a policy into a plan, and a plan into a confined process.
#![forbid(unsafe_code)]

mod backend;
mod error;
mod helper;
mod home;
mod host;
mod plan;
mod process;
mod report;
mod runtime;
mod sandbox;

pub use error::{SandboxError, SandboxErrorKind};
pub use helper::init;
pub use mecha_config::{Backend, SandboxConfig, User, Workspace};
pub use plan::{Arguments, Grants, Mount, MountKind, Network, Plan};
pub use process::{Exit, Pipes, Process, Stdio};
pub use report::Report;
pub use sandbox::{Launch, Sandbox};
