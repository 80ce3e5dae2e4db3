//! Maps the client's errors to exit codes, and so decides whether a check is worth retrying.

use mecha::mcp::{McpError, McpErrorKind};
use serde_json::Value;

use super::verdict::{Code, Failure};

/// What an error response says about the server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Answer {
    /// It, or the server behind it, wants other credentials.
    Denied,
    /// It said no, and would say so again.
    Refused,
    /// Something else answered in its place, or nothing did.
    Unreachable,
}

impl Answer {
    /// Reads an HTTP status, and the JSON-RPC `error` object of the body.
    pub(super) fn of(status: u16, error: Option<&Value>) -> Self {
        // A gateway says there what the server behind it answered.
        let upstream = error.and_then(|error| error["data"]["upstream_status"].as_u64());
        match (status, upstream) {
            (401 | 403, _) | (502, Some(401 | 403)) => Self::Denied,
            (429, _) | (502, Some(429)) => Self::Unreachable,
            (400..=499, _) | (502, Some(400..=499)) => Self::Refused,
            (502, _) => Self::Unreachable,
            _ if error.is_some_and(|error| error["code"].is_i64()) => Self::Refused,
            _ => Self::Unreachable,
        }
    }

    /// What is behind `error`, if it is a refusal or a failure to get through.
    fn behind(error: &McpError) -> Option<Self> {
        let rpc = error.rpc().and_then(|rpc| serde_json::from_str(rpc.0.get()).ok());
        match (error.kind(), error.http_status()) {
            (McpErrorKind::Unauthorized, _) => Some(Self::Denied),
            (McpErrorKind::Unreachable, status) => {
                Some(status.map_or(Self::Unreachable, |status| Self::of(status, rpc.as_ref())))
            }
            (McpErrorKind::Start | McpErrorKind::Rejected, status) => {
                (status.is_some() || rpc.is_some()).then_some(Self::Refused)
            }
            _ => None,
        }
    }
}

/// A failure to prepare the server, or to send it anything.
pub(super) fn setup(error: McpError) -> Failure {
    let code = match error.kind() {
        McpErrorKind::Policy | McpErrorKind::Arguments => Code::Usage,
        McpErrorKind::Start => Code::NotStarted,
        McpErrorKind::Drift => Code::Differs,
        McpErrorKind::NoInitialize => Code::NoInitialize,
        McpErrorKind::NoToolList => Code::NoToolList,
        McpErrorKind::Malformed => Code::Malformed,
        McpErrorKind::Unreachable => Code::Unreachable,
        _ => Code::Failed,
    };
    Failure::new(code, error.to_string())
}

/// If the server `requires_auth`, any refusal of the handshake counts as a rejected credential.
pub(super) fn handshake(error: McpError, requires_auth: bool) -> Failure {
    match Answer::behind(&error) {
        Some(Answer::Refused) if !requires_auth => {
            refusal(Code::NotStarted, "refused the handshake", &error)
        }
        Some(Answer::Denied | Answer::Refused) => denial(&error),
        _ => setup(error),
    }
}

pub(super) fn listing(error: McpError) -> Failure {
    match Answer::behind(&error) {
        Some(Answer::Denied) => denial(&error),
        Some(Answer::Refused) if error.code().is_some() => {
            refusal(Code::Malformed, "answered 'tools/list' with no 'result' object", &error)
        }
        Some(Answer::Refused) => refusal(Code::NoToolList, "gave no 'tools/list' response", &error),
        _ => setup(error),
    }
}

pub(super) fn read(error: McpError) -> Failure {
    match Answer::behind(&error) {
        Some(Answer::Denied) => denial(&error),
        Some(Answer::Unreachable) => setup(error),
        _ if error.kind() == McpErrorKind::Arguments => setup(error),
        _ => refusal(Code::ReadFailed, "failed the read call", &error),
    }
}

fn denial(error: &McpError) -> Failure {
    refusal(Code::Auth, "refused authentication", error)
}

/// Puts `what` in place of the client's own prefix, `server "NAME" failed at ...: `.
fn refusal(code: Code, what: &str, error: &McpError) -> Failure {
    let message = error.to_string();
    let cause = message.split_once(": ").map_or(message.as_str(), |(_, cause)| cause);
    Failure::new(code, format!("{what}: {cause}"))
}
