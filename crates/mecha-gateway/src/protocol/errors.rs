//! The errors that a client gets, in words that a model can act on.

use mecha::mcp::{McpError, McpErrorKind, Object, RpcError};
use serde_json::{Value, json};

use super::json;

pub(crate) type Result<T, E = RpcError> = std::result::Result<T, E>;

pub(crate) const PARSE_ERROR: i64 = -32700;
pub(crate) const INVALID_REQUEST: i64 = -32600;
pub(crate) const METHOD_NOT_FOUND: i64 = -32601;
pub(crate) const INTERNAL: i64 = -32603;
pub(crate) const INVALID_PARAMS: i64 = -32602;
pub(crate) const RESOURCE_NOT_FOUND: i64 = -32002;
pub(crate) const HEADER_MISMATCH: i64 = -32020;
pub(crate) const MISSING_CAPABILITY: i64 = -32021;
pub(crate) const UNSUPPORTED_VERSION: i64 = -32022;
pub(crate) const URL_REQUIRED: i64 = -32042;

pub(crate) fn code(error: &RpcError) -> Option<i64> {
    Object::parse(&error.0)?.get("code")?.get().parse().ok()
}

/// The same error under another code.
pub(crate) fn with_code(error: &RpcError, code: i64) -> RpcError {
    let mut error = Object::parse(&error.0).unwrap_or_default();
    error.set("code", &code);
    RpcError(error.to_raw())
}

pub(crate) fn with_data(code: i64, why: &str, data: &Value) -> RpcError {
    RpcError(json::raw(&json!({"code": code, "message": why, "data": data})))
}

pub(crate) fn missing_capability(capabilities: &Value) -> RpcError {
    let why = format!("the server needs a capability that the client lacks: {capabilities}");
    with_data(MISSING_CAPABILITY, &why, &json!({"requiredCapabilities": capabilities}))
}

pub(crate) fn not_an_object(name: &str) -> RpcError {
    let max = mecha_proto::MAX_MEMBERS;
    invalid_params(&format!("'{name}' must be an object, within the limit of {max} members"))
}

pub(crate) fn parse_error() -> RpcError {
    RpcError::new(PARSE_ERROR, "the message is not JSON")
}

pub(crate) fn invalid_request(why: &str) -> RpcError {
    RpcError::new(INVALID_REQUEST, why)
}

pub(crate) fn invalid_params(why: &str) -> RpcError {
    RpcError::new(INVALID_PARAMS, why)
}

pub(crate) fn internal(why: &str) -> RpcError {
    RpcError::new(INTERNAL, why)
}

/// A server's own error as it was sent, or else what went wrong and what to do about it.
pub(crate) fn upstream(error: &McpError) -> RpcError {
    use McpErrorKind::*;
    let (code, advice) = match error.kind() {
        Rejected => return error.rpc().unwrap_or_else(|| internal(&error.to_string())),
        NotFound => (INVALID_PARAMS, "Use a name from the present list."),
        Arguments => (INVALID_PARAMS, "Nothing was sent."),
        Closed => (
            INTERNAL,
            "The request was not repeated, and may or may not have had its effect. The next \
             request starts the server again; check before you repeat one that changes something.",
        ),
        Timeout => (
            INTERNAL,
            "The request was cancelled, and may have had part of its effect. Ask for less at \
             once, or try again later.",
        ),
        Stale => (INTERNAL, "List the tools again, then try again."),
        Limit => (INTERNAL, "Ask for less at once, or tell the user which limit was passed."),
        Drift => (INTERNAL, "Do not try again. Tell the user, who has to review the change."),
        Interlock => (INTERNAL, "Do not try another way to send this. Tell the user."),
        Policy => (INTERNAL, "Do not try again. Tell the user, who has to fix the config."),
        Unauthorized => (INTERNAL, "Do not try again. Tell the user, who has to renew its login."),
        _ => (INTERNAL, "Other servers are not affected. If it happens again, tell the user."),
    };
    RpcError::new(code, &format!("{error}\n{advice}"))
}
