//! The task that owns one server: it joins the session to the transport, the clock and the callers.

use std::collections::HashMap;
use std::pin::Pin;
use std::time::Duration;

use mecha_config::Limits;
use mecha_proto::{Event, Frame, NotAMessage, RequestId, Session};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, Sleep, sleep_until, timeout};

use super::listener::{Listener, Topic};
use super::{CLOSED, Caller, Command, Outcome, Relay};
use crate::error::{Asked, Failure, Narrator};
use crate::transport::{Arrival, Transport};

/// How long the last cancellations may take to be written at a close.
const FLUSH: Duration = Duration::from_millis(100);

/// After this many, skipped lines are logged at debug level only.
const LOUD_SKIPS: usize = 10;

pub(super) struct Owner<T> {
    pub(super) transport: T,
    pub(super) session: Session,
    pub(super) listener: Listener,
    inbox: mpsc::UnboundedReceiver<Command>,
    pub(super) callers: HashMap<RequestId, Caller>,
    tools_changed: watch::Sender<u64>,
    pub(super) relay: Relay,
    /// The request whose failure a failed start reports.
    pub(super) opening: Asked<'static>,
    skips: SkipLog,
    /// Rings no later than the next deadline. It is left alone where it rings too early, since
    /// setting a timer for each call would wake the event loop each time.
    alarm: Pin<Box<Sleep>>,
}

impl<T: Transport> Owner<T> {
    pub(super) fn new(
        transport: T,
        narrator: Narrator,
        relay: Relay,
        limits: &Limits,
        inbox: mpsc::UnboundedReceiver<Command>,
        tools_changed: watch::Sender<u64>,
    ) -> Self {
        let (session, skips) = (Session::new(limits), SkipLog { narrator, count: 0 });
        let (listener, callers) = Default::default();
        let alarm = Box::pin(sleep_until(Instant::now()));
        Self {
            transport,
            session,
            listener,
            inbox,
            callers,
            tools_changed,
            relay,
            opening: Asked::Initialize,
            skips,
            alarm,
        }
    }

    /// Ends a server whose start has failed, and gives its last words.
    pub(super) async fn abort(self) -> String {
        self.transport.abort().await
    }

    /// Serves callers until the server ends, one of them closes it, or the last is gone.
    pub(super) async fn run(mut self, ended: watch::Sender<Option<Failure>>) {
        let failure = loop {
            if let Err(failure) = self.step().await {
                break failure;
            }
        };
        // Callers find the reason here when their channels are dropped, so it is set first.
        ended.send_replace(Some(failure));
        self.inbox.close();
        while self.inbox.recv().await.is_some() {}
        self.callers.drain().for_each(|(id, _)| self.session.cancel(now(), id));
        self.listener.close(&mut self.session);
        let _wedged = timeout(FLUSH, self.flush()).await;
        self.transport.close().await;
    }

    /// Waits for one thing to happen, and acts on it. Safe to cancel.
    pub(super) async fn step(&mut self) -> Result<(), Failure> {
        self.offer();
        let deadline =
            self.session.next_deadline().into_iter().chain(self.listener.next_deadline()).min();
        if let Some(deadline) = deadline.map(Instant::from_std)
            && (self.alarm.is_elapsed() || deadline < self.alarm.deadline())
        {
            self.alarm.as_mut().reset(deadline);
        }
        let mut lost = Vec::new();
        let deliver = |arrival: Arrival<'_>| match arrival {
            Arrival::Frame(Frame::Line(line)) => {
                if let Err(NotAMessage(line)) = self.session.receive(now(), line) {
                    self.skips.line(&line);
                }
            }
            Arrival::Frame(Frame::TooLong) => {
                self.skips.too_long();
                self.session.receive_too_long(now());
            }
            Arrival::Lost(id, failure) => {
                if self.session.forget(now(), id) {
                    lost.push((id, failure));
                }
            }
        };
        let outcome = tokio::select! {
            outcome = self.transport.drive(deliver) => outcome,
            command = self.inbox.recv() => self.obey(command.unwrap_or(Command::Close)),
            (id, answer) = self.relay.answer() => {
                self.session.answer(&id, answer.as_deref());
                Ok(())
            }
            () = &mut self.alarm, if deadline.is_some() => {
                self.session.expire(now());
                self.listener.reopen(&mut self.session);
                Ok(())
            }
        };
        // A caller that is told of a loss must find the epoch as the same arrivals left it.
        self.dispatch();
        lost.into_iter().for_each(|(id, failure)| self.finish(id, Err(failure)));
        self.dispatch();
        outcome
    }

    fn obey(&mut self, command: Command) -> Result<(), Failure> {
        match command {
            Command::Request(id, request, timeouts, caller) => {
                if request.relies_on_a_listing() {
                    self.listener.check_listing(&mut self.session);
                }
                self.callers.insert(id, caller);
                self.session.request(now(), id, request, timeouts);
            }
            Command::Cancel(id) => {
                self.callers.remove(&id);
                self.session.cancel(now(), id);
            }
            Command::Notify(method, params) => self.session.notify(&method, params.as_deref()),
            Command::Subscribe(uri, waiter) => {
                self.listener.subscribe(&mut self.session, uri, waiter)
            }
            Command::Unsubscribe(uri) => {
                self.listener.unsubscribe(&mut self.session, &Topic::Resource(uri))
            }
            Command::Listed(ttl) => self.listener.listed(ttl),
            Command::Close => return Err(CLOSED),
        }
        Ok(())
    }

    /// Hands the transport the next message, if it has room.
    fn offer(&mut self) {
        if self.transport.is_ready()
            && let Some(message) = self.session.poll_transmit()
        {
            self.transport.send(message);
        }
    }

    pub(super) fn dispatch(&mut self) {
        while let Some(event) = self.session.poll_event() {
            match event {
                Event::Done(id, outcome) => self.finish(id, outcome.map_err(Failure::Fault)),
                Event::Acknowledged(id, granted) => {
                    self.listener.acknowledged(&mut self.session, &mut self.relay, id, &granted);
                }
                Event::Progress(id, report) => {
                    if let Some(Caller { progress: Some(reports), .. }) = self.callers.get(&id) {
                        let _behind = reports.try_send(report);
                    }
                }
                Event::ToolsChanged => self.tools_changed.send_modify(|epoch| *epoch += 1),
                Event::Request { id, method, params } => {
                    if let Some((id, refusal)) = self.relay.request(id, method, params) {
                        self.session.answer(&id, refusal.as_deref());
                    }
                }
                Event::Notification(method, params) => {
                    self.relay.notification(&method, params.as_deref())
                }
            }
        }
    }

    fn finish(&mut self, id: RequestId, outcome: Outcome) {
        match self.callers.remove(&id) {
            Some(caller) => drop(caller.outcome.send(outcome)),
            None => self.listener.ended(&mut self.session, id, outcome),
        }
    }

    async fn flush(&mut self) {
        self.offer();
        while !self.transport.is_ready() && self.transport.drive(|_| ()).await.is_ok() {
            self.offer();
        }
    }
}

/// The runtime's clock, which a test can pause.
pub(super) fn now() -> std::time::Instant {
    Instant::now().into_std()
}

/// Logs the lines that are not messages, without letting a server flood the log.
struct SkipLog {
    narrator: Narrator,
    count: usize,
}

impl SkipLog {
    fn line(&mut self, line: &[u8]) {
        match line.trim_ascii() {
            [] => tracing::debug!("{}: skipped a blank line", self.narrator),
            _ => self.log(|narrator| format!("that is not JSON-RPC: {}", narrator.quote(line))),
        }
    }

    fn too_long(&mut self) {
        self.log(|_| "that is over the size limit (message_bytes)".into());
    }

    fn log(&mut self, what: impl Fn(&Narrator) -> String) {
        self.count += 1;
        let narrator = &self.narrator;
        if self.count <= LOUD_SKIPS {
            tracing::warn!("{narrator}: skipped a line {}", what(narrator));
        } else {
            tracing::debug!("{narrator}: skipped a line {}", what(narrator));
        }
    }
}
