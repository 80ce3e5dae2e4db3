//! Config files and flags as validated values.
//!
//! This is an internal crate of mecha, and its API may change in any release. Use `mecha-launcher`.
//!
//! [`Loader`] reads `mecha.toml` and each client's [`Dialect`]. [`PolicyLayer`] is what one table or one
//! command line says about the sandbox, and the `parse_` functions read the values that both share.
//! A [`Lock`] holds each server's [`Pin`].
#![forbid(unsafe_code)]

mod error;
mod file;
mod grants;
mod guard;
mod json;
mod layer;
mod limits;
mod pin;
mod policy;
mod remote;
mod server;
mod url;
mod value;

pub use error::{ConfigError, ConfigErrorKind};
pub use file::{
    ClientFile, CommandShape, ConfigFile, Credentials, Definition, Dialect, Encoding, Entry,
    Loader, Lock, LockUpdate, MECHA_TOML_SCHEMA, Outline, RawCommand, RawEntry, RawServer,
    Snapshot, Utf,
};
pub use grants::Grants;
pub use guard::{Group, Interlock, OnDrift};
pub use json::Json;
pub use layer::PolicyLayer;
pub use limits::Limits;
pub use pin::{Pin, PinnedCode, PinnedImage, PinnedPackage, PinnedTool, ToolForm};
pub use policy::{Backend, SandboxConfig, User, Workspace};
pub use remote::{OAuth, Protocol, Remote, Transport};
pub use server::{Annotations, CapabilityOverride, HostFile, McpServerConfig};
pub use url::{parse_header_name, parse_url};
pub use value::{ValueError, parse_count, parse_cpus, parse_duration, parse_host, parse_size};
