//! The forms of a response: empty, JSON, a stream of events, or a rejection.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::{self, BoxStream, Stream, StreamExt};
use http_body_util::{Either, Full, StreamBody};
use hyper::StatusCode;
use hyper::body::{Bytes, Frame};
use hyper::header::{ALLOW, CACHE_CONTROL, CONNECTION, CONTENT_TYPE, HeaderName, HeaderValue};
use mecha::mcp::RpcError;
use serde_json::value::RawValue;
use tokio::time::timeout;

use super::budget::{Budget, Reservation};
use crate::protocol::{errors, jsonrpc};

pub(super) const EVENT_START: &str = "event: message\ndata: ";
pub(super) const EVENT_END: &str = "\n\n";
pub(super) const COMMENT: Bytes = Bytes::from_static(b":\n\n");
pub(super) const JSON_PADDING: Bytes = Bytes::from_static(b"\n");

type Events = StreamBody<BoxStream<'static, Result<Frame<Bytes>, Infallible>>>;
pub(super) type Response = hyper::Response<Either<Full<Bytes>, Events>>;

pub(super) fn empty(status: StatusCode) -> Response {
    let mut response = Response::new(Either::Left(Full::default()));
    *response.status_mut() = status;
    response
}

pub(super) fn json(status: StatusCode, text: Bytes) -> Response {
    let mut response = Response::new(Either::Left(Full::new(text)));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

/// Events have no ids: nothing is kept to be sent again, and an id would promise that.
pub(super) fn events(
    events: impl Stream<Item = Bytes> + Send + 'static,
    keep_alive: Duration,
) -> Response {
    streamed("text/event-stream", events.boxed(), COMMENT, keep_alive)
}

/// One JSON document, with whitespace before it while it is awaited.
pub(super) fn padded_json(
    document: impl Stream<Item = Bytes> + Send + 'static,
    keep_alive: Duration,
) -> Response {
    streamed("application/json", document.boxed(), JSON_PADDING, keep_alive)
}

/// `filler` is sent after each `keep_alive` without a part.
fn streamed(
    content_type: &'static str,
    parts: BoxStream<'static, Bytes>,
    filler: Bytes,
    keep_alive: Duration,
) -> Response {
    let frames = stream::unfold((parts, filler), move |(mut parts, filler)| async move {
        let next = timeout(keep_alive, parts.next()).await.unwrap_or(Some(filler.clone()))?;
        Some((Ok(Frame::data(next)), (parts, filler)))
    });
    let mut response = Response::new(Either::Right(StreamBody::new(frames.boxed())));
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
    response
}

/// One message as an event.
pub(super) fn event(message: String, budget: &Arc<Budget>) -> Bytes {
    let Some(mut reserved) = Reserved::new(message, budget) else {
        return COMMENT;
    };
    reserved.text.reserve_exact(EVENT_START.len() + EVENT_END.len());
    reserved.text.insert_str(0, EVENT_START);
    reserved.text.push_str(EVENT_END);
    Bytes::from_owner(reserved)
}

/// One reply as a whole body.
pub(super) fn document(reply: String, budget: &Arc<Budget>) -> Bytes {
    Reserved::new(reply, budget).map(Bytes::from_owner).unwrap_or_default()
}

/// A message that counts against the budget until the socket has taken the last of it.
struct Reserved {
    text: String,
    _reservation: Reservation,
}

impl Reserved {
    /// Over the budget, a reply is replaced by an error, and any other message is dropped.
    fn new(text: String, budget: &Arc<Budget>) -> Option<Self> {
        let mut reservation = budget.reserve();
        if reservation.grow_to(text.len()) {
            return Some(Self { text, _reservation: reservation });
        }
        let why = budget.exceeded();
        tracing::warn!("a message for a client was dropped: {why}");
        let error = errors::internal(&format!(
            "the reply was dropped: {why}. The request may have had its effect."
        ));
        let replace = |message: &str| match jsonrpc::Message::parse(message) {
            jsonrpc::Message::Reply { id, .. } => {
                Some(jsonrpc::error_reply(id.unwrap_or(RawValue::NULL), &error))
            }
            _ => None,
        };
        let text = match serde_json::from_str::<Vec<&RawValue>>(&text) {
            Ok(batch) => {
                let errors: Vec<_> = batch.iter().filter_map(|it| replace(it.get())).collect();
                format!("[{}]", errors.join(","))
            }
            Err(_) => replace(&text)?,
        };
        Some(Self { text, _reservation: reservation })
    }
}

impl AsRef<[u8]> for Reserved {
    fn as_ref(&self) -> &[u8] {
        self.text.as_bytes()
    }
}

/// A request that HTTP itself turns away: a status, and a JSON-RPC error that says why.
pub(super) struct Rejection(pub(super) Box<Response>);

impl Rejection {
    /// It answers no message, so the error has no id.
    pub(super) fn new(status: StatusCode, why: &str) -> Self {
        let error = match status.is_server_error() {
            true => errors::internal(why),
            false => errors::invalid_request(why),
        };
        let text = format!(r#"{{"jsonrpc":"2.0","error":{}}}"#, error.0.get());
        Self(Box::new(json(status, text.into())))
    }

    pub(super) fn bad_request(id: &RawValue, error: &RpcError) -> Self {
        let text = jsonrpc::error_reply(id, error);
        Self(Box::new(json(StatusCode::BAD_REQUEST, text.into())))
    }

    pub(super) fn wrong_method(allowed: &'static str) -> Self {
        Self::new(StatusCode::METHOD_NOT_ALLOWED, &format!("this path takes {allowed}"))
            .with_header(ALLOW, allowed)
    }

    pub(super) fn stopping() -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "the gateway is stopping; nothing was sent")
    }

    pub(super) fn with_header(mut self, name: HeaderName, value: &str) -> Self {
        if let Ok(value) = HeaderValue::from_str(value) {
            self.0.headers_mut().insert(name, value);
        }
        self
    }

    /// The connection ends with it.
    pub(super) fn closing(self) -> Self {
        self.with_header(CONNECTION, "close")
    }
}
