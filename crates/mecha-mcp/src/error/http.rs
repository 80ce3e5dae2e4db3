//! Why a request over HTTP got no reply.
#![cfg_attr(not(feature = "http"), allow(dead_code))]

use std::time::Duration;

use crate::McpErrorKind;
use crate::error::Operation;

/// What went wrong over HTTP.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum HttpErrorKind {
    /// A 4xx that is not about credentials.
    Refused,
    /// The response was JSON-RPC, and ended without the reply.
    Unanswered,
    /// The server took the connection, which then broke or timed out.
    Broken,
    /// An error of this kind, whatever the request was.
    Of(McpErrorKind),
}

/// Why a request over HTTP got no reply.
#[derive(Clone)]
pub(crate) struct HttpError {
    pub(crate) kind: HttpErrorKind,
    /// The cause, safe to show.
    pub(crate) message: String,
    pub(crate) status: Option<u16>,
    /// The `error` object of the body, as it came.
    pub(crate) rpc: Option<String>,
    /// How long the server asked us to wait.
    pub(crate) retry_after: Option<Duration>,
}

impl HttpError {
    pub(crate) fn new(kind: McpErrorKind, message: impl Into<String>) -> Self {
        let (status, rpc, retry_after) = Default::default();
        Self { kind: HttpErrorKind::Of(kind), message: message.into(), status, rpc, retry_after }
    }

    pub(crate) fn unreachable(message: impl Into<String>) -> Self {
        Self::new(McpErrorKind::Unreachable, message)
    }

    /// Whether the status may mean an unknown method, so that `initialize` is worth a try.
    pub(crate) fn is_refusal(&self) -> bool {
        matches!(self.status, Some(200..=299 | 400 | 402 | 404..=407 | 409..=428 | 430..=501))
    }

    /// Whether the server was reached, and gave no answer at all.
    pub(crate) fn is_silence(&self) -> bool {
        self.kind == HttpErrorKind::Broken
    }

    pub(crate) fn mcp_kind(&self, operation: Operation<'_>) -> McpErrorKind {
        match (self.kind, operation) {
            (HttpErrorKind::Of(kind), _) => kind,
            (HttpErrorKind::Refused, Operation::Initialize) => McpErrorKind::Start,
            (HttpErrorKind::Refused, _) => McpErrorKind::Rejected,
            (HttpErrorKind::Unanswered, Operation::Initialize) => McpErrorKind::NoInitialize,
            (HttpErrorKind::Unanswered, Operation::ToolList) => McpErrorKind::NoToolList,
            (HttpErrorKind::Unanswered | HttpErrorKind::Broken, _) => McpErrorKind::Unreachable,
        }
    }
}
