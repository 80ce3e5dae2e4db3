//! A request that HTTP itself turns away: a status, and a JSON-RPC error that says why.

use hyper::StatusCode;
use hyper::header::{ALLOW, CONNECTION, HeaderName, HeaderValue};
use mecha::mcp::RpcError;
use serde_json::value::RawValue;

use super::response::{self, Response};
use crate::{refusal, wire};

pub(super) struct Rejection(Box<Response>);

impl Rejection {
    /// It answers no message, so the error has no id.
    pub(super) fn new(status: StatusCode, why: &str) -> Self {
        let error = match status.is_server_error() {
            true => refusal::internal(why),
            false => refusal::invalid_request(why),
        };
        let text = format!(r#"{{"jsonrpc":"2.0","error":{}}}"#, error.0.get());
        Self(Box::new(response::json(status, text.into())))
    }

    pub(super) fn bad_request(id: &RawValue, error: &RpcError) -> Self {
        let text = wire::reply(id, Err(error));
        Self(Box::new(response::json(StatusCode::BAD_REQUEST, text.into())))
    }

    pub(super) fn wrong_method(allowed: &'static str) -> Self {
        Self::new(StatusCode::METHOD_NOT_ALLOWED, &format!("this path takes {allowed}"))
            .with_header(ALLOW, allowed)
    }

    pub(super) fn stopping() -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "the gateway is stopping; nothing was sent")
    }

    pub(super) fn with_header(mut self, name: HeaderName, value: &'static str) -> Self {
        self.0.headers_mut().insert(name, HeaderValue::from_static(value));
        self
    }

    /// The connection ends with it.
    pub(super) fn closing(self) -> Self {
        self.with_header(CONNECTION, "close")
    }

    pub(super) fn into_response(self) -> Response {
        *self.0
    }
}
