//! The ways in which a request can fail.

use std::time::Duration;

use crate::revision::WITH_HANDSHAKE;
use crate::{Revision, RpcError, Unanswered, json};

/// Why a request has no usable result. It may hold the server's words, which are not redacted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Neither a reply nor progress came for this long.
    Timeout(Duration),
    /// The same, but a reply came meanwhile with an id that no request had.
    WrongId(Duration),
    /// Progress kept coming for this long, and no reply.
    Ceiling(Duration),
    /// The server answered with a JSON-RPC error.
    Rejected {
        /// The error's code.
        code: i64,
        /// The error's message.
        message: String,
        /// The whole error object, as it came.
        raw: String,
    },
    /// The reply is not what the protocol asks for, in this way.
    Malformed(&'static str),
    /// The reply is not one line of JSON, for this reason.
    Unparsable(String),
    /// The server chose this revision, which is not spoken here.
    Revision(String),
    /// The server supports only these revisions, and none is a stateless one that is spoken here.
    NoRevision(Vec<String>),
    /// The server asked for input, and did not get it.
    Input(Unanswered),
    /// A limit was passed.
    Limit(Limit),
    /// The server's tools changed before the request went out, so it did not.
    Stale,
}

impl Fault {
    /// The code of an error for a message that is not JSON.
    pub const PARSE_ERROR: i64 = -32700;
    /// The code of an error for a message that is not a request.
    pub const INVALID_REQUEST: i64 = -32600;
    /// The code of an error for an unknown method.
    pub const METHOD_NOT_FOUND: i64 = -32601;
    /// The code of an error for wrong parameters.
    pub const INVALID_PARAMS: i64 = -32602;
    /// The code of a stateless server's error for HTTP headers that differ from their message.
    pub const HEADER_MISMATCH: i64 = -32020;
    /// The code of its error for a client capability that it needs.
    pub const MISSING_CAPABILITY: i64 = -32021;
    /// The code of its error for a revision that it does not speak.
    pub const UNSUPPORTED_REVISION: i64 = -32022;

    /// A JSON-RPC error with this code and message.
    pub fn rejected(code: i64, message: &str) -> Self {
        let raw = RpcError::new(code, message).0.to_string();
        Self::Rejected { code, message: message.to_owned(), raw }
    }

    /// Whether only a server that knows of the stateless revisions fails in this way.
    pub fn is_of_a_stateless_server(&self) -> bool {
        let codes = [Self::HEADER_MISMATCH, Self::MISSING_CAPABILITY, Self::UNSUPPORTED_REVISION];
        matches!(self, Self::Rejected { code, .. } if codes.contains(code))
            || matches!(self, Self::NoRevision(_))
    }

    /// The revisions that the server supports, if it refused ours and named them.
    pub fn supported_revisions(&self) -> Option<Vec<String>> {
        let Self::Rejected { code: Self::UNSUPPORTED_REVISION, raw, .. } = self else {
            return None;
        };
        let [data] = json::members(raw, ["data"])?;
        json::strings(json::lenient(data, ["supported"])[0]?)
    }

    /// The revisions that are worth offering to a server which refused `initialize` in this way,
    /// best first. Servers give any code, and name their own in a list, in the message or not at all.
    pub fn revisions_to_offer(&self) -> Vec<Revision> {
        let Self::Rejected { code, raw, .. } = self else { return Vec::new() };
        let [data] = json::members(raw, ["data"]).unwrap_or_default();
        let [supported] = json::lenient(data, ["supported"]);
        let mut ours: Vec<_> = WITH_HANDSHAKE.into_iter().rev().collect();
        if let Some(theirs) = supported {
            ours.retain(|revision| theirs.get().contains(revision.as_str()));
        } else if *code == Self::METHOD_NOT_FOUND || *code == Self::UNSUPPORTED_REVISION {
            ours.clear();
        } else if !raw.to_ascii_lowercase().contains("version") {
            ours.retain(|revision| raw.contains(revision.as_str()));
        }
        ours.sort_by_key(|revision| !raw.contains(revision.as_str()));
        ours
    }
}

/// A limit that was passed, with its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Limit {
    /// The size of one message.
    #[error("a message is over the size limit of {} (message_bytes)", size(*.0))]
    MessageBytes(usize),
    /// How deeply JSON may nest.
    #[error("JSON nesting is over the limit of {0} levels (json_depth)")]
    JsonDepth(usize),
    /// Tools in one listing.
    #[error("the listing is over the limit of {0} tools (tools)")]
    Tools(usize),
    /// Pages in one listing.
    #[error("the listing is over the limit of {0} pages (pages)")]
    Pages(usize),
    /// How often one request may be sent to a server that keeps asking for input.
    #[error("it still asks for input at the limit of {0} rounds")]
    Rounds(usize),
    /// Requests for input in one result.
    #[error("it asks for more than the limit of {0} inputs at once")]
    Inputs(usize),
    /// Subscriptions to one stateless server's resources.
    #[error("the limit of {0} subscriptions to resources is reached; unsubscribe from one")]
    Subscriptions(usize),
}

impl From<Limit> for Fault {
    fn from(limit: Limit) -> Self {
        Self::Limit(limit)
    }
}

fn size(bytes: usize) -> String {
    match bytes % (1 << 20) {
        0 => format!("{} MiB", bytes >> 20),
        _ => format!("{bytes} bytes"),
    }
}
