//! `/mcp`: telling the eras apart, and the revisions that have sessions.

use std::sync::Arc;

use futures_util::stream;
use hyper::body::Incoming;
use hyper::header::{HeaderMap, HeaderValue};
use hyper::{Method, StatusCode};
use mecha_proto::Revision;

use super::Site;
use super::answer::Answer;
use super::gate::Credential;
use super::rejection::Rejection;
use super::request::{self, Accept, PROTOCOL_VERSION, SESSION_ID, header};
use super::response::{self, Response};
use super::sessions::{Sessions, Transport, Visit};
use super::stateless::{self, Envelope};
use crate::refusal;
use crate::session::Outgoing;

const NO_SESSIONS: &str = "MCP-Protocol-Version must name the revision that `initialize` agreed on";

pub(super) async fn serve(
    site: &Arc<Site>,
    who: Credential,
    method: &Method,
    headers: &HeaderMap,
    body: Incoming,
) -> Result<Response, Rejection> {
    let named = header(headers, PROTOCOL_VERSION);
    let revision =
        named.as_ref().ok().and_then(|named| mecha_proto::revision::supported((*named)?));
    let is_stateless = revision.as_ref().is_some_and(Revision::is_stateless);
    let has_sessions = matches!(named, Ok(None)) || (revision.is_some() && !is_stateless);
    let id = header(headers, SESSION_ID)?;
    let visit = |id| site.sessions.visit(id, who, Transport::Streamable);
    match (method, id) {
        (&Method::POST, Some(id)) if has_sessions => {
            let visiting = visit(id)?;
            let (body, charge) = request::body(site, body).await?;
            match post(site, visiting, headers, body, charge).await {
                Some(response) => Ok(response),
                None => visit(id).map(|_| cancelled(site)),
            }
        }
        (&Method::POST, _) => {
            let (body, charge) = request::body(site, body).await?;
            let envelope = Envelope::parse(&body)?;
            if is_stateless || envelope.revision.is_some() {
                stateless::post(site, who, headers, envelope, (body, charge)).await
            } else if !has_sessions {
                Err(envelope.refuse(&refusal::invalid_request(NO_SESSIONS)))
            } else if envelope.method == "initialize" && envelope.id.is_some() {
                initialize(site, who, headers, body).await
            } else {
                let why =
                    "send `initialize` first, and its Mcp-Session-Id with every later request";
                Err(envelope.refuse(&refusal::invalid_request(why)))
            }
        }
        (&Method::GET | &Method::DELETE, Some(_)) if !has_sessions => {
            Err(Rejection::new(StatusCode::BAD_REQUEST, NO_SESSIONS))
        }
        (&Method::GET, Some(id)) => Ok(listen(site, visit(id)?)),
        (&Method::DELETE, Some(id)) => {
            site.sessions.end(&visit(id)?.id);
            Ok(response::empty(StatusCode::OK))
        }
        (_, Some(_)) => Err(Rejection::wrong_method("GET, POST, DELETE")),
        (_, None) => Err(Rejection::wrong_method("POST")),
    }
}

async fn initialize(
    site: &Arc<Site>,
    who: Credential,
    headers: &HeaderMap,
    body: Vec<u8>,
) -> Result<Response, Rejection> {
    let (visit, lease) = Sessions::open(site, who, Transport::Streamable)?;
    let (session, id) = (visit.session.clone(), HeaderValue::from_str(&visit.id));
    let mut response =
        post(site, visit, headers, body, ()).await.ok_or_else(Rejection::stopping)?;
    if let (Some(_), Ok(id)) = (session.revision(), id) {
        response.headers_mut().insert(SESSION_ID, id);
        lease.keep();
    }
    Ok(response)
}

/// `None` if the request was cancelled, or the session ended, before anything was said.
async fn post(
    site: &Site,
    visit: Visit,
    headers: &HeaderMap,
    body: Vec<u8>,
    held: impl Send + Sync + 'static,
) -> Option<Response> {
    let session = visit.session.clone();
    let Some(exchange) = session.post(&body, held) else {
        return Some(response::empty(StatusCode::ACCEPTED));
    };
    drop(body);
    // These clients take any other status for a fault of the transport, and 404 for a lost session.
    let status = |reply: &Outgoing| match reply.code {
        Some(-32700 | -32600 | refusal::HEADER_MISMATCH) if reply.malformed => {
            StatusCode::BAD_REQUEST
        }
        _ => StatusCode::OK,
    };
    let answer = Answer { site, session: &session, accept: Accept::of(headers), status };
    answer.give(exchange, visit).await
}

/// A cancelled request gets no reply, and only a stream can end without one.
fn cancelled(site: &Site) -> Response {
    response::events(stream::empty(), site.limits.keep_alive)
}

/// The stream of what belongs to no request. A new one ends the last, whose client may be gone.
fn listen(site: &Site, visit: Visit) -> Response {
    visit.stream.send_replace(());
    let state = (visit.stream.subscribe(), visit, site.budget.clone());
    let events = stream::unfold(state, |(mut replaced, visit, budget)| async move {
        let message = tokio::select! {
            biased;
            _ = replaced.changed() => None,
            message = visit.session.next() => message,
        };
        Some((response::event(message?, &budget), (replaced, visit, budget)))
    });
    response::events(events, site.limits.keep_alive)
}
