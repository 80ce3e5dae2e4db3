//! The task that owns one server's state. This file handles a server that is not running.

mod running;
mod stale;
mod starting;

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::time::Duration;

use mecha_config::{Definition, OnDrift};
use mecha_mcp::{McpError, McpErrorKind, ServerInfo, ToolDefinition};
use mecha_pins::Context;
use tokio::sync::{mpsc, watch};
use tokio::time::Instant;

use super::cache::Cache;
use super::fast_path::FastPath;
use super::gated_host::GatedHost;
use super::handle::{Answer, Command, Need, Setting, State, Status, Want};
use super::tool_set::ToolSet;
use super::{Shared, drift};
use crate::pin::Drift;
use crate::sandbox::EventKind;
use crate::target::ResolvedTarget;

/// After this many failures in a row a server is degraded.
const MAX_FAILURES: u32 = 3;
const MIN_BACKOFF: Duration = Duration::from_secs(1);
const MAX_BACKOFF: Duration = Duration::from_secs(60);

/// Why a server that is not running is not simply started.
enum StartBlock {
    Blocked(McpError),
    BackingOff(Instant, McpError),
}

/// How a start or a run ended.
enum End {
    /// It was stopped, went idle or is to be changed.
    Closed,
    Failed(McpError),
    /// The names in it are redacted.
    Drifted(Drift),
}

pub(super) struct Supervisor {
    name: String,
    setting: Setting,
    shared: Arc<Shared>,
    inbox: Inbox,
    fast_path: Arc<FastPath>,
    status: watch::Sender<Status>,
    /// Those whom the start or listing in flight will answer.
    waiters: Vec<Need>,
    /// The host of the present run.
    gate: Option<Arc<GatedHost>>,
    /// A start that began with `server/discover` has failed.
    needs_initialize: bool,
    failures: u32,
    /// How many starts in a row were stale before anyone was served.
    stale_starts: u32,
    start_block: Option<StartBlock>,
    /// Whether a caller has been told its tools, or that there are none.
    has_published: bool,
}

struct Inbox {
    commands: mpsc::UnboundedReceiver<Command>,
    /// Commands that had to wait for the server to close, and all that came after them.
    deferred: VecDeque<Command>,
    shut_down: watch::Receiver<bool>,
}

impl Inbox {
    /// The next new command, or `None` once the registry is shut down or gone.
    async fn receive(&mut self) -> Option<Command> {
        tokio::select! {
            biased;
            _ = self.shut_down.wait_for(|shut_down| *shut_down) => None,
            command = self.commands.recv() => command,
        }
    }

    async fn next(&mut self) -> Option<Command> {
        let shut_down = *self.shut_down.borrow();
        match self.deferred.pop_front().filter(|_| !shut_down) {
            None => self.receive().await,
            deferred => deferred,
        }
    }
}

impl Supervisor {
    pub(super) fn new(
        name: &str,
        setting: Setting,
        shared: Arc<Shared>,
        commands: mpsc::UnboundedReceiver<Command>,
        fast_path: Arc<FastPath>,
    ) -> Self {
        let status = watch::Sender::new(Status {
            label: label(name, &setting),
            state: initial_state(&setting),
            tool_set: None,
            info: None,
            changes: 0,
            gate: Weak::new(),
        });
        let inbox =
            Inbox { commands, deferred: VecDeque::new(), shut_down: shared.shut_down.subscribe() };
        Self {
            name: name.to_owned(),
            setting,
            shared,
            inbox,
            fast_path,
            status,
            waiters: Vec::new(),
            gate: None,
            needs_initialize: false,
            failures: 0,
            stale_starts: 0,
            start_block: None,
            has_published: false,
        }
    }

    pub(super) fn watch(&self) -> watch::Receiver<Status> {
        self.status.subscribe()
    }

    pub(super) async fn run(mut self) {
        while let Some(command) = self.inbox.next().await {
            match command {
                Command::Need(need) => self.handle_need(need).await,
                Command::Notify(..) | Command::Hurry => {}
                Command::Stop(_done) => self.reset(),
                Command::Stage(setting) => self.setting = setting,
                Command::Configure(setting, _done) => {
                    self.status.send_modify(|status| {
                        (status.label, status.tool_set) = (label(&self.name, &setting), None)
                    });
                    (self.setting, self.has_published) = (setting, false);
                    self.needs_initialize = false;
                    self.reset();
                    // The reload announced this while the server may still have been running.
                    self.announce();
                }
            }
        }
    }

    fn announce(&self) {
        self.status.send_modify(|status| status.changes += 1);
        self.shared.changed.send_replace(());
    }

    fn reset(&mut self) {
        if matches!(self.start_block.take(), Some(StartBlock::Blocked(_))) {
            self.announce();
        }
        self.failures = 0;
        self.enter(initial_state(&self.setting));
    }

    /// Answers without a start where that is possible, and otherwise runs the server until it ends.
    async fn handle_need(&mut self, need: Need) {
        let definition = match self.setting.clone() {
            Ok(definition) => definition,
            Err(error) => return drop(need.reply.send(Err(error))),
        };
        if need.want == Want::Tools
            && let Some(tool_set) = self.known_tools(&definition).await
        {
            return drop(need.reply.send(Ok(Answer { tool_set, lease: None })));
        }
        if let Some(refusal) = self.refusal().filter(|_| need.want != Want::Start) {
            return drop(need.reply.send(Err(refusal)));
        }
        self.start_block = None;
        self.waiters.push(need);
        // Those who waited for the last run to close share this start too.
        let is_for_this_run = |command: &mut Command| {
            matches!(command, Command::Need(_) | Command::Notify(..) | Command::Hurry)
        };
        while let Some(command) = self.inbox.deferred.pop_front_if(is_for_this_run) {
            if let Command::Need(need) = command {
                self.waiters.push(need);
            }
        }
        // Boxed, so that a cold server takes little memory.
        Box::pin(self.run_once(definition)).await;
    }

    fn refusal(&self) -> Option<McpError> {
        match self.start_block.as_ref()? {
            StartBlock::Blocked(error) => Some(error.clone()),
            StartBlock::BackingOff(until, error) => {
                let left =
                    until.checked_duration_since(Instant::now()).filter(|left| !left.is_zero())?;
                let (failures, seconds) = (self.failures, left.as_secs_f64().ceil());
                let message = format!(
                    "it has failed {failures} times in a row, and is not started again for {seconds} s: {error}"
                );
                Some(McpError::new(error.kind(), message))
            }
        }
    }

    async fn known_tools(&mut self, definition: &Definition) -> Option<Arc<ToolSet>> {
        let known = self.status.borrow().tool_set.clone();
        if known.is_some() || self.has_published {
            return known;
        }
        let cache = Cache::of(&self.shared.config, definition).filter(Cache::exists)?;
        let target = self.shared.starter.target(definition).await?;
        let (info, tools) = cache.load(definition, &target)?;
        // What was agreed may have changed since, and only the live server can settle that.
        let found = drift::of(definition, &target, &tools, &Context::of_handshake(&info));
        let in_order = !drift::blocks(definition, &found);
        in_order.then(|| self.publish(definition, &target, info, tools))
    }

    fn publish(
        &mut self,
        definition: &Definition,
        target: &ResolvedTarget,
        info: ServerInfo,
        tools: Vec<ToolDefinition>,
    ) -> Arc<ToolSet> {
        let tool_set =
            Arc::new(ToolSet::new(definition, target, info, tools, self.shared.config.unprefixed));
        self.set_tools(Some(tool_set.clone()));
        tool_set
    }

    fn set_tools(&mut self, tool_set: Option<Arc<ToolSet>>) {
        let same = match (&self.status.borrow().tool_set, &tool_set) {
            (Some(before), Some(now)) => before.looks_like(now),
            (before, now) => before.is_none() && now.is_none(),
        };
        self.status.send_modify(|status| status.tool_set = tool_set);
        if std::mem::replace(&mut self.has_published, true) && !same {
            self.announce();
        }
    }

    /// Records how a run ended, and fails those who still wait. This comes before the clean-up,
    /// which must neither delay nor hide the error.
    fn record_end(&mut self, definition: &Definition, end: End) {
        let error = match end {
            End::Closed => {
                self.failures = 0;
                self.enter(State::Cold);
                McpError::new(
                    McpErrorKind::Closed,
                    format!("server {:?} was closed", definition.server.label()),
                )
            }
            End::Failed(error) => {
                self.fail(&error);
                error
            }
            End::Drifted(found) => self.block(definition, found),
        };
        for waiter in self.waiters.drain(..) {
            let _gave_up = waiter.reply.send(Err(error.clone()));
        }
    }

    fn fail(&mut self, error: &McpError) {
        // The user may log in at any moment, and must not then have to wait.
        let wants_login = error.kind() == McpErrorKind::Unauthorized;
        self.failures = if wants_login { 0 } else { self.failures.saturating_add(1) };
        match self.failures.checked_sub(MAX_FAILURES) {
            None => self.enter(State::Dead(first_line(error))),
            Some(doublings) => {
                let wait =
                    MIN_BACKOFF.saturating_mul(2u32.saturating_pow(doublings)).min(MAX_BACKOFF);
                self.start_block =
                    Some(StartBlock::BackingOff(Instant::now() + wait, error.clone()));
                self.enter(State::Degraded(first_line(error)));
            }
        }
    }

    fn block(&mut self, definition: &Definition, found: Drift) -> McpError {
        let error = drift::error(definition, &found);
        self.withdraw(definition);
        (self.start_block, self.failures) = (Some(StartBlock::Blocked(error.clone())), 0);
        self.emit(drift::violation(definition, found));
        if definition.on_drift == OnDrift::Quarantine {
            self.emit(EventKind::Quarantined);
        }
        self.enter(State::Dead(format!(
            "blocked for drifting (on_drift = \"{}\")",
            definition.on_drift
        )));
        error
    }

    /// Its tools are no longer to be shown.
    fn withdraw(&mut self, definition: &Definition) {
        self.set_tools(None);
        if let Some(cache) = Cache::of(&self.shared.config, definition) {
            cache.forget();
        }
    }

    fn enter(&self, state: State) {
        let event =
            mecha_state::events::state_changed(state.name(), state.reason().map(str::to_owned));
        if self
            .status
            .send_if_modified(|status| std::mem::replace(&mut status.state, state.clone()) != state)
        {
            self.emit(event);
        }
    }

    fn emit(&self, kind: EventKind) {
        let label = self.status.borrow().label.clone();
        self.shared.config.events.emit(&label, kind);
    }
}

fn label(name: &str, setting: &Setting) -> String {
    setting.as_ref().map_or(name, |definition| definition.server.label()).to_owned()
}

fn initial_state(setting: &Setting) -> State {
    setting.as_ref().map_or_else(|error| State::Dead(first_line(error)), |_| State::Cold)
}

/// The other lines are the server's standard error, which must not go into an event.
fn first_line(error: &McpError) -> String {
    error.to_string().lines().next().unwrap_or_default().to_owned()
}
