//! The server side of MCP's message formats. Nothing here has state or does I/O.
//!
//! This is an internal crate of mecha, and its API may change in any release. Use `mecha-gateway`.
#![forbid(unsafe_code)]
#![allow(missing_docs, reason = "most names are the protocol's own")]

pub mod capabilities;
mod era;
pub mod errors;
pub mod input_required;
mod meta;
pub mod notifications;
pub mod tasks;

pub use mecha_proto::server::{json, jsonrpc};

pub use self::era::{Answer, Era, RESULT_TYPE, server_info};
pub use self::errors::Result;
pub use self::jsonrpc::{Message, Outcome, required};
pub use self::meta::{LogLevel, RequestMeta, revisions, tagged};
