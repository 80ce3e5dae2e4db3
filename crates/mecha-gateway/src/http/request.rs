//! Reading a request's headers, and its body within the limits.

use std::sync::Arc;

use http_body_util::BodyExt;
use hyper::StatusCode;
use hyper::body::{Body, Incoming};
use hyper::header::{ACCEPT, HeaderMap};
use mecha_auth::Identity;
use tokio::time::timeout;

use super::budget::Reservation;
use super::response::Rejection;
use super::state::State;

pub(super) const SESSION_ID: &str = "mcp-session-id";
pub(super) const PROTOCOL_VERSION: &str = "mcp-protocol-version";

/// An authenticated request, apart from its body.
#[derive(Clone, Copy)]
pub(super) struct Head<'a> {
    pub(super) state: &'a Arc<State>,
    pub(super) who: &'a Arc<Identity>,
    pub(super) headers: &'a HeaderMap,
}

/// A header's value. Two of them are refused, since a proxy may have judged by the other.
pub(super) fn header<'a>(headers: &'a HeaderMap, name: &str) -> Result<Option<&'a str>, Rejection> {
    let mut values = headers.get_all(name).iter();
    match (values.next().map(|value| value.to_str()), values.next()) {
        (None, _) => Ok(None),
        (Some(Ok(value)), None) => Ok(Some(value)),
        _ => {
            let why = format!("the header {name} must come once, in visible ASCII");
            Err(Rejection::new(StatusCode::BAD_REQUEST, &why))
        }
    }
}

/// The forms of a reply that a client takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Accept {
    /// It does not name event streams. `*/*` is what a library sends unasked, and promises nothing.
    Json,
    Events,
    Either,
}

impl Accept {
    pub(super) fn of(headers: &HeaderMap) -> Self {
        let lists = headers.get_all(ACCEPT).iter().flat_map(|value| value.to_str());
        let (mut json, mut events) = (false, false);
        for range in lists.flat_map(|list| list.split(',')) {
            let mut parts = range.split(';').map(str::trim);
            let media = parts.next().unwrap_or_default();
            let is = |name: &str| media.eq_ignore_ascii_case(name);
            if !parts.any(|part| part.strip_prefix("q=").is_some_and(|q| q.parse() == Ok(0.0))) {
                json |= is("application/json") || is("application/*") || is("*/*");
                events |= is("text/event-stream");
            }
        }
        match (json, events) {
            (_, false) => Self::Json,
            (false, true) => Self::Events,
            (true, true) => Self::Either,
        }
    }
}

/// A whole body, and its reservation in the budget.
pub(super) async fn body(
    state: &State,
    mut body: Incoming,
) -> Result<(Vec<u8>, Reservation), Rejection> {
    let refuse = |status, why: &str| Rejection::new(status, why).closing();
    let max = state.config.limits.body_bytes.unwrap_or(state.gateway.limits.message_bytes);
    let too_large = || {
        let why = format!("the body passed the limit of {max} bytes (body_bytes)");
        refuse(StatusCode::PAYLOAD_TOO_LARGE, &why)
    };
    if body.size_hint().lower() > max as u64 {
        return Err(too_large());
    }
    // Only what has arrived is reserved, so that a declared length takes nothing from others.
    let (mut bytes, mut reservation) = (Vec::new(), state.budget.reserve());
    let read = async {
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|_| refuse(StatusCode::BAD_REQUEST, "the body broke off"))?;
            let Some(data) = frame.data_ref() else { continue };
            if bytes.len() + data.len() > max {
                return Err(too_large());
            }
            if !reservation.grow_to(bytes.len() + data.len()) {
                let why = format!("{}; nothing was sent", state.budget.exceeded());
                return Err(refuse(StatusCode::SERVICE_UNAVAILABLE, &why));
            }
            bytes.extend_from_slice(data);
        }
        Ok(())
    };
    let limit = state.config.limits.read_timeout;
    timeout(limit, read).await.map_err(|_| {
        let why = format!("the body did not arrive within {limit:?} (read_timeout)");
        refuse(StatusCode::REQUEST_TIMEOUT, &why)
    })??;
    if state.is_stopping() {
        return Err(Rejection::stopping());
    }
    Ok((bytes, reservation))
}

#[cfg(test)]
#[test]
fn a_stream_is_sent_only_to_a_client_that_names_it() {
    let cases = [
        ("application/json, text/event-stream", Accept::Either),
        ("Text/Event-Stream;q=0.5,*/*", Accept::Either),
        ("text/event-stream", Accept::Events),
        ("application/json, text/event-stream; q=0.0", Accept::Json),
        ("*/*", Accept::Json),
        ("", Accept::Json),
    ];
    for (value, expected) in cases {
        let headers = HeaderMap::from_iter([(ACCEPT, value.parse().unwrap())]);
        assert_eq!(Accept::of(&headers), expected, "{value}");
    }
}
