//! The ways in which a request can fail.

use std::time::Duration;

/// Why a request has no usable result. It may hold the server's words, which are not redacted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Neither a reply nor progress came for this long.
    Timeout(Duration),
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
    /// The server chose this revision, which is not spoken here.
    Revision(String),
    /// A limit was passed.
    Limit(Limit),
    /// The server's tools changed before the request went out, so it did not.
    Stale,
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
