//! The parts of a message that the HTTP transport reads.

use mecha_proto::{Object, RequestId};
use serde_json::value::RawValue;

pub(super) const DISCOVER: &str = "server/discover";
pub(super) const INITIALIZE: &str = "initialize";
pub(super) const INITIALIZED: &str = "notifications/initialized";

/// A message on its way to the server.
pub(super) struct Outgoing {
    pub(super) text: String,
    /// Its id, if it is a request.
    pub(super) id: Option<RequestId>,
    /// Empty in an answer to the server.
    pub(super) method: String,
    /// Only those that a transport reads.
    pub(super) params: Object,
}

impl Outgoing {
    pub(super) fn new(text: String) -> Self {
        let message = parse(text.as_bytes()).unwrap_or_default();
        let method = message.text("method").unwrap_or_default();
        let id = message.get("id").filter(|_| !method.is_empty()).and_then(RequestId::parse);
        let read = ["_meta", "name", "uri", "arguments", "requestId"];
        Self { text, id, method, params: mecha_proto::pick_members(message.get("params"), read) }
    }

    /// The request that it cancels.
    pub(super) fn cancels(&self) -> Option<RequestId> {
        let id = self.params.get("requestId").filter(|_| self.method == "notifications/cancelled");
        id.and_then(RequestId::parse)
    }
}

/// Whether a request of this method does no harm if it arrives twice.
pub(super) fn is_idempotent(method: &str) -> bool {
    matches!(method, DISCOVER | INITIALIZE | "ping") || method.ends_with("/list")
}

/// It tolerates what the session does: bytes that are not UTF-8, and numbers that are not finite.
pub(super) fn parse(text: &[u8]) -> Option<Object> {
    serde_json::from_slice(strip_bom(text)).ok().or_else(|| {
        let text = String::from_utf8_lossy(strip_bom(text));
        serde_json::from_str(mecha_proto::with_finite_numbers(&text).as_deref().unwrap_or(&text))
            .ok()
    })
}

/// The messages of a batch, if `text` is one that holds a reply. Any other travels whole, since
/// its requests are answered in one batch.
pub(super) fn unbatch(text: &[u8]) -> Option<Vec<&RawValue>> {
    // So many cannot be replies to one request. The session reads them in place.
    const MAX_PARTS: usize = 1 << 12;
    let text = Some(strip_bom(text)).filter(|text| text.starts_with(b"["))?;
    let parts: Vec<&RawValue> = serde_json::from_slice(text).ok()?;
    let is_reply = |part: &&RawValue| Object::parse(part).as_ref().and_then(replies_to).is_some();
    (parts.len() <= MAX_PARTS && parts.iter().any(is_reply)).then_some(parts)
}

/// The request that `message` is the reply to.
pub(super) fn replies_to(message: &Object) -> Option<RequestId> {
    let is_reply = message.get("method").is_none_or(|method| method.get() == "null");
    message.get("id").filter(|_| is_reply).and_then(RequestId::parse)
}

/// Whether a body is a message or a batch, rather than a page or some other JSON.
pub(super) fn is_rpc(text: &[u8]) -> bool {
    let is_message = |message: Object| message.get("jsonrpc").or(message.get("id")).is_some();
    let opens_batch = |rest: &[u8]| rest.trim_ascii_start().starts_with(b"{");
    strip_bom(text).strip_prefix(b"[").is_some_and(opens_batch)
        || parse(text).is_some_and(is_message)
}

pub(super) fn strip_bom(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text).trim_ascii_start()
}
