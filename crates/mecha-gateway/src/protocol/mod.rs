//! The server side of MCP's message formats. Nothing here has state or does I/O.

pub(crate) mod capabilities;
mod era;
pub(crate) mod errors;
pub(crate) mod input_required;
pub(crate) mod json;
pub(crate) mod jsonrpc;
mod meta;

pub(crate) use self::era::{Answer, Era, server_info};
pub(crate) use self::errors::Result;
pub(crate) use self::jsonrpc::{Message, Outcome, required};
pub(crate) use self::meta::{LogLevel, RequestMeta, revisions};
