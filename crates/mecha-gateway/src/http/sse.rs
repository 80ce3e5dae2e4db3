//! `/sse` and `/messages`: the HTTP+SSE transport, whose session lasts as long as its stream.

use std::sync::Arc;

use futures_util::stream::{self, StreamExt};
use hyper::body::Incoming;
use hyper::{StatusCode, Uri};
use mecha_proto::Frame;

use super::gate::Credential;
use super::rejection::Rejection;
use super::response::{self, Response};
use super::sessions::{Sessions, Transport};
use super::{Site, request};

pub(super) const MESSAGES: &str = "/messages";
const PARAMETER: &str = "sessionId=";

pub(super) fn open(site: &Arc<Site>, who: Credential) -> Result<Response, Rejection> {
    let (visit, lease) = Sessions::open(site, who, Transport::Sse)?;
    let endpoint = format!("event: endpoint\ndata: {MESSAGES}?{PARAMETER}{}\n\n", visit.id);
    let messages = stream::unfold((visit, lease), |(visit, lease)| async move {
        Some((visit.session.next().await?, (visit, lease)))
    });
    let budget = site.budget.clone();
    let events = messages.map(move |message| response::event(message, &budget));
    Ok(response::events(stream::iter([endpoint.into()]).chain(events), site.limits.keep_alive))
}

pub(super) async fn post(
    site: &Site,
    who: Credential,
    target: &Uri,
    body: Incoming,
) -> Result<Response, Rejection> {
    let mut pairs = target.query().unwrap_or_default().split('&');
    let id = pairs.find_map(|pair| pair.strip_prefix(PARAMETER)).ok_or_else(|| {
        Rejection::new(StatusCode::BAD_REQUEST, "post to the endpoint that /sse announced")
    })?;
    let visit = || site.sessions.visit(id, who, Transport::Sse);
    visit()?.session.ready().await;
    let (body, charge) = request::body(site, body).await?;
    visit()?.session.receive(Frame::Line(body.into()), charge);
    Ok(response::empty(StatusCode::ACCEPTED))
}
