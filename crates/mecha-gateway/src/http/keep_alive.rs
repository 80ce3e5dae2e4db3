//! A reply that takes long. Proxies and clients give up on a silent connection, so its response
//! begins before the reply is known.

use std::time::Duration;

use futures_util::stream::{self, BoxStream, StreamExt};
use http_body_util::{BodyExt, Either};
use hyper::body::Bytes;
use tokio::time::timeout;

use super::request::Accept;
use super::response::{self, COMMENT, EVENT_END, EVENT_START, JSON_PADDING, Response};

/// The response of `reply`, if it has one within `keep_alive`. Otherwise a 200 in a form that the
/// client accepts, whose body is filler until that response's body follows.
pub(super) async fn respond_within(
    keep_alive: Duration,
    accept: Accept,
    reply: impl Future<Output = Option<Response>> + Send + 'static,
) -> Option<Response> {
    let mut reply = Box::pin(reply);
    if let Ok(response) = timeout(keep_alive, &mut reply).await {
        return response;
    }
    let late = stream::once(reply).flat_map(stream::iter).flat_map(move |it| body(it, accept));
    // Some proxies hold the headers back until the body begins.
    Some(match accept {
        Accept::Json => response::padded_json(stream::iter([JSON_PADDING]).chain(late), keep_alive),
        _ => response::events(stream::iter([COMMENT]).chain(late), keep_alive),
    })
}

/// On an event stream, a JSON body becomes one event.
fn body(response: Response, accept: Accept) -> BoxStream<'static, Bytes> {
    let needs_framing = accept != Accept::Json && matches!(response.body(), Either::Left(_));
    let data = response.into_body().into_data_stream().filter_map(async |data| data.ok());
    if !needs_framing {
        return data.boxed();
    }
    data.flat_map(|json| stream::iter([EVENT_START.into(), json, EVENT_END.into()])).boxed()
}
