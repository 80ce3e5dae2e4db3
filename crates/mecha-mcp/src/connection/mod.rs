//! The callers' handle on the one task that owns a server.

mod driver;
mod handshake;
mod relay;
mod subscriptions;

use std::sync::Arc;
use std::time::Duration;

use mecha_config::McpServerConfig;
use mecha_proto::{Fault, JsonText, Progress, Request, RequestId, ServerInfo, Timeouts};
use serde_json::value::RawValue;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::Instant;

use self::driver::Driver;
use self::handshake::Startup;
pub(crate) use self::relay::Relay;
use crate::error::{ErrorFormatter, Failure};
use crate::tool::ToolCtx;
use crate::transport::Transport;
use crate::{Host, McpError};

/// Progress reports beyond this many are dropped while the caller does not take them.
const MAX_PROGRESS_BACKLOG: usize = 1_024;

/// How many expired sessions one request outlives.
const MAX_RESENDS: usize = 2;

const CLOSED: Failure = Failure::Closed("its connection was closed");

type Outcome = Result<JsonText, Failure>;

enum Command {
    Request(RequestId, Request, Timeouts, Caller),
    Notify(String, Option<Box<RawValue>>),
    Cancel(RequestId),
    Subscribe(String, oneshot::Sender<Outcome>),
    Unsubscribe(String),
    /// A listing of tools has come, with this time to live.
    Listed(Duration),
    Close,
}

/// Where one request's result and progress go.
struct Caller {
    outcome: oneshot::Sender<Outcome>,
    progress: Option<mpsc::Sender<Progress>>,
    /// It hears the notifications of a `subscriptions/listen` that the caller has sent.
    listener: Option<Arc<dyn Host>>,
}

/// A started server. Dropping this ends it gracefully.
pub(crate) struct Connection {
    pub(crate) formatter: ErrorFormatter,
    commands: mpsc::UnboundedSender<Command>,
    /// Why the connection ended, once it has. The sender goes when the server is gone.
    ended: watch::Receiver<Option<Failure>>,
    /// How often the server has said that its tools changed.
    tool_changes: watch::Receiver<u64>,
}

impl Connection {
    /// Does the handshake, and only then spawns the driver: until then, dropping this future drops the
    /// transport and so the server.
    pub(crate) async fn open(
        transport: impl Transport,
        formatter: ErrorFormatter,
        relay: Relay,
        config: &McpServerConfig,
        began: Instant,
    ) -> Result<(Self, ServerInfo), McpError> {
        let (commands, inbox) = mpsc::unbounded_channel();
        let (end, ended) = watch::channel(None);
        let (changed, tool_changes) = watch::channel(0);
        let (limits, allowed) = (&config.limits, config.startup_timeout);
        let mut driver = Driver::new(transport, formatter.clone(), relay, limits, inbox, changed);
        match driver.handshake(config.protocol, Startup { began, allowed }).await {
            Ok(info) => {
                tokio::spawn(driver.run(end));
                Ok((Self { formatter, commands, ended, tool_changes }, info))
            }
            Err(failure) => {
                let stderr = driver.transport.abort().await;
                Err(formatter.error(driver.start_operation, failure).with_stderr(&stderr))
            }
        }
    }

    /// Sends a request. Dropping this future cancels it.
    ///
    /// One that is `Stale` has had no effect. If it was checked against no listing, the cause is a
    /// remote session that had expired, and it goes to the new one.
    pub(crate) async fn request(
        &self,
        request: Request,
        timeouts: Timeouts,
        ctx: &ToolCtx,
    ) -> Outcome {
        for _ in 0..if request.is_checked() { 0 } else { MAX_RESENDS } {
            match self.request_once(request.clone(), timeouts, ctx).await {
                Err(Failure::Fault(Fault::Stale)) => {}
                outcome => return outcome,
            }
        }
        self.request_once(request, timeouts, ctx).await
    }

    async fn request_once(&self, request: Request, timeouts: Timeouts, ctx: &ToolCtx) -> Outcome {
        let id = RequestId::fresh();
        let (outcome, reply) = oneshot::channel();
        let on_progress = ctx.progress.as_ref();
        let listener =
            ctx.host.as_ref().filter(|_| request.method() == "subscriptions/listen").cloned();
        let (progress, reports) = on_progress.map(|_| mpsc::channel(MAX_PROGRESS_BACKLOG)).unzip();
        self.send_command(Command::Request(
            id,
            request,
            timeouts,
            Caller { outcome, progress, listener },
        ));
        let mut guard = CancelOnDrop(self, Some(id));
        // The callback runs here, so that a slow or panicking one harms no other call.
        if let Some((mut reports, on_progress)) = reports.zip(on_progress) {
            while let Some(report) = reports.recv().await {
                on_progress(report);
            }
        }
        let outcome = reply.await;
        guard.1 = None;
        outcome.unwrap_or_else(|_| Err(self.why_ended()))
    }

    /// Subscribes to a stateless server's resource, and waits for it to agree.
    pub(crate) async fn subscribe(&self, uri: String, allowed: Duration) -> Result<(), Failure> {
        let (waiter, reply) = oneshot::channel();
        self.send_command(Command::Subscribe(uri, waiter));
        let reply = tokio::time::timeout(allowed, reply).await;
        reply.map_err(|_| Fault::Timeout(allowed))?.map_err(|_| self.why_ended())?.map(drop)
    }

    pub(crate) fn unsubscribe(&self, uri: String) {
        self.send_command(Command::Unsubscribe(uri));
    }

    pub(crate) fn listed(&self, ttl: Duration) {
        self.send_command(Command::Listed(ttl));
    }

    pub(crate) async fn close(&self) {
        self.send_command(Command::Close);
        let mut ended = self.ended.clone();
        while ended.changed().await.is_ok() {}
    }

    pub(crate) fn notify(&self, method: &str, params: Option<&RawValue>) {
        self.send_command(Command::Notify(method.to_owned(), params.map(RawValue::to_owned)));
    }

    pub(crate) async fn ended(&self) -> Failure {
        let mut ended = self.ended.clone();
        let why = ended.wait_for(Option::is_some).await.ok().and_then(|why| why.clone());
        why.unwrap_or(CLOSED)
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.ended.borrow().is_some() || self.commands.is_closed()
    }

    pub(crate) fn epoch(&self) -> u64 {
        *self.tool_changes.borrow()
    }

    pub(crate) fn tool_changes(&self) -> watch::Receiver<u64> {
        let mut changes = self.tool_changes.clone();
        changes.mark_unchanged();
        changes
    }

    fn why_ended(&self) -> Failure {
        self.ended.borrow().clone().unwrap_or(CLOSED)
    }

    fn send_command(&self, command: Command) {
        let _driver_gone = self.commands.send(command);
    }
}

struct CancelOnDrop<'a>(&'a Connection, Option<RequestId>);

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        if let Some(id) = self.1 {
            self.0.send_command(Command::Cancel(id));
        }
    }
}
