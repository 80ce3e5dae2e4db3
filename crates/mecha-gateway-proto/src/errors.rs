//! The errors that a client gets, in words that a model can act on.

use mecha::mcp::{McpError, McpErrorKind, RpcError};
pub use mecha_proto::server::errors::*;

/// A server's own error as it was sent, or else what went wrong and what to do about it.
pub fn upstream(error: &McpError) -> RpcError {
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
