//! The transport to a remote server, which joins the errands to whichever protocol is in use.

use std::collections::VecDeque;
use std::future::pending;
use std::time::Duration;

use mecha_config::Transport as Choice;
use mecha_proto::{Frame, RequestId};
use tokio::time::{sleep_until, timeout};

use super::answer::Answer;
use super::errands::{Ending, Errand, Errands, News};
use super::link::Link;
use super::message::Outgoing;
use super::older::Older;
use super::streamable::Streamable;
use crate::error::{Failure, HttpFailure};
use crate::transport::{Arrival, Transport, Trouble};

/// How long the last notices may take at a close, and then the DELETE.
const PARTING: Duration = Duration::from_secs(2);

/// An arrival that waits to be delivered.
pub(super) enum Due {
    Message(Vec<u8>),
    TooLong,
    Lost(RequestId, Failure),
}

impl Due {
    /// What becomes of a request whose response was not its reply.
    pub(super) fn instead_of_reply(id: RequestId, ending: Ending, link: &Link) -> Self {
        let failure = match ending {
            Ending::Answer(answer) => match answer.rejection(id) {
                Some(reply) => return Self::Message(reply),
                None => answer.failure(link),
            },
            Ending::Failed(failure) | Ending::Stream(_, Some(failure)) => failure,
            Ending::Stream(_, None) => HttpFailure {
                trouble: Trouble::Unanswered,
                words: "it closed the response before the reply".into(),
                status: Some(200),
                rpc: None,
            },
        };
        Self::Lost(id, Failure::Http(failure))
    }
}

/// What both protocols work with.
pub(super) struct Desk {
    pub(super) errands: Errands,
    pub(super) due: VecDeque<Due>,
}

impl Desk {
    pub(super) fn link(&self) -> &Link {
        &self.errands.link
    }

    /// Has the tools checked again, as the server itself can.
    pub(super) fn doubt_tools(&mut self) {
        let notice = r#"{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}"#;
        self.due.push_back(Due::Message(notice.into()));
    }

    /// Nobody waits for a notice, so its failure is only logged.
    pub(super) fn notice_ended(&self, ending: Ending) {
        let failure = match ending {
            Ending::Answer(answer) if !answer.status.is_success() => answer.failure(self.link()),
            Ending::Failed(failure) => failure,
            Ending::Answer(_) | Ending::Stream(..) => return,
        };
        tracing::debug!("{} did not take a notice: {}", self.link().narrator, failure.words);
    }
}

/// Why a protocol cannot go on.
pub(super) enum Stop {
    Over(Failure),
    /// This `initialize` was refused in the way of a server that has only HTTP+SSE.
    TryOlder(Box<(Outgoing, Answer)>),
}

enum Mode {
    Streamable(Box<Streamable>),
    Older(Box<Older>),
}

pub(super) struct Carrier {
    desk: Desk,
    mode: Mode,
    /// A message was taken, and `drive` has yet to return so that the next is offered.
    took: bool,
}

impl Carrier {
    /// A session that expires gets `startup` to be opened again.
    pub(super) fn new(link: Link, startup: Duration) -> Self {
        let mode = match link.endpoint.transport {
            Choice::Sse => Mode::Older(Box::default()),
            choice => Mode::Streamable(Streamable::new(choice == Choice::Auto, startup).into()),
        };
        Self { desk: Desk { errands: Errands::new(link), due: VecDeque::new() }, mode, took: false }
    }

    async fn hear(&mut self) -> Result<(), Failure> {
        let desk = &mut self.desk;
        let outcome = match &mut self.mode {
            Mode::Older(older) => {
                let (errand, news) = desk.errands.next().await;
                return older.hear(desk, errand, news);
            }
            Mode::Streamable(streamable) => {
                let deadline = streamable.deadline();
                let passed = async {
                    match deadline {
                        Some(deadline) => sleep_until(deadline).await,
                        None => pending().await,
                    }
                };
                tokio::select! {
                    (errand, news) = desk.errands.next() => streamable.hear(desk, errand, news),
                    () = passed => streamable.expire(),
                }
            }
        };
        match outcome {
            Ok(()) => {}
            Err(Stop::Over(failure)) => return Err(failure),
            Err(Stop::TryOlder(refused)) => {
                let (initialize, refusal) = *refused;
                let mut older = Older::after(refusal);
                older.send(desk, initialize);
                self.mode = Mode::Older(older.into());
            }
        }
        Ok(())
    }
}

impl Transport for Carrier {
    fn is_by_request(&self) -> bool {
        matches!(self.mode, Mode::Streamable(_))
    }

    fn is_ready(&self) -> bool {
        let Desk { errands, due } = &self.desk;
        let is_open = match &self.mode {
            Mode::Streamable(streamable) => streamable.is_ready(),
            Mode::Older(older) => older.is_ready(),
        };
        // What is due may withdraw the next message, and nothing may overtake `initialized`.
        let is_settled = due.is_empty() && !errands.is_running(Errand::Initialized);
        is_open && is_settled && errands.has_room() && !self.took
    }

    fn send(&mut self, message: String) {
        self.took = true;
        match &mut self.mode {
            Mode::Streamable(streamable) => streamable.send(&mut self.desk, Outgoing::new(message)),
            Mode::Older(older) => older.send(&mut self.desk, Outgoing::new(message)),
        }
    }

    async fn drive(&mut self, mut deliver: impl FnMut(Arrival<'_>) + Send) -> Result<(), Failure> {
        if !std::mem::take(&mut self.took) && self.desk.due.is_empty() {
            self.hear().await?;
        }
        // One at a time, so that callers see a new epoch before the failures that it causes.
        match self.desk.due.pop_front() {
            Some(Due::Message(text)) => deliver(Arrival::Frame(Frame::Line(text.into()))),
            Some(Due::TooLong) => deliver(Arrival::Frame(Frame::TooLong)),
            Some(Due::Lost(id, failure)) => deliver(Arrival::Lost(id, failure)),
            None => {}
        }
        Ok(())
    }

    fn started(&mut self) {
        if let Mode::Older(older) = &mut self.mode {
            older.started();
        }
    }

    async fn abort(self) -> String {
        self.close().await;
        String::new()
    }

    async fn close(mut self) {
        let errands = &mut self.desk.errands;
        let last_notices = async {
            while errands.has_notices() {
                let _unheard: (Errand, News) = errands.next().await;
            }
        };
        let _wedged = timeout(PARTING, last_notices).await;
        let link = self.desk.errands.link.clone();
        drop(self.desk);
        if let Mode::Streamable(streamable) = self.mode
            && let Some(delete) = streamable.farewell(&link)
        {
            let _it_may_refuse = timeout(PARTING, link.fetch(delete)).await;
        }
    }
}
