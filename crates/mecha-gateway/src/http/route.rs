//! Authenticating a request, and choosing its handler.

use std::net::SocketAddr;
use std::sync::Arc;

use hyper::body::Incoming;
use hyper::{Method, Request, StatusCode};
use serde_json::{Value, json};

use super::connections::Slot;
use super::response::{self, Rejection, Response};
use super::sessions::Transport;
use super::state::State;
use super::token::Credential;
use super::{sse, streamable};

/// `local` is the address that the client dialled.
pub(super) async fn route(
    state: &Arc<State>,
    slot: &Slot,
    local: SocketAddr,
    request: Request<Incoming>,
) -> Result<Response, Rejection> {
    let (head, body) = request.into_parts();
    let path = head.uri.path();
    let path = path.strip_suffix('/').unwrap_or(path);
    state.config.check_host_and_origin(&head, local).map_err(Rejection::closing)?;
    if path == "/healthz" && matches!(head.method, Method::GET | Method::HEAD) {
        return Ok(response::json(StatusCode::OK, r#"{"status":"ok"}"#.into()));
    }
    let who = state.config.authenticate(&head.headers).map_err(Rejection::closing)?;
    slot.authenticate(who)?;
    match (path, &head.method) {
        ("/mcp", method) => streamable::serve(state, who, method, &head.headers, body).await,
        ("/sse", &Method::GET) => sse::open(state, who),
        (sse::MESSAGES, &Method::POST) => sse::post(state, who, &head.uri, body).await,
        ("/status", &Method::GET) => {
            Ok(response::json(StatusCode::OK, status(state, who).to_string().into()))
        }
        ("/sse" | "/status" | "/healthz", _) => Err(Rejection::wrong_method("GET")),
        (sse::MESSAGES, _) => Err(Rejection::wrong_method("POST")),
        _ => {
            let why = "the paths are /mcp, /sse, /healthz and /status";
            Err(Rejection::new(StatusCode::NOT_FOUND, why))
        }
    }
}

/// Sessions are only counted, since an id is a secret. The servers are those that `who` uses.
fn status(state: &State, who: Credential) -> Value {
    let servers = state.gateway.registry.tenant_states(state.tenants[who.0]).into_iter();
    let servers =
        servers.map(|(name, it)| json!({"name": name, "state": it.name(), "reason": it.reason()}));
    let sessions = state.sessions.all();
    let on_sse = sessions.iter().filter(|entry| entry.transport == Transport::Sse).count();
    let connections = &state.connections.quota;
    json!({
        "version": env!("CARGO_PKG_VERSION"),
        "servers": servers.collect::<Value>(),
        "sessions": {"open": sessions.len(), "sse": on_sse, "limit": state.sessions.quota.limit()},
        "connections": {"open": connections.used(), "limit": connections.limit()},
        "buffered_bytes": {"held": state.buffered(), "limit": state.config.limits.buffered_bytes},
    })
}
