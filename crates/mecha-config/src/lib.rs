//! Config files and flags as validated values.
#![forbid(unsafe_code)]

mod limits;
mod policy;
mod server;

pub use limits::Limits;
pub use policy::{Backend, SandboxConfig, User, Workspace};
pub use server::{Annotations, CapabilityOverride, McpServerConfig};
