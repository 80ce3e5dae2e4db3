//! The server side of MCP's message formats. Nothing here has state or does I/O.

pub(crate) mod capabilities;
mod era;
pub(crate) mod errors;
pub(crate) mod input_required;
mod meta;
pub(crate) mod notifications;
pub(crate) mod tasks;

pub(crate) use mecha_proto::server::{json, jsonrpc};

pub(crate) use self::era::{Answer, Era, RESULT_TYPE, server_info};
pub(crate) use self::errors::Result;
pub(crate) use self::jsonrpc::{Message, Outcome, required};
pub(crate) use self::meta::{LogLevel, RequestMeta, revisions, tagged};
