//! The MCP client: it starts a server in a sandbox, and gives out its tools.
#![forbid(unsafe_code)]

mod client;
mod connection;
mod error;
pub mod tool;
mod transport;

pub use client::{McpClient, ToolChanges};
pub use error::{McpError, McpErrorKind};
pub use mecha_proto::{Revision, ServerInfo};
