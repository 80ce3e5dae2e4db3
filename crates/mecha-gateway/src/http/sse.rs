//! `/sse` and `/messages`: the HTTP+SSE transport, whose session lasts as long as its stream.

use futures_util::stream::{self, StreamExt};
use hyper::body::Incoming;
use hyper::{StatusCode, Uri};
use mecha_proto::Frame;

use super::request::{self, Head};
use super::response::{self, Rejection, Response};
use super::sessions::Transport;

pub(super) const MESSAGES: &str = "/messages";
const PARAMETER: &str = "sessionId=";

pub(super) fn open(Head { state, who, .. }: Head<'_>) -> Result<Response, Rejection> {
    let (entry, guard) = state.open_session(who, Transport::Sse)?;
    let endpoint = format!("event: endpoint\ndata: {MESSAGES}?{PARAMETER}{}\n\n", entry.id);
    let messages = stream::unfold((entry, guard), |(entry, guard)| async move {
        Some((entry.session.next().await?, (entry, guard)))
    });
    let budget = state.budget.clone();
    let events = messages.map(move |message| response::event(message, &budget));
    Ok(response::events(
        stream::iter([endpoint.into()]).chain(events),
        state.config.limits.keep_alive,
    ))
}

pub(super) async fn post(
    head: Head<'_>,
    target: &Uri,
    body: Incoming,
) -> Result<Response, Rejection> {
    let mut pairs = target.query().unwrap_or_default().split('&');
    let id = pairs.find_map(|pair| pair.strip_prefix(PARAMETER)).ok_or_else(|| {
        Rejection::new(StatusCode::BAD_REQUEST, "post to the endpoint that /sse announced")
    })?;
    let entry = || head.state.session(id, head.who, Transport::Sse);
    entry()?.session.ready().await;
    let (body, reservation) = request::body(head.state, body).await?;
    entry()?.session.receive(Frame::Line(body.into()), reservation);
    Ok(response::empty(StatusCode::ACCEPTED))
}
