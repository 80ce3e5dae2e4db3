//! A session, beside a ledger of what was asked, sent and answered.

use std::time::{Duration, Instant};

use mecha_config::Limits;
use mecha_proto::{Event, Fault, JsonText, Object, Request, RequestId, Session, Timeouts};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use crate::results;

const IN_FLIGHT: usize = 2;
const MESSAGE_BYTES: usize = 512;
const TIMEOUTS: Timeouts =
    Timeouts { silence: Duration::from_secs(5), ceiling: Duration::from_secs(12) };

#[derive(Clone, Copy, Debug, PartialEq)]
enum State {
    Unsent,
    Sent,
    Ended,
}

struct Entry {
    id: RequestId,
    state: State,
    is_subscription: bool,
    is_checked: bool,
}

pub struct Conversation {
    session: Session,
    now: Instant,
    ledger: Vec<Entry>,
    epoch: u64,
}

impl Conversation {
    pub fn new() -> Self {
        let limits =
            Limits { in_flight: IN_FLIGHT, message_bytes: MESSAGE_BYTES, ..Limits::default() };
        Self { session: Session::new(&limits), now: Instant::now(), ledger: Vec::new(), epoch: 0 }
    }

    pub fn act(&mut self, step: u8, rest: &[u8]) {
        let number = rest.first().map_or(0, |digit| digit % 16);
        match step {
            b'r' | b'k' | b'l' if self.ledger.len() < 10 => self.open(step, rest),
            b'w' => self.write(),
            b'c' => {
                let Some(entry) = self.ledger.get_mut(usize::from(number)) else { return };
                entry.state = State::Ended;
                self.session.cancel(self.now, entry.id);
            }
            b't' => self.pass(Duration::from_secs(number.into())),
            b'o' => self.session.receive_too_long(self.now),
            b'd' => self.session.discovered(),
            b'y' => self.session.relay(),
            _ => {}
        }
        self.settle();
    }

    pub fn hear(&mut self, line: &[u8]) {
        let line = with_ids(line);
        let is_sent = |entry: &&Entry| entry.state == State::Sent;
        let sent: Vec<_> = self.ledger.iter().filter(is_sent).map(|entry| entry.id).collect();
        let _skipped = self.session.receive(self.now, &line[..]);
        let outcomes = self.settle();

        let Ok(value) = serde_json::from_slice::<Value>(&line) else { return };
        let messages = value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice);
        let reply = |id: RequestId| {
            let id_of = |it: &Value| RequestId::parse(&to_raw_value(&it["id"]).unwrap());
            let is_reply = |it: &&Value| id_of(it) == Some(id) && it["method"].is_null();
            messages.iter().find(is_reply)
        };
        for (id, result) in outcomes.iter().filter_map(|(id, it)| Some((id, it.as_ref().ok()?))) {
            let reply = reply(*id).expect("a result came without a reply");
            assert_eq!(serde_json::from_str::<Value>(result.get()).unwrap(), reply["result"]);
            assert!(reply["result"].is_object() && reply["error"].is_null());
        }
        for id in sent.into_iter().filter(|id| reply(*id).is_some()) {
            assert!(outcomes.iter().any(|(ended, _)| *ended == id), "a reply was lost");
        }
    }

    /// With enough time, every request has had its outcome.
    pub fn end(mut self) {
        for _ in 0..self.ledger.len() {
            self.pass(TIMEOUTS.ceiling);
            self.settle();
        }
        self.write();
        assert!(self.ledger.iter().all(|it| it.state == State::Ended || it.is_subscription));
        assert_eq!(self.session.next_deadline(), None);
    }

    fn open(&mut self, step: u8, params: &[u8]) {
        let id = RequestId::parse(&to_raw_value(&id_text(self.ledger.len())).unwrap()).unwrap();
        let raw = serde_json::from_slice::<&RawValue>(params).ok();
        let params = raw.and_then(Object::parse).unwrap_or_default();
        let (is_subscription, is_checked) = (step == b'l', step == b'k');
        self.ledger.push(Entry { id, state: State::Unsent, is_subscription, is_checked });
        if is_subscription {
            return self.session.listen(id, Request::listen(&params));
        }
        let request = Request::other("tools/call", params);
        let request = request.only_in_epoch(is_checked.then_some(self.epoch));
        self.session.request(self.now, id, request, TIMEOUTS);
    }

    fn pass(&mut self, time: Duration) {
        self.now += time;
        self.session.expire(self.now);
        assert!(self.session.next_deadline().is_none_or(|deadline| deadline > self.now));
    }

    fn write(&mut self) {
        while let Some(line) = self.session.poll_transmit() {
            assert!(!line.contains(['\n', '\r']), "{line:?}");
            let message = Object::parse(serde_json::from_str(&line).unwrap()).unwrap_or_default();
            if let (Some(id), Some(_)) = (message.get("id"), message.get("method")) {
                let entry = self.entry(RequestId::parse(id).unwrap());
                // Only a server that knew its id beforehand can end a subscription this early.
                if entry.is_subscription && entry.state == State::Ended {
                    continue;
                }
                assert_eq!(entry.state, State::Unsent, "sent twice, or after its end");
                entry.state = State::Sent;
                assert!(line.len() <= MESSAGE_BYTES);
            }
        }
        let flying = self.ledger.iter().filter(|it| it.state == State::Sent && !it.is_subscription);
        assert!(flying.count() <= IN_FLIGHT);
    }

    /// Enters the events in the ledger, and returns the outcomes among them.
    fn settle(&mut self) -> Vec<(RequestId, Result<JsonText, Fault>)> {
        let (mut outcomes, epoch) = (Vec::new(), self.epoch);
        while let Some(event) = self.session.poll_event() {
            match event {
                Event::Done(id, outcome) => {
                    let entry = self.entry(id);
                    assert_ne!(entry.state, State::Ended, "a second outcome");
                    let is_answered = matches!(outcome, Ok(_) | Err(Fault::Rejected { .. }));
                    assert!(!is_answered || entry.state == State::Sent || entry.is_subscription);
                    entry.state = State::Ended;
                    outcome.iter().for_each(results::check);
                    outcomes.push((id, outcome));
                }
                Event::Progress(id, _) | Event::Subscribed(id, ..) => {
                    assert_eq!(self.entry(id).state, State::Sent)
                }
                Event::Acknowledged(id, _) => assert!(self.entry(id).is_subscription),
                Event::ToolsChanged => self.epoch += 1,
                Event::Request { id, params, .. } => {
                    self.session.answer(&id, Ok(params.as_deref().unwrap_or(RawValue::NULL)));
                }
                Event::Notification(method, params) => {
                    self.session.notify(&method, params.as_deref());
                }
            }
        }
        let is_stale = |entry: &Entry| entry.is_checked && entry.state == State::Unsent;
        assert!(self.epoch == epoch || !self.ledger.iter().any(is_stale), "a stale call waits");
        outcomes
    }

    fn entry(&mut self, id: RequestId) -> &mut Entry {
        self.ledger.iter_mut().find(|entry| entry.id == id).expect("an id that was never used")
    }
}

fn id_text(number: usize) -> String {
    format!("123456789{number}")
}

fn with_ids(mut line: &[u8]) -> Vec<u8> {
    let mut filled = Vec::new();
    let is_mark = |pair: &[u8]| pair[0] == b'#' && pair[1].is_ascii_digit();
    while let Some(at) = line.windows(2).position(is_mark) {
        filled.extend([&line[..at], id_text((line[at + 1] - b'0').into()).as_bytes()].concat());
        line = &line[at + 2..];
    }
    [&filled, line].concat()
}
