//! A session's headers, and the responses which show that it has expired.

use mecha_proto::{Fault, Object};
use reqwest::header::{HeaderMap, HeaderValue};

use crate::error::ErrorFormatter;
use crate::remote::response::BufferedResponse;

#[derive(Clone, Default)]
pub(super) struct Session {
    /// How many came before it. A server may give two the same id.
    number: u64,
    id: Option<HeaderValue>,
    revision: Option<HeaderValue>,
    is_open: bool,
}

/// How sure it is that a session is gone.
pub(super) enum Expiry {
    /// The server said so as the protocol has it, so the request had no effect.
    Certain,
    /// Its error mentions the session in another way, as many do after a restart.
    Likely,
}

impl Session {
    pub(super) fn successor(&self) -> Self {
        Self { number: self.number + 1, ..Self::default() }
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        self.number == other.number
    }

    pub(super) fn is_first(&self) -> bool {
        self.number == 0
    }

    pub(super) fn is_open(&self) -> bool {
        self.is_open
    }

    pub(super) fn has_id(&self) -> bool {
        self.id.is_some()
    }

    pub(super) fn name(&mut self, mut id: HeaderValue, formatter: &ErrorFormatter) {
        formatter.add_secret(&String::from_utf8_lossy(id.as_bytes()));
        id.set_sensitive(true);
        self.id = Some(id).filter(|id| !id.is_empty());
    }

    /// Takes the reply to `initialize`, and says whether it opens the session.
    pub(super) fn open(&mut self, reply: &Object) -> bool {
        let result = reply.object("result").filter(|_| reply.object("error").is_none());
        let Some(Ok(info)) = result.map(|result| mecha_proto::parse_server_info(result.to_raw()))
        else {
            return false;
        };
        self.revision = info.revision.and_then(|revision| revision.as_str().try_into().ok());
        self.is_open = true;
        true
    }

    pub(super) fn headers(&self) -> HeaderMap {
        let mut headers = HeaderMap::new();
        for (name, value) in
            [("mcp-session-id", &self.id), ("mcp-protocol-version", &self.revision)]
        {
            if let Some(value) = value {
                headers.insert(name, value.clone());
            }
        }
        headers
    }

    /// What the answer to a request in this session says of the session.
    pub(super) fn expiry(&self, answer: &BufferedResponse) -> Option<Expiry> {
        let error_body = self.id.as_ref().map(|_| answer.error_body())?;
        // An error that names its request may come from a handler, which may have had an effect.
        let is_handled = error_body.as_ref().is_some_and(|error_body| {
            error_body.id.is_some() || error_body.code == Some(Fault::METHOD_NOT_FOUND)
        });
        let detail = error_body.and_then(|error_body| error_body.error.text("message"));
        let detail = detail.unwrap_or_else(|| String::from_utf8_lossy(&answer.body).into());
        let detail = detail.to_ascii_lowercase();
        match answer.status.as_u16() {
            404 if !is_handled => Some(Expiry::Certain),
            404 if detail.contains("session") => Some(Expiry::Likely),
            400 if detail.contains("session id") => Some(Expiry::Likely),
            _ => None,
        }
    }
}
