//! The task that owns one server: it joins the session to the transport, the clock and the callers.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use mecha_config::Limits;
use mecha_proto::{Event, Frame, NotAMessage, RequestId, Session};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, Sleep, sleep_until, timeout};

use super::subscriptions::{Subscriptions, Topic};
use super::{CLOSED, Caller, Command, Outcome, Relay};
use crate::error::{ErrorFormatter, Failure, Operation};
use crate::transport::{Incoming, Transport};

/// How long the last cancellations may take to be written at a close.
const FLUSH_TIMEOUT: Duration = Duration::from_millis(100);

/// A timer that is later than this shows that this process was not running.
const TIMER_SLACK: Duration = Duration::from_millis(2);

/// The longest that expiry is put off after that.
const MAX_CATCH_UP: Duration = Duration::from_secs(1);

/// After this many, skipped lines are logged at debug level only.
const MAX_SKIP_WARNINGS: usize = 10;

pub(super) struct Driver<T> {
    pub(super) transport: T,
    pub(super) session: Session,
    pub(super) subscriptions: Subscriptions,
    inbox: mpsc::UnboundedReceiver<Command>,
    pub(super) callers: BTreeMap<RequestId, Caller>,
    tools_changed: watch::Sender<u64>,
    pub(super) relay: Relay,
    /// The request whose failure a failed start reports.
    pub(super) start_operation: Operation<'static>,
    skips: SkipLog,
    /// Fires no later than the next deadline. It is not reset if it would fire too early, since
    /// setting a timer for each call would wake the event loop each time.
    timer: Pin<Box<Sleep>>,
    /// Nothing expires before this.
    caught_up: Instant,
}

impl<T: Transport> Driver<T> {
    pub(super) fn new(
        transport: T,
        formatter: ErrorFormatter,
        relay: Relay,
        limits: &Limits,
        inbox: mpsc::UnboundedReceiver<Command>,
        tools_changed: watch::Sender<u64>,
    ) -> Self {
        let (session, skips) = (Session::new(limits), SkipLog { formatter, count: 0 });
        let (subscriptions, callers) = Default::default();
        let timer = Box::pin(sleep_until(Instant::now()));
        Self {
            transport,
            session,
            subscriptions,
            inbox,
            callers,
            tools_changed,
            relay,
            start_operation: Operation::Initialize,
            skips,
            timer,
            caught_up: Instant::now(),
        }
    }

    /// Serves callers until the server ends, one of them closes it, or the last is gone.
    pub(super) async fn run(mut self, ended: watch::Sender<Option<Failure>>) {
        let failure = loop {
            let waiting = self.callers.len();
            if let Err(failure) = self.step().await {
                break failure;
            }
            if self.callers.len() < waiting {
                let_others_run().await;
            }
        };
        // Callers find the reason here when their channels are dropped, so it is set first.
        ended.send_replace(Some(failure));
        self.inbox.close();
        while self.inbox.recv().await.is_some() {}
        std::mem::take(&mut self.callers).into_keys().for_each(|id| self.session.cancel(now(), id));
        self.subscriptions.close(&mut self.session);
        let _timed_out = timeout(FLUSH_TIMEOUT, self.flush()).await;
        self.transport.close().await;
    }

    /// Waits for one thing to happen, and acts on it. Safe to cancel.
    pub(super) async fn step(&mut self) -> Result<(), Failure> {
        self.transmit();
        let deadline = self
            .session
            .next_deadline()
            .into_iter()
            .chain(self.subscriptions.next_deadline())
            .min()
            .map(Instant::from_std);
        if let Some(deadline) = deadline.map(|deadline| deadline.max(self.caught_up))
            && (self.timer.is_elapsed() || deadline < self.timer.deadline())
        {
            self.timer.as_mut().reset(deadline);
        }
        let mut lost = Vec::new();
        let deliver = |incoming: Incoming<'_>| match incoming {
            Incoming::Frame(Frame::Line(line)) => {
                if let Err(NotAMessage(line)) = self.session.receive(now(), line) {
                    self.skips.line(&line);
                }
            }
            Incoming::Frame(Frame::TooLong) => {
                self.skips.too_long();
                self.session.receive_too_long(now());
            }
            Incoming::Frame(Frame::Dropped(_)) => {}
            Incoming::Lost(id, failure) => {
                if self.session.forget(now(), id) {
                    lost.push((id, failure));
                }
            }
        };
        let outcome = tokio::select! {
            outcome = self.transport.drive(deliver) => outcome,
            command = self.inbox.recv() => self.handle_command(command.unwrap_or(Command::Close)),
            (id, answer) = self.relay.answer() => {
                self.session.answer(&id, answer.as_deref());
                Ok(())
            }
            () = &mut self.timer, if deadline.is_some() => {
                self.expire(deadline.unwrap_or(self.caught_up));
                Ok(())
            }
        };
        // Events go first, so that the caller of a failed request sees the new epoch.
        self.dispatch();
        lost.into_iter().for_each(|(id, failure)| self.finish(id, Err(failure)));
        self.dispatch();
        outcome
    }

    /// Acts on the timer. After a suspension, replies that came in time are still unread, so the
    /// transport first gets as long as the deadline was missed by, once.
    fn expire(&mut self, deadline: Instant) {
        let late = deadline.elapsed();
        if late > TIMER_SLACK && deadline > self.caught_up {
            self.caught_up = Instant::now() + late.min(MAX_CATCH_UP);
        } else if Instant::now() >= self.caught_up {
            self.session.expire(now());
            self.subscriptions.reopen(&mut self.session);
        }
    }

    fn handle_command(&mut self, command: Command) -> Result<(), Failure> {
        match command {
            Command::Request(id, request, timeouts, caller) => {
                if request.relies_on_a_listing() {
                    self.subscriptions.check_listing(&mut self.session);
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
                self.subscriptions.subscribe(&mut self.session, uri, waiter)
            }
            Command::Unsubscribe(uri) => {
                self.subscriptions.unsubscribe(&mut self.session, &Topic::Resource(uri))
            }
            Command::Listed(ttl) => self.subscriptions.listed(ttl),
            Command::Close => return Err(CLOSED),
        }
        Ok(())
    }

    /// Hands the transport the next messages, while it has room.
    fn transmit(&mut self) {
        while self.transport.is_ready()
            && self.session.poll_transmit().is_some_and(|message| self.transport.send(message))
        {
        }
    }

    pub(super) fn dispatch(&mut self) {
        while let Some(event) = self.session.poll_event() {
            match event {
                Event::Done(id, outcome) => self.finish(id, outcome.map_err(Failure::Fault)),
                Event::Acknowledged(id, granted) => {
                    self.subscriptions.acknowledged(
                        &mut self.session,
                        &mut self.relay,
                        id,
                        &granted,
                    );
                }
                Event::Progress(id, report) => {
                    if let Some(Caller { progress: Some(reports), .. }) = self.callers.get(&id) {
                        let _behind = reports.try_send(report);
                    }
                }
                Event::Subscribed(id, method, params) => {
                    if let Some(Caller { listener: Some(host), .. }) = self.callers.get(&id) {
                        host.notification(&self.relay.server, &method, Some(&params.to_raw()));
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
            None => self.subscriptions.ended(&mut self.session, id, outcome),
        }
    }

    async fn flush(&mut self) {
        self.transmit();
        while !self.transport.is_ready() && self.transport.drive(|_| ()).await.is_ok() {
            self.transmit();
        }
    }
}

/// Lets a caller take its reply before the driver looks for more work. Unlike tokio's `yield_now`,
/// this costs no system call.
async fn let_others_run() {
    let mut has_yielded = false;
    let yield_once = |context: &mut Context<'_>| {
        if std::mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    };
    std::future::poll_fn(yield_once).await;
}

/// The runtime's clock, which a test can pause.
pub(super) fn now() -> std::time::Instant {
    Instant::now().into_std()
}

/// Logs the lines that are not messages, without letting a server flood the log.
struct SkipLog {
    formatter: ErrorFormatter,
    count: usize,
}

impl SkipLog {
    fn line(&mut self, line: &[u8]) {
        match line.trim_ascii() {
            [] => tracing::debug!("{}: skipped a blank line", self.formatter),
            _ => self.log(|formatter| format!("that is not JSON-RPC: {}", formatter.quote(line))),
        }
    }

    fn too_long(&mut self) {
        self.log(|_| "that is over the size limit (message_bytes)".into());
    }

    fn log(&mut self, what: impl Fn(&ErrorFormatter) -> String) {
        self.count += 1;
        let formatter = &self.formatter;
        if self.count <= MAX_SKIP_WARNINGS {
            tracing::warn!("{formatter}: skipped a line {}", what(formatter));
        } else {
            tracing::debug!("{formatter}: skipped a line {}", what(formatter));
        }
    }
}
