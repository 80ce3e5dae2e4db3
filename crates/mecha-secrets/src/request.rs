//! Which requests pass, and as what. Each is written anew, so the origin reads it as mecha did.

use hyper::header::{
    ACCEPT_ENCODING, AUTHORIZATION, CONNECTION, CONTENT_LENGTH, HOST, HeaderMap, HeaderName,
    HeaderValue, RANGE, TRANSFER_ENCODING, UPGRADE,
};
use hyper::http::request::Parts;
use hyper::{Method, StatusCode, Uri};
use mecha_egress::{Destination, Transport};

use crate::swap::Grant;
use crate::warnings::Warnings;

#[rustfmt::skip]
const DROPPED: &[&str] = &[
    // These are about one hop, or are written anew.
    "connection", "content-length", "expect", "host", "http2-settings", "keep-alive",
    "proxy-authorization", "proxy-connection", "te", "trailer", "transfer-encoding", "upgrade",
    // These could make a reply hide the real value.
    "a-im", "accept-charset", "accept-encoding", "request-range", "sec-websocket-extensions",
    // A front end may choose the host by these.
    "forwarded", "x-forwarded-host", "x-forwarded-server", "x-host", "x-http-host-override",
    "x-original-host",
];
/// How `Authorization` starts when it holds a signature.
const SIGNED: [&str; 4] = ["AWS4-", "AWS ", "SharedKey", "OAuth oauth_"];

/// The status and the reason with which mecha answers in the origin's place.
pub(crate) type Refusal = (StatusCode, String);

/// What holds for every request on one connection.
pub(crate) struct Rewriter<'a> {
    pub(crate) destination: &'a Destination,
    pub(crate) transport: Transport,
    /// Those that are for the destination.
    pub(crate) grants: Vec<&'a Grant>,
    pub(crate) warnings: &'a Warnings,
}

impl Rewriter<'_> {
    /// Makes `head` what the origin gets.
    pub(crate) fn rewrite(&self, head: &mut Parts, has_body: bool) -> Result<(), Refusal> {
        let is = |method: &&str| head.method.as_str().eq_ignore_ascii_case(method);
        if let Some(method) = ["TRACE", "TRACK", "CONNECT"].into_iter().find(is) {
            return Err((StatusCode::METHOD_NOT_ALLOWED, format!("{method} is not passed on")));
        }
        let host = self.own_host(head)?;
        normalize(head, has_body)?;
        head.headers.insert(HOST, host);
        self.swap(head)
    }

    /// The value for `Host`, if the request names the destination and no other host.
    fn own_host(&self, head: &Parts) -> Result<HeaderValue, Refusal> {
        let destination = self.destination;
        let is_own =
            |it: &str| Destination::parse(it, destination.port()).as_ref() == Some(destination);
        let hosts = Vec::from_iter(head.headers.get_all(HOST));
        if !matches!(hosts[..], [host] if host.to_str().is_ok_and(is_own))
            || head.uri.authority().is_some_and(|authority| !is_own(authority.as_str()))
        {
            let reason = format!("a request on this connection must name {destination}, once");
            return Err((StatusCode::MISDIRECTED_REQUEST, reason));
        }
        let default_port = if self.transport == Transport::Tls { ":443" } else { ":80" };
        let host = destination.to_string();
        HeaderValue::from_str(host.strip_suffix(default_port).unwrap_or(&host)).map_err(malformed)
    }

    fn swap(&self, head: &mut Parts) -> Result<(), Refusal> {
        for grant in &self.grants {
            let mut is_swapped = false;
            for (name, value) in &mut head.headers {
                let new = value.to_str().ok().and_then(|value| grant.header(name, value));
                if let Some(new) = new.filter(|_| self.may_send(grant)) {
                    (*value, is_swapped) = (new.try_into().map_err(malformed)?, true);
                }
            }
            let query = head.uri.query().and_then(|query| grant.query(query));
            if let Some(query) = query.filter(|_| self.may_send(grant)) {
                head.uri = format!("{}?{query}", head.uri.path()).parse().map_err(malformed)?;
            } else if !is_swapped && self.transport != Transport::Cleartext {
                self.explain(grant, head);
            }
        }
        Ok(())
    }

    fn may_send(&self, grant: &Grant) -> bool {
        if self.transport == Transport::Cleartext {
            let (name, destination) = (&grant.secret.name, self.destination);
            self.warnings
                .give(&format!("{name} was not sent to {destination}, since that had no TLS"));
        }
        self.transport != Transport::Cleartext
    }

    /// Says why a request that was meant to have the credential will fail.
    fn explain(&self, Grant { secret, pair, .. }: &Grant, head: &Parts) {
        let (name, destination) = (&secret.name, self.destination);
        let has_stand_in = |text: &str| text.contains(&pair.stand_in);
        let header = head.headers.iter().find(|(_, value)| value.to_str().is_ok_and(has_stand_in));
        let authorization = head.headers.get(AUTHORIZATION).map_or(&[][..], HeaderValue::as_bytes);
        let warning = if SIGNED.iter().any(|scheme| authorization.starts_with(scheme.as_bytes())) {
            format!(
                "it signs its requests to {destination}, and a credential that signs cannot be \
                 swapped; --env {name} would give it the real value"
            )
        } else if let Some((header, _)) = header {
            format!(
                "{name} was not swapped in the header {header} for {destination}; if it belongs \
                 there, name that as the secret's `header` in mecha.toml"
            )
        } else if head.uri.query().is_some_and(has_stand_in) {
            format!(
                "{name} was not swapped in a query for {destination}; if it belongs there, name \
                 the parameter as the secret's `query` in mecha.toml"
            )
        } else {
            return;
        };
        self.warnings.give(&warning);
    }
}

/// Leaves the request one reading, and asks for a reply that can be searched.
fn normalize(head: &mut Parts, has_body: bool) -> Result<(), Refusal> {
    let headers = &mut head.headers;
    if !is_plainly_framed(headers) {
        return Err(malformed("its transfer encoding is not chunked"));
    }
    let length = headers.get(CONTENT_LENGTH).filter(|_| !headers.contains_key(TRANSFER_ENCODING));
    let length = length.cloned();
    let is_websocket = has_token(headers, UPGRADE, "websocket") && !has_body;
    // An origin that ignores such a body takes it for the start of a request, whose own body could
    // then be the next head, with the real value in it.
    let is_last = has_token(headers, CONNECTION, "close")
        || (has_body && ![Method::POST, Method::PUT, Method::PATCH].contains(&head.method));
    // In ranges, the real value could be read a byte at a time. Some APIs page by other units.
    if headers.get_all(RANGE).iter().any(counts_bytes) {
        headers.remove(RANGE);
    }
    // Some origins read `_` as `-`.
    let is_dropped = |name: &&HeaderName| match name.as_str() {
        name if name.contains('_') => DROPPED.contains(&&*name.replace('_', "-")),
        name => DROPPED.contains(&name),
    };
    for name in Vec::from_iter(headers.keys().filter(is_dropped).cloned()) {
        headers.remove(name);
    }
    headers.extend(length.map(|length| (CONTENT_LENGTH, length)));
    headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    if is_websocket {
        headers.insert(CONNECTION, HeaderValue::from_static("Upgrade"));
        headers.insert(UPGRADE, HeaderValue::from_static("websocket"));
    } else if is_last {
        headers.insert(CONNECTION, HeaderValue::from_static("close"));
    }
    if head.uri.authority().is_some() {
        head.uri = head.uri.path_and_query().cloned().map_or_else(Uri::default, Uri::from);
    }
    Ok(())
}

/// Whether a message has no transfer encoding but `chunked`, which hyper undoes.
pub(crate) fn is_plainly_framed(headers: &HeaderMap) -> bool {
    let mut encodings = headers.get_all(TRANSFER_ENCODING).iter();
    encodings.next().is_none_or(|first| first.as_bytes().eq_ignore_ascii_case(b"chunked"))
        && encodings.next().is_none()
}

/// Whether a `Range` or a `Content-Range` is one of bytes.
pub(crate) fn counts_bytes(range: &HeaderValue) -> bool {
    range.as_bytes().windows(4).any(|word| word.eq_ignore_ascii_case(b"byte"))
}

pub(crate) fn has_token(headers: &HeaderMap, name: HeaderName, token: &str) -> bool {
    let mut tokens =
        headers.get_all(name).iter().flat_map(|it| it.as_bytes().split(|byte| *byte == b','));
    tokens.any(|it| it.trim_ascii().eq_ignore_ascii_case(token.as_bytes()))
}

fn malformed(cause: impl std::fmt::Display) -> Refusal {
    (StatusCode::BAD_REQUEST, format!("the request cannot be passed on: {cause}"))
}
