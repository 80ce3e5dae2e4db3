//! Starts a server, and cleans up after its run.

use std::pin::pin;
use std::sync::Arc;

use mecha_config::{Definition, Protocol};
use mecha_mcp::{Epoch, Host, McpError, ToolDefinition};
use mecha_pins::Context;
use tokio::sync::{SemaphorePermit, oneshot, watch};

use super::{End, Supervisor};
use crate::mcp::McpClient;
use crate::registry::gated_host::GatedHost;
use crate::registry::handle::{Command, State, Status};
use crate::registry::starter::AliveGuard;
use crate::registry::{Shared, drift};
use crate::target::ResolvedTarget;

/// The epoch from before a server was asked, its tools, and its context if that is pinned.
pub(super) type Listed = (Epoch, Vec<ToolDefinition>, Context);

pub(super) async fn list(client: &McpClient, definition: &Definition) -> Result<Listed, McpError> {
    let epoch = client.inner().epoch();
    let tools = client.inner().definitions().await?;
    let context = match definition.pin.as_ref().is_some_and(|pin| pin.context.is_some()) {
        true => Box::pin(Context::read(client.inner())).await,
        false => Context::default(),
    };
    Ok((epoch, tools, context))
}

impl Supervisor {
    /// Starts the server, serves until it ends, and returns once nothing of it is left.
    pub(super) async fn run_once(&mut self, definition: Arc<Definition>) {
        self.status.send_modify(|status| status.info = None);
        self.enter(State::Starting);
        let shared = self.shared.clone();
        // Before the plan, which must not go stale in a queue, and before the `startup_timeout` runs.
        let permit = match self.queue(&shared, &definition).await {
            Ok(permit) => permit,
            Err(end) => return self.record_end(&definition, end),
        };
        let (alive, gone) = oneshot::channel();
        let mut client = None;
        self.gate = shared
            .config
            .host
            .clone()
            .map(|it| GatedHost::new(it, self.needs_initialize, shared.starter.roots()));
        let gate = self.gate.as_ref().map(Arc::downgrade).unwrap_or_default();
        self.status.send_modify(|status| status.gate = gate);
        let (host, status) = (self.gate.clone().map(|gate| gate as _), self.status.clone());
        let may_fall_back = definition.server.protocol == Protocol::Auto
            && definition.server.remote.is_none()
            && self.gate.as_ref().is_some_and(|gate| gate.prefers_stateless());
        // Boxed, so that a running server does not keep the memory that its start took.
        let start = Box::pin(start(&shared, definition.clone(), host, alive, status, &mut client));
        let started = self.await_start(start).await;
        drop(permit);
        let end = match (started, &client) {
            (Ok((target, listed)), Some(client)) => {
                self.serve(&definition, &target, client, listed).await
            }
            (Ok(_), None) => End::Closed,
            // Older servers hang or exit at a first method that they do not know.
            (Err(End::Failed(error)), None) if may_fall_back && error.sandbox_error().is_none() => {
                self.needs_initialize = true;
                self.defer_waiters();
                End::Closed
            }
            (Err(end), _) => {
                if matches!(end, End::Failed(_)) {
                    self.withdraw(&definition);
                }
                end
            }
        };
        self.record_end(&definition, end);
        if let Some(client) = client {
            client.close().await;
        }
        let _dropped = gone.await;
    }

    /// Waits for a permit to start a local server. Nothing is launched yet, so a new config ends the
    /// wait, and the callers go behind it: what it revokes must not be granted once more. A stop
    /// ends it too, and fails them.
    async fn queue<'a>(
        &mut self,
        shared: &'a Shared,
        definition: &Definition,
    ) -> Result<Option<SemaphorePermit<'a>>, End> {
        let mut permit = pin!(async {
            match definition.server.remote {
                None => shared.starts.acquire().await.ok(),
                Some(_) => None,
            }
        });
        loop {
            let deferred = &mut self.inbox.deferred;
            let ends_it = |it: &Command| matches!(it, Command::Configure(..) | Command::Stop(_));
            if let Some(at) = deferred.iter().position(ends_it) {
                if matches!(deferred[at], Command::Configure(..)) {
                    let later = deferred.split_off(at + 1);
                    deferred.extend(self.waiters.drain(..).map(Command::Need).chain(later));
                }
                return Err(End::Closed);
            }
            tokio::select! {
                biased;
                command = self.inbox.receive() => self.take_while_starting(command)?,
                permit = &mut permit => return Ok(permit),
            }
        }
    }

    /// Takes commands while `start` runs. Callers who arrive meanwhile share it.
    async fn await_start<T>(
        &mut self,
        mut start: impl Future<Output = Result<T, End>> + Unpin,
    ) -> Result<T, End> {
        loop {
            tokio::select! {
                biased;
                command = self.inbox.receive() => self.take_while_starting(command)?,
                started = &mut start => return started,
            }
        }
    }

    fn take_while_starting(&mut self, command: Option<Command>) -> Result<(), End> {
        match command.ok_or(End::Closed)? {
            Command::Need(need) if self.inbox.deferred.is_empty() => self.waiters.push(need),
            Command::Notify(..) => {}
            Command::Hurry if self.inbox.deferred.is_empty() => {}
            stop @ Command::Stop(_) => {
                self.inbox.deferred.push_back(stop);
                return Err(End::Closed);
            }
            // A new config waits for a launch, and what follows it waits for the new config.
            command => self.inbox.deferred.push_back(command),
        }
        Ok(())
    }
}

/// The client goes into `connected` as soon as there is one, to be closed whatever happens next.
async fn start(
    shared: &Shared,
    definition: Arc<Definition>,
    host: Option<Arc<dyn Host>>,
    alive: AliveGuard,
    status: watch::Sender<Status>,
    connected: &mut Option<McpClient>,
) -> Result<(ResolvedTarget, Listed), End> {
    let (target, start) =
        shared.starter.prepare(definition.clone(), host, alive).await.map_err(End::Failed)?;
    // Wider grants or another package than was pinned must not even be launched.
    let found = mecha_pins::launch_drift(&definition, target.plan());
    if drift::blocks(&definition, &found) {
        return Err(End::Drifted(found));
    }
    let client = connected.insert(start.await.map_err(End::Failed)?);
    let mut info = client.server_info().clone();
    if definition.pin.is_some() || definition.expected_tools.is_some() {
        info.remove_instructions();
    }
    status.send_modify(|status| status.info = Some(Arc::new(info)));
    match list(client, &definition).await {
        Ok(listed) => Ok((target, listed)),
        Err(error) => Err(End::Failed(client.explain_start(error).await)),
    }
}
