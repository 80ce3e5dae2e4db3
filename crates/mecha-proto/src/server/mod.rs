//! The server's side of JSON-RPC, for the gateway: reading a client's messages and writing replies.
#![allow(missing_docs, reason = "most names are the protocol's own")]

pub mod errors;
pub mod json;
pub mod jsonrpc;
