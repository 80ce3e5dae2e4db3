//! Streamable HTTP: each message is a POST, with a session or, from 2026-07-28, without one.

mod listening;
mod mirroring;
mod renewal;
mod resumption;

use std::collections::HashMap;
use std::time::Duration;

use mecha_config::{McpServerConfig, Protocol};
use mecha_proto::{Fault, Limit, Object, RequestId};
use reqwest::{Method, Request};
use tokio::time::Instant;

use self::listening::{Listener, Next};
use self::mirroring::Mirror;
use self::renewal::not_renewed;
use self::resumption::Resumption;
use super::message::{self, DISCOVER, INITIALIZE, Outgoing};
use super::origin::OriginClient;
use super::pending::{HttpEvent, RequestKey, ResponseEnd, When};
use super::response::BufferedResponse;
use super::session::{Expiry, Session};
use super::transport::{Delivery, HttpState, Stop};

/// How long requests wait for the standalone stream, so that nothing that they cause is missed.
/// Some servers send its headers only with its first event.
const STREAM_OPEN_TIMEOUT: Duration = Duration::from_millis(300);

/// How long the first `server/discover` may stay unanswered before `initialize` is tried, unless a
/// third of the startup timeout is less. A login and a `Retry-After` do not count against it.
const DISCOVER_TIMEOUT: Duration = Duration::from_secs(5);

/// The errors that only a server of the stateless era gives.
const MODERN_ERRORS: std::ops::RangeInclusive<i64> =
    Fault::UNSUPPORTED_REVISION..=Fault::HEADER_MISMATCH;

/// A request that awaits its reply.
struct InFlight {
    method: String,
    /// The session that it went into. A stateless one has none.
    session: Option<Session>,
    resumption: Resumption,
}

/// Whether messages may go out.
enum SendState {
    Open,
    /// A new session is being opened by this request of our own.
    Renewing(RequestId, Instant),
    /// The standalone stream is being opened.
    Listening(Instant),
}

pub(super) struct Streamable {
    may_fall_back: bool,
    /// A session that expires gets this long to be opened again.
    startup: Duration,
    /// `None` where `server/discover` has nothing to fall back to.
    discover_timeout: Option<Duration>,
    send_state: SendState,
    session: Session,
    /// The caller's `initialize`, to open the next session with.
    initialize: Option<String>,
    in_flight: HashMap<RequestId, InFlight>,
    listener: Listener,
    mirror: Mirror,
}

impl Streamable {
    pub(super) fn new(may_fall_back: bool, server: &McpServerConfig) -> Self {
        let startup = server.startup_timeout;
        let discover_timeout =
            (server.protocol == Protocol::Auto).then(|| DISCOVER_TIMEOUT.min(startup / 3));
        let (session, initialize, in_flight, listener, mirror) = Default::default();
        let send_state = SendState::Open;
        Self {
            may_fall_back,
            startup,
            discover_timeout,
            send_state,
            session,
            initialize,
            in_flight,
            listener,
            mirror,
        }
    }

    pub(super) fn is_ready(&self) -> bool {
        matches!(self.send_state, SendState::Open)
    }

    pub(super) fn send(&mut self, http: &mut HttpState, message: Outgoing) {
        if message.method == INITIALIZE {
            self.initialize = Some(message.text.clone());
        }
        let mirrored = if self.session.is_open() { None } else { self.mirror.headers(&message) };
        if let Some(id) = message.cancels() {
            self.in_flight.remove(&id);
            http.requests.abort(RequestKey::Request(id));
            // To a stateless server, the closed stream is the cancellation.
            if mirrored.is_some() {
                return;
            }
        }
        let session = mirrored.is_none().then(|| self.session.clone());
        let headers = mirrored.unwrap_or_else(|| self.session.headers());
        let Outgoing { text, id, method, .. } = message;
        let mut request = http.origin().post(headers, text);
        *request.timeout_mut() = self.discover_timeout.take().filter(|_| method == DISCOVER);
        http.requests.post(id, &method, request);
        if let Some(id) = id {
            self.in_flight.insert(id, InFlight { method, session, resumption: Default::default() });
        }
    }

    pub(super) fn handle(
        &mut self,
        http: &mut HttpState,
        key: RequestKey,
        event: HttpEvent,
    ) -> Result<(), Stop> {
        match (key, event) {
            (_, HttpEvent::Message(text)) => self.receive(http, text)?,
            (RequestKey::Request(id), HttpEvent::Opened { session, .. }) => {
                if let Some(sent) = self.in_flight.get_mut(&id)
                    && sent.method == INITIALIZE
                    && let Some(value) = session
                {
                    self.session.name(value, &http.origin().formatter);
                    sent.session = Some(self.session.clone());
                }
            }
            (RequestKey::Request(id), HttpEvent::TooLong) => {
                http.requests.abort(key);
                let fault = Fault::Limit(Limit::MessageBytes(http.origin().limits.message_bytes));
                self.fail(http, id, Delivery::Lost(id, fault.into()))?;
            }
            (RequestKey::Request(id), HttpEvent::Ended(end)) => self.ended(http, id, end)?,
            (RequestKey::Initialized, HttpEvent::Ended(end)) => {
                http.one_way_ended(end);
                self.listener = Listener::default();
                self.listen(http, When::Now);
                self.send_state = SendState::Listening(Instant::now() + STREAM_OPEN_TIMEOUT);
            }
            (RequestKey::OneWay(_), HttpEvent::Ended(end)) => http.one_way_ended(end),
            (RequestKey::Listen, event) => {
                if let SendState::Listening(_) = self.send_state {
                    self.send_state = SendState::Open;
                }
                match self.listener.handle(http, event, self.session.has_id()) {
                    Next::Nothing => {}
                    Next::Reconnect(when) => self.listen(http, when),
                    Next::Renew => self.renew(http)?,
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// When [`expire`](Self::expire) has work.
    pub(super) fn deadline(&self) -> Option<Instant> {
        match self.send_state {
            SendState::Open => None,
            SendState::Renewing(_, deadline) | SendState::Listening(deadline) => Some(deadline),
        }
    }

    pub(super) fn expire(&mut self) -> Result<(), Stop> {
        if let SendState::Renewing(..) = self.send_state {
            return Err(not_renewed(&format!("timed out after {:?}", self.startup)));
        }
        self.send_state = SendState::Open;
        Ok(())
    }

    /// The request that ends the session, if there is one.
    pub(super) fn delete_request(&self, origin: &OriginClient) -> Option<Request> {
        self.session.has_id().then(|| origin.request(Method::DELETE, self.session.headers()))
    }

    fn listen(&self, http: &mut HttpState, when: When) {
        let request = http.origin().get(self.listener.resumption.headers(self.session.headers()));
        http.requests.get(RequestKey::Listen, request, when);
    }

    /// Takes a message or a batch. A reply may come on any stream.
    fn receive(&mut self, http: &mut HttpState, text: Vec<u8>) -> Result<(), Stop> {
        match message::unbatch(&text) {
            Some(parts) => parts
                .iter()
                .try_for_each(|part| self.take(http, Object::parse(part), part.get().into())),
            None => self.take(http, message::parse(&text), text),
        }
    }

    fn take(
        &mut self,
        http: &mut HttpState,
        message: Option<Object>,
        text: Vec<u8>,
    ) -> Result<(), Stop> {
        if let Some(reply) = message
            && let Some(id) = message::replies_to(&reply)
            && let Some(InFlight { method, session, .. }) = self.in_flight.remove(&id)
        {
            http.requests.release(RequestKey::Request(id));
            if self.is_renewal(id) {
                return self.renewed(http, &reply);
            } else if method == INITIALIZE {
                self.session.open(&reply);
            } else if session.is_none() && method == "tools/list" {
                self.mirror.record_tools(&reply, &http.origin().limits);
            }
        }
        http.deliveries.push_back(Delivery::message(text));
        Ok(())
    }

    /// The response to a request is over.
    fn ended(
        &mut self,
        http: &mut HttpState,
        id: RequestId,
        mut end: ResponseEnd,
    ) -> Result<(), Stop> {
        if let ResponseEnd::Buffered(answer) = &mut end
            && answer.status.is_success()
        {
            let message = message::parse(&answer.body);
            if message.as_ref().and_then(message::replies_to) == Some(id) {
                return self.take(http, message, std::mem::take(&mut answer.body));
            } else if message::is_rpc(&answer.body) && answer.error_body().is_none() {
                self.receive(http, answer.body.clone())?;
            }
        }
        let Some(sent) = self.in_flight.get_mut(&id) else { return Ok(()) };
        let was_resumed = sent.resumption.has_begun();
        if let Some(session) = &sent.session
            && let Some(delay) = sent.resumption.after(&end)
        {
            let request = http.origin().get(sent.resumption.headers(session.headers()));
            http.requests.get(RequestKey::Request(id), request, When::After(delay));
            return Ok(());
        }
        let ResponseEnd::Buffered(answer) = end else {
            return self.fail(http, id, Delivery::instead_of_reply(id, end, http.origin()));
        };
        let session = sent.session.as_ref().filter(|_| sent.method != INITIALIZE);
        let expiry = session.and_then(|session| session.expiry(&answer));
        let is_current = session.is_some_and(|session| session.is(&self.session));
        let is_first = sent.method == INITIALIZE && self.session.is_first() && !was_resumed;
        let code = answer.error_body().and_then(|error| error.code);
        if sent.session.is_none() && code == Some(Fault::HEADER_MISMATCH) {
            http.invalidate_tools();
        }
        if expiry.is_some() && is_current {
            self.renew(http)?;
        }
        if is_first
            && self.may_fall_back
            && suggests_legacy_sse(&answer, id)
            && let Some(initialize) = self.initialize.take()
        {
            return Err(Stop::TryLegacySse(Box::new((Outgoing::new(initialize), answer))));
        }
        let delivery = match expiry {
            // This answers the GET. The server had taken the request, which may have had its effect.
            _ if was_resumed => Delivery::Lost(id, resumption::refused(&answer, http.origin())),
            Some(Expiry::Certain) => Delivery::Lost(id, Fault::Stale.into()),
            _ => Delivery::instead_of_reply(id, ResponseEnd::Buffered(answer), http.origin()),
        };
        self.fail(http, id, delivery)
    }
}

/// A server whose error names the request, or has a stateless code, does speak Streamable HTTP.
fn suggests_legacy_sse(answer: &BufferedResponse, id: RequestId) -> bool {
    let understood = answer.error_body().is_some_and(|error_body| {
        error_body.id == Some(id) || error_body.code.is_some_and(|n| MODERN_ERRORS.contains(&n))
    });
    matches!(answer.status.as_u16(), 400 | 404 | 405) && !understood
}
