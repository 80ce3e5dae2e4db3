//! The MCP client: it speaks to a server over streams or HTTP, and gives out its tools.
//!
//! This is an internal crate of mecha, and its API may change in any release. Use `mecha-launcher`.
#![forbid(unsafe_code)]

mod client;
mod connection;
mod error;
mod host;
mod offer;
#[cfg(feature = "http")]
pub mod remote;
mod requests;
mod stateless;
mod tasks;
pub mod tool;
mod transport;

pub use client::{Client, ToolChanges};
pub use error::{McpError, McpErrorKind, Remedy, set_error_notice};
pub use host::Host;
pub use mecha_proto::{
    Hints, Object, Revision, RpcError, ServerInfo, ToolDefinition, meta, revision,
};
pub use requests::{CEILING_FACTOR, Epoch};
pub use transport::{SERVER_LOG, ServerProcess, Streams};

/// How a text block starts that is mecha's, and not the server's.
const NOTICE: &str = "[mecha]";
