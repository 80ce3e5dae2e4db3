//! The standalone stream, on which a server with sessions sends messages that belong to no request.

use std::time::Duration;

use tokio::time::Instant;

use super::resumption::{Resumption, is_transient};
use crate::remote::pending::{HttpEvent, ResponseEnd, When};
use crate::remote::transport::HttpState;

/// The waits between tries double from the first to the last.
const MIN_BACKOFF: Duration = Duration::from_millis(500);
const MAX_BACKOFF: Duration = Duration::from_secs(30);

/// After a stream that lasted this long, the waits start over.
const STABLE_AFTER: Duration = Duration::from_secs(5);

/// What to do about the stream.
pub(super) enum Next {
    Nothing,
    Reconnect(When),
    /// The session is gone.
    Renew,
}

#[derive(Default)]
pub(super) struct Listener {
    pub(super) resumption: Resumption,
    open_since: Option<Instant>,
    /// The server has offered this stream in this session.
    was_open: bool,
    /// The stream has been down, and the server cannot replay what it said meanwhile.
    has_gap: bool,
    wait: Duration,
}

impl Listener {
    pub(super) fn handle(
        &mut self,
        http: &mut HttpState,
        event: HttpEvent,
        has_session: bool,
    ) -> Next {
        match event {
            HttpEvent::Opened { is_stream: true, .. } => {
                (self.open_since, self.was_open) = (Some(Instant::now()), true);
                if std::mem::take(&mut self.has_gap) {
                    http.invalidate_tools();
                }
            }
            HttpEvent::TooLong => {
                let formatter = &http.origin().formatter;
                tracing::warn!("{formatter}: skipped an event over the size limit (message_bytes)");
            }
            HttpEvent::Ended(end) => return self.ended(http, end, has_session),
            _ => {}
        }
        Next::Nothing
    }

    fn ended(&mut self, http: &mut HttpState, end: ResponseEnd, has_session: bool) -> Next {
        if self.open_since.take().is_some_and(|since| since.elapsed() >= STABLE_AFTER) {
            self.wait = Duration::ZERO;
        }
        self.wait = (self.wait * 2).clamp(MIN_BACKOFF, MAX_BACKOFF);
        let mut delay = self.wait.max(self.resumption.retry().unwrap_or_default());
        match &end {
            ResponseEnd::Stream(cursor, _) => {
                self.resumption.advance(cursor);
                delay = self.resumption.retry().unwrap_or(self.wait);
            }
            _ if is_transient(&end) => {}
            // Where there never was a stream, 404 only means that GET has no route.
            ResponseEnd::Buffered(answer)
                if answer.status == 404 && self.was_open && has_session =>
            {
                return Next::Renew;
            }
            ResponseEnd::Buffered(_) if self.resumption.has_event_id() => {
                self.resumption.clear_event_id()
            }
            ResponseEnd::Buffered(answer) => {
                let failure = answer.failure(http.origin());
                return self.give_up(http, &failure.message);
            }
            ResponseEnd::Failed(failure)
                if matches!(failure.status, Some(401 | 403))
                    && http.origin().endpoint.authorizer.is_some() =>
            {
                self.report_loss(http, &failure.message);
                self.has_gap = true;
                return Next::Reconnect(When::AfterNewLogin(self.wait));
            }
            ResponseEnd::Failed(failure) => return self.give_up(http, &failure.message),
        }
        self.has_gap |= !self.resumption.has_event_id();
        Next::Reconnect(When::After(delay.max(end.retry_after())))
    }

    fn give_up(&self, http: &mut HttpState, why: &str) -> Next {
        self.report_loss(http, why);
        Next::Nothing
    }

    fn report_loss(&self, http: &mut HttpState, why: &str) {
        if self.was_open {
            http.invalidate_tools();
        }
        let formatter = &http.origin().formatter;
        match self.was_open {
            true => tracing::warn!("{formatter}: its notifications can no longer be heard: {why}"),
            false => tracing::debug!("{formatter} offers no stream of notifications: {why}"),
        }
    }
}
