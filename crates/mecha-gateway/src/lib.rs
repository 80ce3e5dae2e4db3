//! One MCP server in front of many.
//!
//! A [`Gateway`] merges the tools, prompts and resources of its [registry](Gateway::registry), and
//! relays messages between its servers and its clients. Results pass as raw JSON. If the registry
//! is `unprefixed` and has one server when a session begins, the gateway is transparent: the client
//! gets that server's own handshake, and methods that are not known here pass both ways.
//!
//! ```no_run
//! use mecha::config::{Limits, Loader};
//! use mecha::registry::RegistryConfig;
//! use mecha_gateway::Gateway;
//!
//! # async fn run() -> Result<(), Box<dyn std::error::Error>> {
//! let config = RegistryConfig { workspace: std::env::current_dir()?, ..Default::default() };
//! let gateway = Gateway::new(config, Limits::default());
//! gateway.registry().reload(Loader::from_env().load(std::path::Path::new("mecha.toml"))?).await;
//! gateway.serve_stdio(std::future::pending()).await?;
//! # Ok(())
//! # }
//! ```
#![forbid(unsafe_code)]
// Only HTTP uses exchanges.
#![cfg_attr(not(feature = "http"), allow(dead_code))]

// Each module imports only those below it here, and a client's request travels down the list.
#[cfg(feature = "http")]
mod http;
mod stdio;

mod session;

mod gateway;
mod router;

mod dispatch;

mod features;

mod upstream;

mod client;

mod sync;

#[cfg(feature = "http")]
pub use mecha_auth::{AccessTable, Token};
use mecha_gateway_proto as protocol;

pub use crate::gateway::Gateway;
#[cfg(feature = "http")]
pub use crate::http::{Access, Health, HttpConfig, HttpLimits, Tls};
