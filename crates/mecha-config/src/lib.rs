//! Config files and flags as validated values.
//!
//! This is an internal crate of mecha, and its API may change in any release. Use `mecha-launcher`.
//!
//! [`Loader`] reads `mecha.toml` and each client's [`Dialect`]. [`PolicyLayer`] is what one table or one
//! command line says about the sandbox, and the `parse_` functions read the values that both share.
//! A [`Lock`] holds each server's [`Pin`].
#![forbid(unsafe_code)]

mod callers;
mod error;
mod file;
mod grants;
mod json;
mod layer;
mod limits;
mod names;
mod pin;
mod policy;
mod registry;
mod remote;
mod secret;
pub mod secret_files;
mod server;
mod url;
mod value;
pub mod watch;

pub use callers::{Callers, NamedToken, Oidc, Permissions, TokenSource};
pub use error::{ConfigError, ConfigErrorKind};
pub use file::{
    ClientFile, CommandShape, ConfigFile, Credentials, Definition, Dialect, Encoding, Entry,
    Loader, Lock, LockUpdate, MECHA_TOML_SCHEMA, Node, Outline, RawCommand, RawEntry, RawServer,
    SANDBOX_KEYS, Snapshot, Value, dirs, origin, update_lock_with_hook,
};
pub use grants::Grants;
pub use json::Json;
pub use layer::PolicyLayer;
pub use limits::{LIMIT_NAMES, Limits, set_limit};
pub use pin::{
    Pin, PinnedCode, PinnedDependency, PinnedImage, PinnedPackage, PinnedTool, PinnedTree, ToolForm,
};
pub use policy::{Backend, SandboxConfig, User, Workspace};
pub use registry::{Group, Interlock, OnDrift};
pub use remote::{OAuth, Protocol, Remote, Transport};
pub use secret::Secret;
pub use server::{
    Annotations, CapabilityOverride, Container, ContainerMount, HostFile, McpServerConfig,
};
pub use url::{RedirectUri, parse_header_name, parse_secure_url, parse_url};
pub use value::{
    ValueError, parse_age, parse_count, parse_cpus, parse_duration, parse_host, parse_size,
};
