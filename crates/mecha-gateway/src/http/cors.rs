//! CORS, so that a page at an origin that the config names can call. It needs the token too.

use hyper::header::{
    ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS, ACCESS_CONTROL_ALLOW_ORIGIN,
    ACCESS_CONTROL_EXPOSE_HEADERS, ACCESS_CONTROL_MAX_AGE, ACCESS_CONTROL_REQUEST_HEADERS,
    ACCESS_CONTROL_REQUEST_METHOD, HeaderValue, ORIGIN, VARY,
};
use hyper::http::request::Parts;
use hyper::{Method, StatusCode};

use super::config::HttpConfig;
use super::request::header;
use super::response::{self, Response};

/// A request's `Origin`, which the config names.
pub(super) struct AllowedOrigin(HeaderValue);

impl AllowedOrigin {
    pub(super) fn of(head: &Parts, config: &HttpConfig) -> Option<Self> {
        let origin = header(&head.headers, ORIGIN.as_str()).ok()??;
        config.names_origin(origin).then(|| origin.parse().ok().map(Self))?
    }

    /// The answer, if this is a preflight. A browser sends no token with one.
    pub(super) fn preflight(&self, head: &Parts) -> Option<Response> {
        if head.method != Method::OPTIONS
            || !head.headers.contains_key(ACCESS_CONTROL_REQUEST_METHOD)
        {
            return None;
        }
        let mut response = response::empty(StatusCode::NO_CONTENT);
        let headers = response.headers_mut();
        headers.insert(ACCESS_CONTROL_ALLOW_METHODS, HeaderValue::from_static("GET, POST, DELETE"));
        headers.insert(ACCESS_CONTROL_MAX_AGE, HeaderValue::from_static("600"));
        // There is no fixed list: each tool names its own `Mcp-Param-*`.
        for names in head.headers.get_all(ACCESS_CONTROL_REQUEST_HEADERS) {
            headers.append(ACCESS_CONTROL_ALLOW_HEADERS, names.clone());
        }
        if head.headers.contains_key("access-control-request-private-network") {
            headers
                .insert("access-control-allow-private-network", HeaderValue::from_static("true"));
        }
        Some(response)
    }

    /// Lets the page read `response`, also if it is a rejection.
    pub(super) fn share(self, response: &mut Response) {
        let exposed = HeaderValue::from_static("Mcp-Session-Id, WWW-Authenticate");
        response.headers_mut().extend([
            (ACCESS_CONTROL_ALLOW_ORIGIN, self.0),
            (ACCESS_CONTROL_EXPOSE_HEADERS, exposed),
            (VARY, HeaderValue::from_static("Origin")),
        ]);
    }
}
