//! Why a request over HTTP got no reply.
#![cfg_attr(not(feature = "http"), allow(dead_code))]

use crate::McpErrorKind;
use crate::error::Asked;

/// What went wrong over HTTP.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Trouble {
    /// A 4xx that is not about credentials.
    Refused,
    /// The response was JSON-RPC, and ended without the reply.
    Unanswered,
    /// Whatever was asked, it is of this kind.
    Of(McpErrorKind),
}

/// Why a request over HTTP got no reply.
#[derive(Clone)]
pub(crate) struct HttpFailure {
    pub(crate) trouble: Trouble,
    /// The cause, safe to show.
    pub(crate) words: String,
    pub(crate) status: Option<u16>,
    /// The `error` object of the body, as it came.
    pub(crate) rpc: Option<String>,
}

impl HttpFailure {
    pub(crate) fn new(kind: McpErrorKind, words: impl Into<String>) -> Self {
        Self { trouble: Trouble::Of(kind), words: words.into(), status: None, rpc: None }
    }

    pub(crate) fn unreachable(words: impl Into<String>) -> Self {
        Self::new(McpErrorKind::Unreachable, words)
    }

    /// Whether something answered as a server may that does not know the method, so that the
    /// other era is worth a try.
    pub(crate) fn is_refusal(&self) -> bool {
        matches!(self.status, Some(200..=299 | 400 | 402 | 404..=407 | 409..=428 | 430..=501))
    }

    pub(crate) fn kind(&self, asked: Asked<'_>) -> McpErrorKind {
        match (self.trouble, asked) {
            (Trouble::Of(kind), _) => kind,
            (Trouble::Refused, Asked::Initialize) => McpErrorKind::Start,
            (Trouble::Refused, _) => McpErrorKind::Rejected,
            (Trouble::Unanswered, Asked::Initialize) => McpErrorKind::NoInitialize,
            (Trouble::Unanswered, Asked::ToolList) => McpErrorKind::NoToolList,
            (Trouble::Unanswered, _) => McpErrorKind::Unreachable,
        }
    }
}
