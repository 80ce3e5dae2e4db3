//! The bearer token of a request, and telling a client where to get one.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use futures_util::StreamExt;
use http_body_util::{Either, StreamBody};
use hyper::StatusCode;
use hyper::header::{AUTHORIZATION, HOST, HeaderMap, RETRY_AFTER, WWW_AUTHENTICATE};
use hyper::http::request::Parts;
use mecha_auth::{Identity, METADATA_PATH, Refusal, Resource};

use super::request::{Head, header};
use super::response::{self, Rejection, Response};
use super::state::State;

/// Who sent the request, which came from `peer`.
pub(super) async fn authenticate(
    state: &State,
    head: &Parts,
    peer: IpAddr,
) -> Result<Arc<Identity>, Rejection> {
    let sent = header(&head.headers, AUTHORIZATION.as_str()).ok().flatten();
    let sent = sent.and_then(|value| value.split_once(' '));
    let token = sent.filter(|(by, _)| by.eq_ignore_ascii_case("bearer"));
    let forwarded = state.config.behind_tls_proxy.then(|| forwarded_for(&head.headers)).flatten();
    let verified = state.auth.verify(token.map(|it| it.1.trim_start()), forwarded.unwrap_or(peer));
    verified.await.map_err(|refusal| reject(state, head, refusal).closing())
}

/// The last address, which is the one that the proxy added. The client may have written the others.
fn forwarded_for(headers: &HeaderMap) -> Option<IpAddr> {
    let list = headers.get_all("x-forwarded-for").iter().next_back()?.as_bytes();
    let last = str::from_utf8(list.rsplit(|byte| *byte == b',').next()?).ok()?.trim();
    last.parse().ok().or_else(|| last.parse::<SocketAddr>().ok().map(|it| it.ip()))
}

fn reject(state: &State, head: &Parts, refusal: Refusal) -> Rejection {
    let challenge = |why| {
        let resource = resource(state, &head.headers, head.uri.path());
        let challenge = resource.challenge(&state.auth, refusal != Refusal::Missing);
        Rejection::new(StatusCode::UNAUTHORIZED, why).with_header(WWW_AUTHENTICATE, &challenge)
    };
    match refusal {
        Refusal::Missing => challenge("send the header `Authorization: Bearer TOKEN`"),
        Refusal::Wrong(why) => challenge(why),
        Refusal::Expired => challenge("the token has expired"),
        Refusal::NoGroup => {
            let why = "the token is valid, but names no group that may use this gateway";
            Rejection::new(StatusCode::FORBIDDEN, why)
        }
        Refusal::TooMany(wait) => {
            let why = "too many wrong tokens have come from this address";
            Rejection::new(StatusCode::TOO_MANY_REQUESTS, why)
                .with_header(RETRY_AFTER, &(wait.as_secs() + 1).to_string())
        }
        Refusal::NoKeys => {
            let why = "the token cannot be checked, since its issuer's keys cannot be fetched";
            Rejection::new(StatusCode::SERVICE_UNAVAILABLE, why).with_header(RETRY_AFTER, "5")
        }
    }
}

/// The protected-resource metadata, if `path` asks for that. It needs no token.
pub(super) fn metadata(state: &State, headers: &HeaderMap, path: &str) -> Option<Response> {
    let path =
        path.strip_prefix(METADATA_PATH).filter(|it| it.is_empty() || it.starts_with('/'))?;
    Some(match resource(state, headers, path).metadata(&state.auth) {
        Some(metadata) => response::json(StatusCode::OK, metadata.into()),
        None => *Rejection::new(StatusCode::NOT_FOUND, "this gateway has no OIDC issuer").0,
    })
}

/// The URL by which a client knows the gateway when it asks for `path`. A client refuses metadata
/// that is of another. `Host` has been checked.
fn resource(state: &State, headers: &HeaderMap, path: &str) -> Resource {
    let public = state.config.public_url.as_deref().and_then(Resource::parse);
    let mut resource = public.unwrap_or_else(|| {
        let has_tls = state.config.tls.is_some() || state.config.behind_tls_proxy;
        let scheme = if has_tls { "https" } else { "http" };
        let host = header(headers, HOST.as_str()).ok().flatten().unwrap_or_default();
        let path = if path.is_empty() { "" } else { "/mcp" };
        Resource { origin: format!("{scheme}://{host}"), path: path.to_owned() }
    });
    if let Some(above) = resource.path.strip_suffix("/mcp")
        && ["/sse", "/messages"].iter().any(|end| path.ends_with(end))
    {
        resource.path = format!("{above}/sse");
    }
    resource
}

/// Ends a stream that answers no call when its token expires or is removed. The client then opens
/// another with the token that it has by then.
pub(super) fn while_valid(head: Head<'_>, response: Response) -> Response {
    let (auth, who) = (head.state.auth.clone(), head.who.clone());
    let lapsed = async move { auth.lapsed(&who).await };
    response.map(|body| match body {
        Either::Right(frames) => Either::Right(StreamBody::new(frames.take_until(lapsed).boxed())),
        whole => whole,
    })
}
