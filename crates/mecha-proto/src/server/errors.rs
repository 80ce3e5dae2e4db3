//! The protocol's errors.

use serde_json::{Value, json};

use super::json;
use crate::{Object, RpcError};

pub type Result<T, E = RpcError> = std::result::Result<T, E>;

pub const PARSE_ERROR: i64 = -32700;
pub const INVALID_REQUEST: i64 = -32600;
pub const METHOD_NOT_FOUND: i64 = -32601;
pub const INTERNAL: i64 = -32603;
pub const INVALID_PARAMS: i64 = -32602;
pub const RESOURCE_NOT_FOUND: i64 = -32002;
pub const HEADER_MISMATCH: i64 = -32020;
pub const MISSING_CAPABILITY: i64 = -32021;
pub const UNSUPPORTED_VERSION: i64 = -32022;
pub const URL_REQUIRED: i64 = -32042;

pub fn code(error: &RpcError) -> Option<i64> {
    Object::parse(&error.0)?.get("code")?.get().parse().ok()
}

/// The same error under another code.
pub fn with_code(error: &RpcError, code: i64) -> RpcError {
    let mut error = Object::parse(&error.0).unwrap_or_default();
    error.set("code", &code);
    RpcError(error.to_raw())
}

pub fn with_data(code: i64, why: &str, data: &Value) -> RpcError {
    RpcError(json::raw(&json!({"code": code, "message": why, "data": data})))
}

pub fn missing_capability(capabilities: &Value) -> RpcError {
    let why = format!("the server needs a capability that the client lacks: {capabilities}");
    with_data(MISSING_CAPABILITY, &why, &json!({"requiredCapabilities": capabilities}))
}

pub fn not_an_object(name: &str) -> RpcError {
    let max = crate::MAX_MEMBERS;
    invalid_params(&format!("'{name}' must be an object, within the limit of {max} members"))
}

pub fn parse_error() -> RpcError {
    RpcError::new(PARSE_ERROR, "the message is not JSON")
}

pub fn invalid_request(why: &str) -> RpcError {
    RpcError::new(INVALID_REQUEST, why)
}

pub fn invalid_params(why: &str) -> RpcError {
    RpcError::new(INVALID_PARAMS, why)
}

pub fn internal(why: &str) -> RpcError {
    RpcError::new(INTERNAL, why)
}
