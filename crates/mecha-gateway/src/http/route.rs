//! Authenticating a request, and choosing its handler.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use hyper::body::Incoming;
use hyper::http::request::Parts;
use hyper::{Method, Request, StatusCode};
use serde_json::{Value, json};

use super::connections::Slot;
use super::cors::AllowedOrigin;
use super::request::Head;
use super::response::{self, Rejection, Response};
use super::sessions::Transport;
use super::state::State;
use super::{bearer, probes, sse, streamable};

/// `local` is the address that the client dialled, and `peer` its own.
pub(super) async fn route(
    state: &Arc<State>,
    slot: &Slot,
    local: SocketAddr,
    peer: IpAddr,
    request: Request<Incoming>,
) -> Response {
    let (parts, body) = request.into_parts();
    if let Some(answer) = probes::answer(state, &parts).filter(|_| probes::is_from_no_page(&parts))
    {
        return answer;
    }
    if let Err(rejection) = state.config.check_host_and_origin(&parts, local) {
        return *rejection.closing().0;
    }
    let origin = AllowedOrigin::of(&parts, &state.config);
    let mut response = match origin.as_ref().and_then(|origin| origin.preflight(&parts)) {
        Some(answer) => answer,
        None => {
            handle(state, slot, peer, &parts, body).await.unwrap_or_else(|rejection| *rejection.0)
        }
    };
    if let Some(origin) = origin {
        origin.share(&mut response);
    }
    response
}

async fn handle(
    state: &Arc<State>,
    slot: &Slot,
    peer: IpAddr,
    parts: &Parts,
    body: Incoming,
) -> Result<Response, Rejection> {
    let path = parts.uri.path();
    let path = path.strip_suffix('/').unwrap_or(path);
    if let Some(answer) = probes::answer(state, parts) {
        return Ok(answer);
    }
    if parts.method == Method::GET
        && let Some(metadata) = bearer::metadata(state, &parts.headers, path)
    {
        return Ok(metadata);
    }
    let who = &bearer::authenticate(state, parts, peer).await?;
    slot.authenticate(who, &state.auth)?;
    let head = Head { state, who, headers: &parts.headers };
    match (path, &parts.method) {
        ("/mcp", method) => streamable::serve(head, method, body).await,
        ("/sse", &Method::GET) => sse::open(head),
        (sse::MESSAGES, &Method::POST) => sse::post(head, &parts.uri, body).await,
        ("/status", &Method::GET) => {
            Ok(response::json(StatusCode::OK, status(head)?.to_string().into()))
        }
        ("/sse" | "/status" | "/healthz" | "/readyz", _) => Err(Rejection::wrong_method("GET")),
        (sse::MESSAGES, _) => Err(Rejection::wrong_method("POST")),
        _ => {
            let why = "the paths are /mcp, /sse, /healthz, /readyz and /status";
            Err(Rejection::new(StatusCode::NOT_FOUND, why))
        }
    }
}

/// Sessions are only counted, since an id is a secret. The servers are those that `who` uses.
fn status(Head { state, who, .. }: Head<'_>) -> Result<Value, Rejection> {
    let (person, permissions) = (state.person(who)?, state.auth.permissions(who));
    let registry = &state.gateway.registry;
    let servers = registry.permitted_states(person.tenant, &permissions).into_iter();
    let servers =
        servers.map(|(name, it)| json!({"name": name, "state": it.name(), "reason": it.reason()}));
    let sessions = state.sessions.all();
    let on_sse = sessions.iter().filter(|entry| entry.transport == Transport::Sse).count();
    let connections = &state.connections.quota;
    Ok(json!({
        "version": env!("CARGO_PKG_VERSION"),
        "servers": servers.collect::<Value>(),
        "sessions": {"open": sessions.len(), "sse": on_sse, "limit": state.sessions.quota.limit()},
        "connections": {"open": connections.used(), "limit": connections.limit()},
        "buffered_bytes": {"held": state.buffered(), "limit": state.config.limits.buffered_bytes},
    }))
}
