//! The forms of a response: empty, JSON, or a stream of events.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::{self, BoxStream, Stream, StreamExt};
use http_body_util::{Either, Full, StreamBody};
use hyper::StatusCode;
use hyper::body::{Bytes, Frame};
use hyper::header::{CACHE_CONTROL, CONTENT_TYPE, HeaderValue};
use serde_json::value::RawValue;
use tokio::time::timeout;

use super::budget::{Budget, Charge};
use crate::{refusal, wire};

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
    let frames = stream::unfold(Box::pin(events), move |mut events| async move {
        let comment = Some(Bytes::from_static(b":\n\n"));
        let next = timeout(keep_alive, events.next()).await.unwrap_or(comment)?;
        Some((Ok(Frame::data(next)), events))
    });
    let mut response = Response::new(Either::Right(StreamBody::new(frames.boxed())));
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("text/event-stream"));
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
    response
}

/// One message as an event.
pub(super) fn event(message: String, budget: &Arc<Budget>) -> Bytes {
    const HEAD: &str = "event: message\ndata: ";
    let Some(mut held) = Held::new(message, budget) else { return Bytes::from_static(b":\n\n") };
    held.text.reserve_exact(HEAD.len() + 2);
    held.text.insert_str(0, HEAD);
    held.text.push_str("\n\n");
    Bytes::from_owner(held)
}

/// One reply as a whole body.
pub(super) fn document(reply: String, budget: &Arc<Budget>) -> Bytes {
    Held::new(reply, budget).map(Bytes::from_owner).unwrap_or_default()
}

/// A message that is charged for until the socket has taken the last of it.
struct Held {
    text: String,
    _charge: Charge,
}

impl Held {
    /// Where there is no room a reply gives way to an error, and any other message is dropped.
    fn new(text: String, budget: &Arc<Budget>) -> Option<Self> {
        let mut charge = budget.open();
        if charge.cover(text.len()) {
            return Some(Self { text, _charge: charge });
        }
        let why = budget.exceeded();
        tracing::warn!("a message for a client was dropped: {why}");
        let error = refusal::internal(&format!(
            "the reply was dropped: {why}. The request may have had its effect."
        ));
        let refuse = |message: &str| match wire::Message::parse(message) {
            wire::Message::Reply { id, .. } => {
                Some(wire::reply(id.unwrap_or(RawValue::NULL), Err(&error)))
            }
            _ => None,
        };
        let text = match wire::elements(&text, usize::MAX) {
            Ok(batch) => {
                let errors: Vec<_> = batch.iter().filter_map(|it| refuse(it.get())).collect();
                format!("[{}]", errors.join(","))
            }
            Err(_) => refuse(&text)?,
        };
        Some(Self { text, _charge: charge })
    }
}

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        self.text.as_bytes()
    }
}
