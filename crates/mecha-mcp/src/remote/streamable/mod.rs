//! Streamable HTTP: each message is a POST, with a session or, from 2026-07-28, without one.

mod listening;
mod mirroring;
mod renewal;
mod resumption;

use std::collections::HashMap;
use std::time::Duration;

use mecha_proto::{Fault, Limit, Object, RequestId};
use reqwest::{Method, Request};
use tokio::time::Instant;

use self::listening::{Listener, Next};
use self::mirroring::Mirror;
use self::renewal::not_renewed;
use self::resumption::Resumption;
use super::answer::Answer;
use super::carrier::{Desk, Due, Stop};
use super::errands::{Ending, Errand, News};
use super::link::Link;
use super::message::{self, INITIALIZE, INITIALIZED, Outgoing};
use super::session::{Loss, Session};

/// How long requests wait for the standalone stream, so that nothing that they cause is missed.
/// Some servers send its headers only with its first event.
const STREAM_HEAD_START: Duration = Duration::from_millis(300);

/// The errors that only a server of the stateless era gives.
const MODERN_ERRORS: std::ops::RangeInclusive<i64> =
    Fault::UNSUPPORTED_REVISION..=Fault::HEADER_MISMATCH;

/// A request that awaits its reply.
struct Flight {
    method: String,
    /// The session that it went into. A stateless one has none.
    session: Option<Session>,
    resumption: Resumption,
}

/// Whether messages may go out.
enum Gate {
    Open,
    /// A new session is being opened by this request of our own.
    Renewing(RequestId, Instant),
    /// The standalone stream is being opened.
    Listening(Instant),
}

pub(super) struct Streamable {
    may_fall_back: bool,
    startup: Duration,
    gate: Gate,
    session: Session,
    /// The caller's `initialize`, to open the next session with.
    initialize: Option<String>,
    flights: HashMap<RequestId, Flight>,
    listener: Listener,
    mirror: Mirror,
}

impl Streamable {
    pub(super) fn new(may_fall_back: bool, startup: Duration) -> Self {
        let (session, initialize, flights, listener, mirror) = Default::default();
        let gate = Gate::Open;
        Self { may_fall_back, startup, gate, session, initialize, flights, listener, mirror }
    }

    pub(super) fn is_ready(&self) -> bool {
        matches!(self.gate, Gate::Open)
    }

    pub(super) fn send(&mut self, desk: &mut Desk, message: Outgoing) {
        if message.method == INITIALIZE {
            self.initialize = Some(message.text.clone());
        }
        let mirrored = if self.session.is_open() { None } else { self.mirror.headers(&message) };
        if let Some(id) = message.cancels() {
            self.flights.remove(&id);
            desk.errands.abort(Errand::Request(id));
            // To a stateless server, the closed stream is the cancellation.
            if mirrored.is_some() {
                return;
            }
        }
        let session = mirrored.is_none().then(|| self.session.clone());
        let headers = mirrored.unwrap_or_else(|| self.session.headers());
        let Outgoing { text, id, method, .. } = message;
        let request = desk.link().post(headers, text);
        match id {
            Some(id) => {
                self.flights.insert(id, Flight { method, session, resumption: Default::default() });
                desk.errands.start(Errand::Request(id), request, Duration::ZERO);
            }
            None if method == INITIALIZED => {
                desk.errands.start(Errand::Initialized, request, Duration::ZERO)
            }
            None => desk.errands.notify(request),
        }
    }

    pub(super) fn hear(&mut self, desk: &mut Desk, errand: Errand, news: News) -> Result<(), Stop> {
        match (errand, news) {
            (_, News::Message(text)) => self.receive(desk, text)?,
            (Errand::Request(id), News::Opened { session, .. }) => {
                if let Some(flight) = self.flights.get_mut(&id)
                    && flight.method == INITIALIZE
                    && let Some(value) = session
                {
                    self.session.name(value, &desk.link().narrator);
                    flight.session = Some(self.session.clone());
                }
            }
            (Errand::Request(id), News::TooLong) => {
                desk.errands.abort(errand);
                let fault = Fault::Limit(Limit::MessageBytes(desk.link().limits.message_bytes));
                self.fail(desk, id, Due::Lost(id, fault.into()))?;
            }
            (Errand::Request(id), News::Ended(ending)) => self.ended(desk, id, ending)?,
            (Errand::Initialized, News::Ended(ending)) => {
                desk.notice_ended(ending);
                self.listener = Listener::default();
                self.listen(desk, Duration::ZERO);
                self.gate = Gate::Listening(Instant::now() + STREAM_HEAD_START);
            }
            (Errand::Notice(_), News::Ended(ending)) => desk.notice_ended(ending),
            (Errand::Listen, news) => {
                if let Gate::Listening(_) = self.gate {
                    self.gate = Gate::Open;
                }
                match self.listener.hear(desk, news, self.session.has_id()) {
                    Next::Nothing => {}
                    Next::Reconnect(delay) => self.listen(desk, delay),
                    Next::Renew => self.renew(desk)?,
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// When [`expire`](Self::expire) has work.
    pub(super) fn deadline(&self) -> Option<Instant> {
        match self.gate {
            Gate::Open => None,
            Gate::Renewing(_, deadline) | Gate::Listening(deadline) => Some(deadline),
        }
    }

    pub(super) fn expire(&mut self) -> Result<(), Stop> {
        if let Gate::Renewing(..) = self.gate {
            return Err(not_renewed(&format!("timed out after {:?}", self.startup)));
        }
        self.gate = Gate::Open;
        Ok(())
    }

    /// The request that ends the session, if there is one.
    pub(super) fn farewell(&self, link: &Link) -> Option<Request> {
        self.session.has_id().then(|| link.request(Method::DELETE, self.session.headers()))
    }

    fn listen(&self, desk: &mut Desk, delay: Duration) {
        let request = desk.link().get(self.listener.resumption.headers(self.session.headers()));
        desk.errands.start(Errand::Listen, request, delay);
    }

    /// Takes a message or a batch. A reply may come on any stream.
    fn receive(&mut self, desk: &mut Desk, text: Vec<u8>) -> Result<(), Stop> {
        match message::unbatch(&text) {
            Some(parts) => parts
                .iter()
                .try_for_each(|part| self.take(desk, Object::parse(part), part.get().into())),
            None => self.take(desk, message::parse(&text), text),
        }
    }

    fn take(
        &mut self,
        desk: &mut Desk,
        message: Option<Object>,
        text: Vec<u8>,
    ) -> Result<(), Stop> {
        if let Some(reply) = message
            && let Some(id) = message::replies_to(&reply)
            && let Some(Flight { method, session, .. }) = self.flights.remove(&id)
        {
            desk.errands.release(Errand::Request(id));
            if self.is_renewal(id) {
                return self.renewed(desk, &reply);
            } else if method == INITIALIZE {
                self.session.open(&reply);
            } else if session.is_none() && method == "tools/list" {
                self.mirror.learn(&reply, &desk.link().limits);
            }
        }
        desk.due.push_back(Due::Message(text));
        Ok(())
    }

    /// The response to a request is over.
    fn ended(&mut self, desk: &mut Desk, id: RequestId, mut ending: Ending) -> Result<(), Stop> {
        if let Ending::Answer(answer) = &mut ending
            && answer.status.is_success()
        {
            let message = message::parse(&answer.body);
            if message.as_ref().and_then(message::replies_to) == Some(id) {
                return self.take(desk, message, std::mem::take(&mut answer.body));
            } else if message::is_rpc(&answer.body) && answer.complaint().is_none() {
                self.receive(desk, answer.body.clone())?;
            }
        }
        let Some(flight) = self.flights.get_mut(&id) else { return Ok(()) };
        let was_resumed = flight.resumption.has_begun();
        if let Some(session) = &flight.session
            && let Some(delay) = flight.resumption.after(&ending)
        {
            let request = desk.link().get(flight.resumption.headers(session.headers()));
            desk.errands.start(Errand::Request(id), request, delay);
            return Ok(());
        }
        let Ending::Answer(answer) = ending else {
            return self.fail(desk, id, Due::instead_of_reply(id, ending, desk.link()));
        };
        let session = flight.session.as_ref().filter(|_| flight.method != INITIALIZE);
        let loss = session.and_then(|session| session.loss(&answer));
        let is_current = session.is_some_and(|session| session.is(&self.session));
        let is_first = flight.method == INITIALIZE && self.session.is_first() && !was_resumed;
        if flight.session.is_none() && code(&answer) == Some(Fault::HEADER_MISMATCH) {
            desk.doubt_tools();
        }
        if loss.is_some() && is_current {
            self.renew(desk)?;
        }
        if is_first
            && self.may_fall_back
            && suggests_older(&answer, id)
            && let Some(initialize) = self.initialize.take()
        {
            return Err(Stop::TryOlder(Box::new((Outgoing::new(initialize), answer))));
        }
        let due = match loss {
            // This answers the GET. The server had taken the request, which may have had its effect.
            _ if was_resumed => Due::Lost(id, resumption::refused(&answer, desk.link())),
            Some(Loss::Certain) => Due::Lost(id, Fault::Stale.into()),
            _ => Due::instead_of_reply(id, Ending::Answer(answer), desk.link()),
        };
        self.fail(desk, id, due)
    }
}

fn code(answer: &Answer) -> Option<i64> {
    answer.complaint()?.code
}

/// A server that has read the request, or speaks of stateless matters, has this transport.
fn suggests_older(answer: &Answer, id: RequestId) -> bool {
    let understood = answer.complaint().is_some_and(|complaint| {
        complaint.about == Some(id) || complaint.code.is_some_and(|n| MODERN_ERRORS.contains(&n))
    });
    matches!(answer.status.as_u16(), 400 | 404 | 405) && !understood
}
