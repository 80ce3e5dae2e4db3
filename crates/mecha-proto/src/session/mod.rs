//! The client's side of a connection: which requests are open, and until when.

mod event;
mod outbox;
mod stateless;
#[cfg(test)]
mod tests;
mod unreadable;

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::time::{Duration, Instant};

use mecha_config::Limits;
use serde_json::value::RawValue;

pub use self::event::Event;
use self::outbox::{Outbox, Position};
use crate::abridged::Abridged;
use crate::incoming::Message;
use crate::skim::Skimmer;
use crate::text::Span;
use crate::{
    Fault, JsonText, Limit, NotAMessage, Object, Progress, Request, RequestId, RpcError, json,
    outgoing,
};

/// Longer timeouts are cut to this, which an `Instant` can always be moved by.
const MAX_TIMEOUT: Duration = Duration::from_secs(1 << 30);

/// From this length on, a line is abridged before it is parsed.
const LONG_LINE_BYTES: usize = 64 << 10;

/// How long a request may take, from when it gets a place in flight.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timeouts {
    /// How long it may go without a reply or progress.
    pub silence: Duration,
    /// How long progress may keep it alive. This never shortens the first `silence`.
    pub ceiling: Duration,
}

impl Timeouts {
    /// A timeout that progress does not extend.
    pub fn fixed(timeout: Duration) -> Self {
        Self { silence: timeout, ceiling: timeout }
    }
}

struct Open {
    timeouts: Timeouts,
    cancellable: bool,
    /// It must not go out once the server's tools have changed.
    checked: bool,
    stage: Stage,
    /// How many one-way messages went out before it.
    one_way_before: u64,
    /// Why it fails at its deadline, if a line has shown more than silence.
    fault: Option<Box<Fault>>,
}

enum Stage {
    /// Waiting for a place in flight, under this number.
    Waiting(u64),
    /// In flight; `unsent` until the transport has taken it.
    InFlight { since: Instant, deadline: Instant, unsent: Option<Position> },
}

/// The client's side of a connection. It reads no clock: whatever may start one takes `now`.
///
/// After any call, drain [`poll_event`](Self::poll_event) and wake at
/// [`next_deadline`](Self::next_deadline). Take [`poll_transmit`](Self::poll_transmit) only when
/// the transport can write, so that a request which ends first is never sent.
pub struct Session {
    limits: Limits,
    open: BTreeMap<RequestId, Open>,
    waiting: BTreeMap<u64, (RequestId, String)>,
    requests_made: u64,
    /// One entry for each request in flight.
    deadlines: BTreeSet<(Instant, RequestId)>,
    outbox: Outbox,
    events: VecDeque<Event>,
    subscriptions: HashMap<RequestId, Position>,
    /// How often the server's tools have changed, or their listing has grown old.
    epoch: u64,
    /// The epoch that the last change began.
    last_change: u64,
    relays: bool,
    stateless: bool,
    one_way_sent: u64,
    /// How many of those the server has read, since it has answered a request that followed them.
    one_way_read: u64,
    /// Follows the lines that are not messages.
    skimmer: Skimmer,
}

impl Session {
    /// A new session.
    pub fn new(limits: &Limits) -> Self {
        Self {
            limits: limits.clone(),
            open: BTreeMap::new(),
            waiting: BTreeMap::new(),
            requests_made: 0,
            deadlines: BTreeSet::new(),
            outbox: Outbox::default(),
            events: VecDeque::new(),
            subscriptions: HashMap::new(),
            epoch: 0,
            last_change: 0,
            relays: false,
            stateless: false,
            one_way_sent: 0,
            one_way_read: 0,
            skimmer: Skimmer::default(),
        }
    }

    /// Opens a request under a new id. It waits while too many are in flight.
    pub fn request(&mut self, now: Instant, id: RequestId, request: Request, timeouts: Timeouts) {
        let oldest = if request.is_later_round { self.last_change } else { self.epoch };
        if request.epoch.is_some_and(|epoch| !(oldest..=self.epoch).contains(&epoch)) {
            return self.events.push_back(Event::Done(id, Err(Fault::Stale)));
        }
        let (cancellable, checked) = (request.is_cancellable(), request.is_checked());
        let line = request.encode(id);
        if line.len() > self.limits.message_bytes {
            return self.events.push_back(Event::Done(id, Err(self.size_fault())));
        }
        let silence = timeouts.silence.min(MAX_TIMEOUT);
        let timeouts = Timeouts { silence, ceiling: timeouts.ceiling.clamp(silence, MAX_TIMEOUT) };
        self.requests_made += 1;
        self.waiting.insert(self.requests_made, (id, line));
        let stage = Stage::Waiting(self.requests_made);
        self.open.insert(
            id,
            Open { timeouts, cancellable, checked, stage, one_way_before: 0, fault: None },
        );
        self.admit(now);
    }

    /// Tells the server that the result of `initialize` was accepted.
    pub fn initialized(&mut self) {
        self.outbox.push_one_way(outgoing::INITIALIZED.to_owned());
    }

    /// From now on, the server's requests and notifications are events. Until then they are refused
    /// and dropped.
    pub fn relay(&mut self) {
        self.relays = true;
    }

    /// Answers the server's request.
    pub fn answer(&mut self, id: &RawValue, outcome: Result<&RawValue, &RpcError>) {
        self.outbox.push_one_way(outgoing::answer(id, outcome));
    }

    /// Tells the server something, unless its revision has done away with that.
    pub fn notify(&mut self, method: &str, params: Option<&RawValue>) {
        if !(self.stateless && stateless::REMOVED.contains(&method)) {
            self.outbox.push_one_way(outgoing::notification(method, params));
        }
    }

    /// Gives up a request, and tells the server if it has been sent.
    pub fn cancel(&mut self, now: Instant, id: RequestId) {
        self.unsubscribe(id);
        self.abandon(id, "the caller gave up");
        self.admit(now);
    }

    /// Gives up a request without telling the server, and says whether it was still open.
    pub fn forget(&mut self, now: Instant, id: RequestId) -> bool {
        let was_open = self.close(id).is_some() || self.subscriptions.remove(&id).is_some();
        self.admit(now);
        was_open
    }

    /// Takes one line from the server: a message, or a batch of them.
    pub fn receive(&mut self, now: Instant, line: impl Into<Vec<u8>>) -> Result<(), NotAMessage> {
        // Bytes that are not UTF-8 become U+FFFD, as in the TypeScript SDK. The log gets the line
        // as it came, since a secret in it is looked for byte by byte.
        let (line, original) = match String::from_utf8(line.into()) {
            Ok(line) => (line, None),
            Err(it) => (String::from_utf8_lossy(it.as_bytes()).into_owned(), Some(it.into_bytes())),
        };
        let Err(line) = self.receive_text(now, line) else { return Ok(()) };
        if json::with_finite_numbers(&line).is_some_and(|it| self.receive_text(now, it).is_ok()) {
            return Ok(());
        }
        self.receive_unreadable(now, &line);
        Err(NotAMessage(original.unwrap_or_else(|| line.into_bytes())))
    }

    /// Gives back a line that is not a message.
    fn receive_text(&mut self, now: Instant, line: String) -> Result<(), String> {
        if line.len() >= LONG_LINE_BYTES
            && let Some(abridged) = Abridged::of(&line, line.len() / 8)
            && let Some(Message::Reply { id, outcome: Ok(result) }) = Message::parse(abridged.get())
        {
            self.replied(
                RequestId::parse(id),
                Ok(JsonText::from_abridged(line, &abridged, result.get())),
            );
            self.admit(now);
            return Ok(());
        }
        let text = line.trim_start_matches('\u{feff}').trim_ascii_start();
        let outcome = match Message::parse(text) {
            Some(Message::Reply { id, outcome }) => {
                let (id, span) =
                    (RequestId::parse(id), outcome.map(|it| Span::of(it.get(), &line)));
                self.replied(id, span.map(|span| JsonText::within(line, span)));
                Ok(())
            }
            Some(message) => {
                let answer = self.handle(now, message);
                if let Some(answer) = answer {
                    self.outbox.push_one_way(answer);
                }
                Ok(())
            }
            None if text.starts_with('[') && self.receive_batch(now, text) => Ok(()),
            None => Err(line),
        };
        self.admit(now);
        outcome
    }

    /// A line has passed the size limit. It may be the reply to any sent request, so all fail.
    pub fn receive_too_long(&mut self, now: Instant) {
        let in_flight = self.deadlines.iter().map(|&(_, id)| id);
        for id in in_flight.filter(|id| self.was_sent(id)).collect::<Vec<_>>() {
            self.abandon(id, "a message was too large");
            self.events.push_back(Event::Done(id, Err(self.size_fault())));
        }
        self.admit(now);
    }

    /// Fails and cancels the requests whose time is up.
    pub fn expire(&mut self, now: Instant) {
        while let Some(&(deadline, id)) = self.deadlines.first().filter(|(at, _)| *at <= now) {
            let Some(Open { timeouts, stage, fault, .. }) = self.abandon(id, "timed out") else {
                break;
            };
            let at_ceiling = timeouts.ceiling > timeouts.silence
                && matches!(stage, Stage::InFlight { since, .. } if since + timeouts.ceiling == deadline);
            let fault = match fault {
                Some(fault) => *fault,
                None if at_ceiling => Fault::Ceiling(timeouts.ceiling),
                None => Fault::Timeout(timeouts.silence),
            };
            self.events.push_back(Event::Done(id, Err(fault)));
        }
        self.admit(now);
    }

    /// When [`expire`](Self::expire) next has work.
    pub fn next_deadline(&self) -> Option<Instant> {
        self.deadlines.first().map(|&(deadline, _)| deadline)
    }

    /// The next message to send. It holds no line break.
    pub fn poll_transmit(&mut self) -> Option<String> {
        let (line, id) = self.outbox.pop()?;
        let open = id.and_then(|id| self.open.get_mut(&id));
        if let Some(Open { stage: Stage::InFlight { unsent, .. }, one_way_before, .. }) = open {
            (*unsent, *one_way_before) = (None, self.one_way_sent);
        }
        self.one_way_sent += u64::from(id.is_none());
        Some(line)
    }

    /// The next event, in the order of their causes.
    pub fn poll_event(&mut self) -> Option<Event> {
        self.events.pop_front()
    }

    /// Says whether all of it were messages.
    fn receive_batch(&mut self, now: Instant, line: &str) -> bool {
        let Ok(batch) = serde_json::from_str(line) else { return false };
        let (mut is_whole, mut answers) = (true, String::new());
        json::each(batch, |element| match Message::parse(element.get()) {
            Some(message) => {
                let answer = self.handle(now, message);
                if let Some(answer) = answer.filter(|_| self.outbox.has_room_for(answers.len())) {
                    answers.extend([if answers.is_empty() { "[" } else { "," }, &answer]);
                }
            }
            None => is_whole = false,
        });
        if !answers.is_empty() {
            self.outbox.push_one_way(answers + "]");
        }
        is_whole
    }

    /// Acts on a message, and gives the answer if it needs one.
    fn handle(&mut self, now: Instant, message: Message<'_>) -> Option<String> {
        match message {
            Message::Request { .. } if self.stateless => {}
            Message::Request { id, method, .. } if method == "ping" => {
                return Some(outgoing::answer(id, Ok(&Object::default().to_raw())));
            }
            Message::Request { id, .. } if !self.relays => {
                return Some(outgoing::answer(id, Err(&RpcError::method_not_found())));
            }
            Message::Request { id, method, params } => {
                self.events.push_back(Event::Request {
                    id: id.to_owned(),
                    method: method.into_owned(),
                    params: params.map(RawValue::to_owned),
                });
            }
            Message::Notification { method, params } if method == "notifications/progress" => {
                let (id, progress) = Progress::parse(params)?;
                self.extend(now, id)?;
                self.events.push_back(Event::Progress(id, progress));
            }
            Message::Notification { method, params } => {
                if method == "notifications/tools/list_changed" {
                    self.tools_changed();
                }
                if self.stateless {
                    self.handle_stateless(&method, params)?;
                } else if self.relays {
                    let params = params.map(RawValue::to_owned);
                    self.events.push_back(Event::Notification(method.into_owned(), params));
                }
            }
            Message::Reply { id, outcome } => {
                self.replied(RequestId::parse(id), outcome.map(|result| result.to_owned().into()));
            }
        }
        None
    }

    /// A reply counts only for a request that has been sent, or a subscription.
    fn replied(&mut self, id: Option<RequestId>, outcome: Result<JsonText, Fault>) {
        let Some(id) = id else {
            // A structured log line may have an `id` too, but no result.
            if !matches!(outcome, Err(Fault::Malformed(_))) {
                self.receive_wrong_id();
            }
            return;
        };
        if self.was_sent(&id) || self.subscriptions.remove(&id).is_some() {
            if let Some(open) = self.close(id) {
                self.one_way_read = self.one_way_read.max(open.one_way_before);
            }
            self.events.push_back(Event::Done(id, outcome));
        }
    }

    /// Begins an epoch, and withdraws what was checked against the old tools and has not gone out.
    pub fn tools_changed(&mut self) {
        self.outdate();
        self.last_change = self.epoch;
        let stale = self.open.iter().filter(|(id, open)| open.checked && !self.was_sent(id));
        for id in stale.map(|(id, _)| *id).collect::<Vec<_>>() {
            self.close(id);
            self.events.push_back(Event::Done(id, Err(Fault::Stale)));
        }
    }

    /// Restarts a sent request's timeout, up to its ceiling.
    fn extend(&mut self, now: Instant, id: RequestId) -> Option<()> {
        let Open { timeouts, stage, fault, .. } = self.open.get_mut(&id)?;
        let Stage::InFlight { since, deadline, unsent: None } = stage else { return None };
        self.deadlines.remove(&(*deadline, id));
        *fault = None;
        *deadline = (now + timeouts.silence).min(*since + timeouts.ceiling);
        self.deadlines.insert((*deadline, id));
        Some(())
    }

    /// Gives free places in flight to waiting requests. Their clocks start here and not when they
    /// are written, so that a server which reads nothing cannot stop them.
    fn admit(&mut self, now: Instant) {
        while self.deadlines.len() < self.limits.in_flight.max(1) {
            let Some((_, (id, line))) = self.waiting.pop_first() else { return };
            let Some(open) = self.open.get_mut(&id) else { continue };
            let deadline = now + open.timeouts.silence;
            let unsent = Some(self.outbox.push_request(id, line));
            open.stage = Stage::InFlight { since: now, deadline, unsent };
            self.deadlines.insert((deadline, id));
        }
    }

    fn abandon(&mut self, id: RequestId, reason: &str) -> Option<Open> {
        let sent = self.was_sent(&id);
        let open = self.close(id)?;
        if sent && open.cancellable {
            self.outbox.push_one_way(outgoing::cancelled(id, reason));
        }
        Some(open)
    }

    fn close(&mut self, id: RequestId) -> Option<Open> {
        let open = self.open.remove(&id)?;
        match open.stage {
            Stage::Waiting(number) => drop(self.waiting.remove(&number)),
            Stage::InFlight { deadline, unsent, .. } => {
                self.deadlines.remove(&(deadline, id));
                if let Some(position) = unsent {
                    self.outbox.withdraw(position);
                }
            }
        }
        Some(open)
    }

    fn was_sent(&self, id: &RequestId) -> bool {
        matches!(self.open.get(id), Some(Open { stage: Stage::InFlight { unsent: None, .. }, .. }))
    }

    fn size_fault(&self) -> Fault {
        Limit::MessageBytes(self.limits.message_bytes).into()
    }
}
