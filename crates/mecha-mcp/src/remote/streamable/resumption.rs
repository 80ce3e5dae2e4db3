//! Resumes an event stream after its last event.

use std::time::Duration;

use reqwest::header::HeaderMap;

use crate::McpErrorKind;
use crate::error::{Failure, HttpError, HttpErrorKind};
use crate::remote::endpoint::secret_value;
use crate::remote::origin::OriginClient;
use crate::remote::pending::{Cursor, ResponseEnd};
use crate::remote::response::BufferedResponse;

/// The wait where the server names none, which doubles with each failure.
const BASE_BACKOFF: Duration = Duration::from_millis(250);

/// The least wait, so that `retry: 0` does not spin.
const MIN_RETRY: Duration = Duration::from_millis(25);

/// How often in a row a request's stream may fail to open again.
const MAX_FAILURES: u32 = 4;

#[derive(Default)]
pub(super) struct Resumption {
    cursor: Cursor,
    has_begun: bool,
    failures: u32,
}

impl Resumption {
    /// Whether the request's own response is over, and a GET has taken its place.
    pub(super) fn has_begun(&self) -> bool {
        self.has_begun
    }

    pub(super) fn has_event_id(&self) -> bool {
        self.cursor.id.is_some()
    }

    pub(super) fn clear_event_id(&mut self) {
        self.cursor.id = None;
    }

    /// How long the server asked us to wait.
    pub(super) fn retry(&self) -> Option<Duration> {
        self.cursor.retry.map(|retry| retry.max(MIN_RETRY))
    }

    pub(super) fn advance(&mut self, cursor: &Cursor) {
        let id = cursor.id.clone().or(self.cursor.id.take());
        self.cursor.id = id.filter(|id| !id.is_empty() && secret_value(id.as_bytes()).is_some());
        self.cursor.retry = cursor.retry.or(self.cursor.retry);
    }

    /// When to resume a request whose response has ended like this, if it can be.
    pub(super) fn after(&mut self, end: &ResponseEnd) -> Option<Duration> {
        if let ResponseEnd::Stream(cursor, _) = end {
            self.advance(cursor);
            self.failures = 0;
        } else if self.failures < MAX_FAILURES && is_transient(end) {
            self.failures += 1;
        } else {
            return None;
        }
        self.has_begun |= self.has_event_id();
        let backoff = BASE_BACKOFF * (1 << self.failures);
        let delay = match self.retry() {
            Some(retry) if self.failures == 0 => retry,
            retry => retry.unwrap_or_default().max(backoff),
        };
        self.has_event_id().then_some(delay.max(end.retry_after()))
    }

    pub(super) fn headers(&self, mut headers: HeaderMap) -> HeaderMap {
        if let Some(id) = self.cursor.id.as_ref().and_then(|id| secret_value(id.as_bytes())) {
            headers.insert("last-event-id", id);
        }
        headers
    }
}

/// Whether another GET may succeed. With 409 the server has yet to notice that the last is gone.
pub(super) fn is_transient(end: &ResponseEnd) -> bool {
    match end {
        ResponseEnd::Stream(..) => true,
        // The second is an issuer that could not be reached for a refresh.
        ResponseEnd::Failed(failure) => {
            failure.status.is_none()
                || failure.status == Some(401)
                    && failure.kind == HttpErrorKind::Of(McpErrorKind::Unreachable)
        }
        ResponseEnd::Buffered(answer) => {
            matches!(answer.status.as_u16(), 408 | 409 | 429 | 500 | 502..)
        }
    }
}

/// The server would not resume a request's stream.
pub(super) fn refused(answer: &BufferedResponse, origin: &OriginClient) -> Failure {
    let HttpError { message, status, rpc, .. } = answer.failure(origin);
    let message = format!("its response broke off, and could not be resumed: {message}");
    Failure::Http(HttpError { status, rpc, ..HttpError::unreachable(message) })
}
