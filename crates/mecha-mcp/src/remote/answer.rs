//! A response that is not an event stream, and what it means for the request that it answers.

use std::time::Duration;

use mecha_config::Limits;
use mecha_proto::{Object, RequestId};
use reqwest::{Response, StatusCode};
use tokio::time::timeout;

use super::link::Link;
use super::message;
use crate::McpErrorKind;
use crate::error::HttpFailure;
use crate::transport::Trouble;

/// The body of a refusal only explains it, and is done without if it is larger or slower.
const REFUSAL_BYTES: usize = 1 << 20;
const REFUSAL_TIME: Duration = Duration::from_secs(5);

/// A status and a whole body.
pub(super) struct Answer {
    pub(super) status: StatusCode,
    pub(super) body: Vec<u8>,
}

/// The JSON-RPC error in a body.
pub(super) struct Complaint {
    /// The request that it names, if it names one of our kind.
    pub(super) about: Option<RequestId>,
    pub(super) code: Option<i64>,
    pub(super) error: Object,
}

impl Answer {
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
        Ok(Some(Self { status: response.status(), body }))
    }

    pub(super) async fn read_refusal(response: Response, limits: &Limits) -> Self {
        let (status, limit) = (response.status(), limits.message_bytes.min(REFUSAL_BYTES));
        match timeout(REFUSAL_TIME, Self::read(response, limit)).await {
            Ok(Ok(Some(answer))) => answer,
            _ => Self { status, body: Vec::new() },
        }
    }

    pub(super) fn complaint(&self) -> Option<Complaint> {
        let body = message::parse(&self.body)?;
        let error = body.object("error")?;
        let code = error.get("code").and_then(|code| code.get().parse().ok());
        Some(Complaint { about: body.get("id").and_then(RequestId::parse), code, error })
    }

    /// The JSON-RPC error as the reply to `id`. The response belongs to that request, whatever id
    /// it names: a server that refuses before it parses knows none.
    pub(super) fn rejection(&self, id: RequestId) -> Option<Vec<u8>> {
        let judged = self.status.is_success() || self.status.is_client_error();
        let error = self.complaint().filter(|found| judged && found.code.is_some())?.error.to_raw();
        Some(format!(r#"{{"jsonrpc":"2.0","id":"{id}","error":{error}}}"#).into_bytes())
    }

    /// Why this is not the reply.
    pub(super) fn failure(&self, link: &Link) -> HttpFailure {
        let (status, complaint) = (self.status.as_u16(), self.complaint());
        let (trouble, how) = match status {
            401 | 403 => (Trouble::Of(McpErrorKind::Unauthorized), ""),
            400..=499 => (Trouble::Refused, ""),
            200..=299 if status == 202 || message::is_rpc(&self.body) => {
                (Trouble::Unanswered, " and no reply")
            }
            200..=299 => (Trouble::Of(McpErrorKind::Unreachable), " and no JSON-RPC"),
            _ => (Trouble::Of(McpErrorKind::Unreachable), ""),
        };
        let reason = self.status.canonical_reason().map(|reason| format!(" {reason}"));
        let mut words =
            format!("it answered with HTTP {status}{}{how}", reason.unwrap_or_default());
        let said = complaint.as_ref().and_then(|complaint| complaint.error.text("message"));
        let said = said.as_ref().map_or(self.body.trim_ascii(), |said| said.as_bytes());
        // A page of HTML tells nothing in its first lines, and a success may hold a result.
        if !said.is_empty() && !said.starts_with(b"<") && !self.status.is_success() {
            words += &format!(": {}", link.narrator.quote(said));
        }
        // Without a code it is some other protocol's error, and not fit to be relayed.
        let complaint = complaint.filter(|complaint| complaint.code.is_some());
        let rpc = complaint.map(|complaint| complaint.error.to_raw().to_string());
        HttpFailure { trouble, words, status: Some(status), rpc }
    }
}
