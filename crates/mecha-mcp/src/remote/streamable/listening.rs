//! The standalone stream, on which a server with sessions says what belongs to no request.

use std::time::Duration;

use tokio::time::Instant;

use super::resumption::{Resumption, may_pass};
use crate::remote::carrier::Desk;
use crate::remote::errands::{Ending, News};

/// The waits between tries double from the first to the last.
const FIRST_WAIT: Duration = Duration::from_millis(500);
const LAST_WAIT: Duration = Duration::from_secs(30);

/// After a stream that lasted this long, the waits start over.
const STEADY: Duration = Duration::from_secs(5);

/// What to do about the stream.
pub(super) enum Next {
    Nothing,
    Reconnect(Duration),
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
    pub(super) fn hear(&mut self, desk: &mut Desk, news: News, has_session: bool) -> Next {
        match news {
            News::Opened { is_stream: true, .. } => {
                (self.open_since, self.was_open) = (Some(Instant::now()), true);
                if std::mem::take(&mut self.has_gap) {
                    desk.doubt_tools();
                }
            }
            News::TooLong => {
                let narrator = &desk.link().narrator;
                tracing::warn!("{narrator}: skipped an event over the size limit (message_bytes)");
            }
            News::Ended(ending) => return self.ended(desk, ending, has_session),
            _ => {}
        }
        Next::Nothing
    }

    fn ended(&mut self, desk: &mut Desk, ending: Ending, has_session: bool) -> Next {
        if self.open_since.take().is_some_and(|since| since.elapsed() >= STEADY) {
            self.wait = Duration::ZERO;
        }
        self.wait = (self.wait * 2).clamp(FIRST_WAIT, LAST_WAIT);
        let mut delay = self.wait.max(self.resumption.retry().unwrap_or_default());
        match &ending {
            Ending::Stream(cursor, _) => {
                self.resumption.advance(cursor);
                delay = self.resumption.retry().unwrap_or(self.wait);
            }
            _ if may_pass(&ending) => {}
            // Where there never was a stream, 404 only means that GET has no route.
            Ending::Answer(answer) if answer.status == 404 && self.was_open && has_session => {
                return Next::Renew;
            }
            Ending::Answer(_) if self.resumption.has_place() => self.resumption.lose_place(),
            Ending::Answer(answer) => {
                let failure = answer.failure(desk.link());
                return self.give_up(desk, &failure.words);
            }
            Ending::Failed(failure) => return self.give_up(desk, &failure.words),
        }
        self.has_gap |= !self.resumption.has_place();
        Next::Reconnect(delay)
    }

    fn give_up(&self, desk: &mut Desk, why: &str) -> Next {
        if self.was_open {
            desk.doubt_tools();
        }
        let narrator = &desk.link().narrator;
        match self.was_open {
            true => tracing::warn!("{narrator}: its notifications can no longer be heard: {why}"),
            false => tracing::debug!("{narrator} offers no stream of notifications: {why}"),
        }
        Next::Nothing
    }
}
