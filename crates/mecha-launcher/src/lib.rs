//! Start MCP servers with only what they were granted, and call their tools.
//!
//! ```no_run
//! use mecha::config::McpServerConfig;
//! use mecha::mcp::McpClient;
//! use mecha::sandbox::Sandbox;
//! use mecha::tool::ToolCtx;
//!
//! # async fn run() -> Result<(), Box<dyn std::error::Error>> {
//! let server = McpServerConfig {
//!     name: "time".into(),
//!     command: "mcp-server-time".into(),
//!     ..Default::default()
//! };
//! let sandbox = Sandbox::confined();
//! let client = McpClient::connect(&server, &sandbox, &std::env::current_dir()?).await?;
//! for tool in client.list_tools().await? {
//!     if tool.name() == "time__get_current_time" {
//!         let arguments = serde_json::json!({"timezone": "UTC"});
//!         println!("{}", tool.call(arguments, &ToolCtx::default()).await?.content);
//!     }
//! }
//! client.close().await;
//! # Ok(())
//! # }
//! ```
//!
//! [`Sandbox::command`](sandbox::Sandbox::command) confines any other process, such as a shell.
//!
//! The native backend re-executes a helper program. Call [`sandbox::init`] first thing in `main`
//! to be that helper yourself. [`SandboxConfig::helper`](config::SandboxConfig::helper) comes before
//! that, and `mecha-run` on `PATH` after it.
//!
//! The library prints nothing. It logs through `tracing`: skipped lines and dropped tools as
//! warnings, and a server's standard error at debug level. Where the target `mecha_server_log` is on
//! at trace level, each of those lines goes there instead, with the field `server`. No argument or
//! variable's value is put in an error or a log, and a server's words there are redacted.
//!
//! What this documentation shows keeps working. Build a struct that has a `Default` with
//! `..Default::default()`, since it may gain fields.
#![forbid(unsafe_code)]

mod client;
mod prepared;
mod target;

// Each name below is a promise. What only mecha's own crates need, they take from its crate.

/// Servers and policies, from code or from config files.
pub mod config {
    pub use mecha_config::{
        Annotations, Backend, Callers, CapabilityOverride, ConfigError, ConfigErrorKind,
        ConfigFile, Container, ContainerMount, Credentials, Definition, Dialect, Entry, Group,
        Interlock, Limits, Loader, Lock, LockUpdate, MECHA_TOML_SCHEMA, McpServerConfig,
        NamedToken, OAuth, Oidc, OnDrift, Permissions, Pin, Protocol, Remote, SandboxConfig,
        Secret, Snapshot, TokenSource, Transport, User, ValueError, Workspace,
    };
}

/// The host's variables, and keeping a server's escapes out of what you print.
pub mod env {
    pub use mecha_env::{HostEnv, inert, inert_line};
}

/// The client of one server.
pub mod mcp {
    pub use mecha_mcp::{
        Host, McpError, McpErrorKind, Object, Revision, RpcError, ServerInfo, ToolChanges,
    };

    pub use crate::client::McpClient;
}

/// Logging in to remote servers.
///
/// A server with `remote.oauth` set uses the login that `mecha-run login` stored. To log in from
/// your own program, give a [`Login`](oauth::Login) a [`UserAgent`](oauth::UserAgent):
///
/// ```no_run
/// use mecha::oauth::{Login, Store, UserAgent};
/// use mecha::{env::HostEnv, mcp::McpClient, remote::Endpoint};
/// # use std::sync::Arc;
///
/// # async fn run(server: &mecha::config::McpServerConfig, agent: Arc<dyn UserAgent>)
/// # -> Result<McpClient, mecha::mcp::McpError> {
/// let env = HostEnv::current();
/// let login = Login::new(server, &env, Store::user(&env)?)?.with_user_agent(agent);
/// let endpoint = Endpoint::resolve(server, &env)?.with_authorizer(Arc::new(login));
/// McpClient::reach(endpoint, server, None).await
/// # }
/// ```
#[cfg(feature = "oauth")]
pub mod oauth {
    pub use mecha_oauth::{Kept, LoggedOut, Login, Store, UserAgent};
}

pub mod discover;
pub mod pin;
pub mod registry;

#[cfg(feature = "http")]
pub mod remote;

pub mod sandbox;

pub mod tool;
pub mod trust;
