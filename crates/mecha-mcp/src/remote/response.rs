//! A response that is not an event stream, and what it means for the request that it answers.

use std::time::Duration;

use mecha_config::Limits;
use mecha_proto::{Object, RequestId};
use reqwest::{Response, StatusCode};
use tokio::time::timeout;

use super::origin::OriginClient;
use super::retry_after;
use crate::McpErrorKind;
use crate::error::{HttpError, HttpErrorKind};

/// The body of an HTTP error only explains it, so a larger or slower one is ignored.
const MAX_ERROR_BYTES: usize = 1 << 20;
const ERROR_BODY_TIMEOUT: Duration = Duration::from_secs(5);

/// A status and a whole body.
pub(super) struct BufferedResponse {
    pub(super) status: StatusCode,
    pub(super) body: Vec<u8>,
    pub(super) retry_after: Option<Duration>,
}

/// The JSON-RPC error in a body.
pub(super) struct ErrorBody {
    /// The request that it names, if it names one of our kind.
    pub(super) id: Option<RequestId>,
    pub(super) code: Option<i64>,
    pub(super) error: Object,
}

impl BufferedResponse {
    pub(super) fn without_body(response: &Response) -> Self {
        let (status, retry_after) = (response.status(), retry_after::asked(response));
        Self { status, body: Vec::new(), retry_after }
    }

    /// Gives `None` for a body of more than `limit` bytes.
    pub(super) async fn read(
        mut response: Response,
        limit: usize,
    ) -> reqwest::Result<Option<Self>> {
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await? {
            if body.len() + chunk.len() > limit {
                return Ok(None);
            }
            body.extend_from_slice(&chunk);
        }
        Ok(Some(Self { body, ..Self::without_body(&response) }))
    }

    pub(super) async fn read_error(response: Response, limits: &Limits) -> Self {
        let (head, limit) =
            (Self::without_body(&response), limits.message_bytes.min(MAX_ERROR_BYTES));
        match timeout(ERROR_BODY_TIMEOUT, Self::read(response, limit)).await {
            Ok(Ok(Some(answer))) => answer,
            _ => head,
        }
    }

    pub(super) fn error_body(&self) -> Option<ErrorBody> {
        let body = super::message::parse(&self.body)?;
        let error = body.object("error")?;
        let code = error.get("code").and_then(|code| code.get().parse().ok());
        Some(ErrorBody { id: body.get("id").and_then(RequestId::parse), code, error })
    }

    /// The JSON-RPC error as the reply to `id`. The response belongs to that request, whatever id
    /// it names: a server that refuses before it parses knows none.
    pub(super) fn rejection(&self, id: RequestId) -> Option<Vec<u8>> {
        let is_reply =
            self.status.is_success() || (self.status.is_client_error() && self.status != 429);
        let error =
            self.error_body().filter(|found| is_reply && found.code.is_some())?.error.to_raw();
        Some(format!(r#"{{"jsonrpc":"2.0","id":{id},"error":{error}}}"#).into_bytes())
    }

    /// Why this is not the reply.
    pub(super) fn failure(&self, origin: &OriginClient) -> HttpError {
        let (status, error_body) = (self.status.as_u16(), self.error_body());
        let (kind, how) = match status {
            401 | 403 => (HttpErrorKind::Of(McpErrorKind::Unauthorized), ""),
            429 => (HttpErrorKind::Of(McpErrorKind::Unreachable), ""),
            400..=499 => (HttpErrorKind::Refused, ""),
            200..=299 if status == 202 || super::message::is_rpc(&self.body) => {
                (HttpErrorKind::Unanswered, " and no reply")
            }
            200..=299 => (HttpErrorKind::Of(McpErrorKind::Unreachable), " and no JSON-RPC"),
            _ => (HttpErrorKind::Of(McpErrorKind::Unreachable), ""),
        };
        let reason = self.status.canonical_reason().map(|reason| format!(" {reason}"));
        let mut message =
            format!("it answered with HTTP {status}{}{how}", reason.unwrap_or_default());
        let detail = error_body.as_ref().and_then(|error_body| error_body.error.text("message"));
        let detail = detail.as_ref().map_or(self.body.trim_ascii(), |detail| detail.as_bytes());
        // A page of HTML tells nothing in its first lines, and a success may hold a result.
        if !detail.is_empty() && !detail.starts_with(b"<") && !self.status.is_success() {
            message += &format!(": {}", origin.formatter.quote(detail));
        }
        if let Some(wait) = self.retry_after {
            message += &format!("; it asks to wait {} s", wait.as_secs());
        }
        // Without a code it is some other protocol's error, and not fit to be relayed.
        let error_body = error_body.filter(|error_body| error_body.code.is_some());
        let rpc = error_body.map(|error_body| error_body.error.to_raw().to_string());
        HttpError { kind, message, status: Some(status), rpc, retry_after: self.retry_after }
    }
}
