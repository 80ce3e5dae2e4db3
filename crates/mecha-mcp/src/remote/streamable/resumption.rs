//! Taking an event stream up again where it ended.

use std::time::Duration;

use reqwest::header::HeaderMap;

use crate::error::{Failure, HttpFailure};
use crate::remote::answer::Answer;
use crate::remote::endpoint::secret_value;
use crate::remote::errands::{Cursor, Ending};
use crate::remote::link::Link;

/// The wait where the server names none, which doubles with each failure.
const PAUSE: Duration = Duration::from_millis(250);

/// The least wait, so that `retry: 0` does not spin.
const SHORTEST: Duration = Duration::from_millis(25);

/// How often in a row a request's stream may fail to open again.
const MOST_FAILURES: u32 = 4;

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

    pub(super) fn has_place(&self) -> bool {
        self.cursor.id.is_some()
    }

    pub(super) fn lose_place(&mut self) {
        self.cursor.id = None;
    }

    /// How long the server asked us to wait.
    pub(super) fn retry(&self) -> Option<Duration> {
        self.cursor.retry.map(|retry| retry.max(SHORTEST))
    }

    pub(super) fn advance(&mut self, cursor: &Cursor) {
        let id = cursor.id.clone().or(self.cursor.id.take());
        self.cursor.id = id.filter(|id| !id.is_empty() && secret_value(id.as_bytes()).is_some());
        self.cursor.retry = cursor.retry.or(self.cursor.retry);
    }

    /// When to resume a request whose response has ended like this, if it can be.
    pub(super) fn after(&mut self, ending: &Ending) -> Option<Duration> {
        if let Ending::Stream(cursor, _) = ending {
            self.advance(cursor);
            self.failures = 0;
        } else if self.failures < MOST_FAILURES && may_pass(ending) {
            self.failures += 1;
        } else {
            return None;
        }
        self.has_begun |= self.has_place();
        let backoff = PAUSE * (1 << self.failures);
        let delay = match self.retry() {
            Some(retry) if self.failures == 0 => retry,
            retry => retry.unwrap_or_default().max(backoff),
        };
        self.has_place().then_some(delay)
    }

    pub(super) fn headers(&self, mut headers: HeaderMap) -> HeaderMap {
        if let Some(id) = self.cursor.id.as_ref().and_then(|id| secret_value(id.as_bytes())) {
            headers.insert("last-event-id", id);
        }
        headers
    }
}

/// Whether another GET may fare better. With 409 the server has yet to notice that the last is gone.
pub(super) fn may_pass(ending: &Ending) -> bool {
    match ending {
        Ending::Stream(..) => true,
        Ending::Failed(failure) => failure.status.is_none(),
        Ending::Answer(answer) => matches!(answer.status.as_u16(), 408 | 409 | 429 | 500 | 502..),
    }
}

/// The server would not resume a request's stream.
pub(super) fn refused(answer: &Answer, link: &Link) -> Failure {
    let HttpFailure { words, status, rpc, .. } = answer.failure(link);
    let words = format!("its response broke off, and could not be resumed: {words}");
    Failure::Http(HttpFailure { status, rpc, ..HttpFailure::unreachable(words) })
}
