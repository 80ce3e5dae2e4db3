//! `/healthz` and `/readyz`, which need no token.

use std::net::{IpAddr, SocketAddr};

use hyper::header::{HOST, ORIGIN};
use hyper::http::request::Parts;
use hyper::{Method, StatusCode};
use serde_json::json;

use super::response::{self, Response};
use super::state::State;

/// The answer, if this request is a probe.
pub(super) fn answer(state: &State, request: &Parts) -> Option<Response> {
    let path = request.uri.path();
    let (status, body) = match (&request.method, path.strip_suffix('/').unwrap_or(path)) {
        (&Method::GET | &Method::HEAD, "/healthz") => (StatusCode::OK, json!({"status": "ok"})),
        (&Method::GET | &Method::HEAD, "/readyz") => {
            let leaving = state.is_leaving().then(|| "the gateway is draining".to_owned());
            match leaving.or_else(|| state.config.health.problem()) {
                None => (StatusCode::OK, json!({"status": "ready"})),
                Some(reason) => (
                    StatusCode::SERVICE_UNAVAILABLE,
                    json!({"status": "not ready", "reason": reason}),
                ),
            }
        }
        _ => return None,
    };
    Some(response::json(status, body.to_string().into()))
}

/// Whether no web page can read the answer. A proxy's probe may have no `Host`, or an address that
/// was translated on the way, while DNS rebinding needs a name.
pub(super) fn is_from_no_page(request: &Parts) -> bool {
    let is_address = |host: &str| {
        host.parse::<SocketAddr>().is_ok()
            || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
    };
    !request.headers.contains_key(ORIGIN)
        && request.headers.get(HOST).is_none_or(|host| host.to_str().is_ok_and(is_address))
}
