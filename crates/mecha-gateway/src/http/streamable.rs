//! `/mcp`: telling the eras apart, and the revisions that have sessions.

use futures_util::stream::{self, StreamExt};
use http_body_util::{Either, StreamBody};
use hyper::body::Incoming;
use hyper::header::HeaderValue;
use hyper::{Method, StatusCode};
use mecha_proto::{Revision, revision};
use scopeguard::ScopeGuard;

use super::bearer::while_valid;
use super::keep_alive::respond_within;
use super::reply::respond;
use super::request::{self, Accept, Head, PROTOCOL_VERSION, SESSION_ID, header};
use super::response::{self, Rejection, Response};
use super::sessions::{InUse, Transport};
use super::state::State;
use super::stateless::{self, Envelope};
use crate::protocol::{Era, errors};

const WRONG_REVISION: &str =
    "MCP-Protocol-Version must name the revision that `initialize` agreed on";

pub(super) async fn serve(
    head: Head<'_>,
    method: &Method,
    body: Incoming,
) -> Result<Response, Rejection> {
    let Head { state, who, headers } = head;
    let named = header(headers, PROTOCOL_VERSION);
    let revision = named.as_ref().ok().and_then(|named| revision::supported((*named)?));
    let is_stateless = revision.as_ref().is_some_and(Revision::is_stateless);
    let has_sessions = matches!(named, Ok(None)) || (revision.is_some() && !is_stateless);
    let id = header(headers, SESSION_ID)?;
    let entry = |id| state.session(id, who, Transport::Streamable);
    match (method, id) {
        (&Method::POST, Some(id)) if has_sessions => {
            let in_use = entry(id)?;
            let (body, reservation) = request::body(state, body).await?;
            match post(head, in_use, body, reservation).await {
                Some(response) => Ok(response),
                // A cancelled request gets no reply, and only a stream can end without one.
                // The session may have been shown a newer token since, so this one is not followed.
                None => (state.sessions.get(id, who, Transport::Streamable))
                    .map(|_| response::events(stream::empty(), state.config.limits.keep_alive)),
            }
        }
        (&Method::POST, _) => {
            let (body, reservation) = request::body(state, body).await?;
            let envelope = Envelope::parse(&body)?;
            if is_stateless || envelope.revision.is_some() {
                stateless::post(head, envelope, body, reservation).await
            } else if !has_sessions {
                Err(envelope.reject(&errors::invalid_request(WRONG_REVISION)))
            } else if envelope.method == "initialize" && envelope.id.is_some() {
                initialize(head, body).await
            } else {
                let why =
                    "send `initialize` first, and its Mcp-Session-Id with every later request";
                Err(envelope.reject(&errors::invalid_request(why)))
            }
        }
        (&Method::GET | &Method::DELETE, Some(_)) if !has_sessions => {
            Err(Rejection::new(StatusCode::BAD_REQUEST, WRONG_REVISION))
        }
        (&Method::GET, Some(id)) => Ok(while_valid(head, listen(state, entry(id)?))),
        (&Method::DELETE, Some(id)) => {
            state.sessions.end(&entry(id)?.id);
            Ok(response::empty(StatusCode::OK))
        }
        (_, Some(_)) => Err(Rejection::wrong_method("GET, POST, DELETE")),
        (_, None) => Err(Rejection::wrong_method("POST")),
    }
}

async fn initialize(head: Head<'_>, body: Vec<u8>) -> Result<Response, Rejection> {
    let (entry, guard) = head.state.open_session(head.who, Transport::Streamable)?;
    let (session, id) = (entry.session.clone(), HeaderValue::from_str(&entry.id));
    let mut response = post(head, entry, body, ()).await.ok_or_else(Rejection::stopping)?;
    // A stream's headers go out before it is known whether the handshake succeeds.
    let may_open =
        session.client.revision().is_some() || matches!(response.body(), Either::Right(_));
    if let (true, Ok(id)) = (may_open, id) {
        response.headers_mut().insert(SESSION_ID, id);
    }
    let keep_if_open = scopeguard::guard(guard, move |guard| {
        if session.client.revision().is_some() {
            // From now on it lasts until it is deleted or expires.
            ScopeGuard::into_inner(guard);
        }
    });
    Ok(response.map(|body| match body {
        Either::Right(frames) => Either::Right(StreamBody::new(
            frames
                .inspect(move |_| {
                    let _held = &keep_if_open;
                })
                .boxed(),
        )),
        whole => whole,
    }))
}

/// `None` if the request was cancelled, or the session ended, before any message.
async fn post(
    head: Head<'_>,
    entry: InUse,
    body: Vec<u8>,
    held: impl Send + Sync + 'static,
) -> Option<Response> {
    let session = entry.session.clone();
    let Some(exchange) = session.post(Era::Session, &body, held) else {
        return Some(response::empty(StatusCode::ACCEPTED));
    };
    drop(body);
    let (state, accept) = (head.state.clone(), Accept::of(head.headers));
    let reply = async move { respond(&state, &session, accept, exchange, entry).await };
    respond_within(head.state.config.limits.keep_alive, accept, reply).await
}

/// The stream of what belongs to no request. A new one ends the last, whose client may be gone.
fn listen(state: &State, entry: InUse) -> Response {
    entry.stream.send_replace(());
    let seed = (entry.stream.subscribe(), entry, state.budget.clone());
    let events = stream::unfold(seed, |(mut replaced, entry, budget)| async move {
        let message = tokio::select! {
            biased;
            _ = replaced.changed() => None,
            message = entry.session.next() => message,
        };
        Some((response::event(message?, &budget), (replaced, entry, budget)))
    });
    response::events(events, state.config.limits.keep_alive)
}
