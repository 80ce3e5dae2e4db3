//! The task that owns one server's state. This file has the time when it is not running.

mod running;
mod stale;
mod starting;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use mecha_config::{Definition, OnDrift};
use mecha_mcp::{McpError, McpErrorKind, ServerInfo, ToolDefinition};
use mecha_sandbox::EventKind;
use tokio::sync::{mpsc, watch};
use tokio::time::Instant;

use super::cache::Cache;
use super::lending::Desk;
use super::offer::Offer;
use super::slot::{Answer, Command, Need, Setting, State, Status, Want};
use super::{Shared, drift};
use crate::pin::Drift;
use crate::target::ResolvedTarget;

/// After this many failures in a row a server is degraded.
const PATIENCE: u32 = 3;
const FIRST_BACKOFF: Duration = Duration::from_secs(1);
const LONGEST_BACKOFF: Duration = Duration::from_secs(60);

/// Why a server that is not running is not simply started.
enum Bar {
    Blocked(McpError),
    BackingOff(Instant, McpError),
}

/// How a start or a run ended.
enum End {
    /// It was stopped, went idle or is to be changed.
    Closed,
    Failed(McpError),
    /// With the server's names made safe.
    Drifted(Drift),
}

pub(super) struct Supervisor {
    name: String,
    setting: Setting,
    shared: Arc<Shared>,
    inbox: Inbox,
    desk: Arc<Desk>,
    status: watch::Sender<Status>,
    /// Those whom the start or listing in flight will answer.
    waiters: Vec<Need>,
    /// Whether its own requests may reach the host.
    gate: watch::Sender<bool>,
    failures: u32,
    /// How many starts in a row were stale before anyone was served.
    stale_starts: u32,
    bar: Option<Bar>,
    /// Whether a caller has been told its tools, or that there are none.
    has_told: bool,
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
        desk: Arc<Desk>,
    ) -> Self {
        let status = watch::Sender::new(Status {
            label: label(name, &setting),
            state: at_rest(&setting),
            offer: None,
        });
        let inbox =
            Inbox { commands, deferred: VecDeque::new(), shut_down: shared.shut_down.subscribe() };
        Self {
            name: name.to_owned(),
            setting,
            shared,
            inbox,
            desk,
            status,
            waiters: Vec::new(),
            gate: watch::Sender::new(false),
            failures: 0,
            stale_starts: 0,
            bar: None,
            has_told: false,
        }
    }

    pub(super) fn watch(&self) -> watch::Receiver<Status> {
        self.status.subscribe()
    }

    pub(super) async fn run(mut self) {
        while let Some(command) = self.inbox.next().await {
            match command {
                Command::Need(need) => self.meet(need).await,
                Command::Notify(..) => {}
                Command::Stop(_done) => self.reset(),
                Command::Configure(setting, _done) => {
                    self.status.send_modify(|status| {
                        (status.label, status.offer) = (label(&self.name, &setting), None)
                    });
                    (self.setting, self.has_told) = (setting, false);
                    self.reset();
                }
            }
        }
    }

    fn reset(&mut self) {
        if matches!(self.bar.take(), Some(Bar::Blocked(_))) {
            self.shared.changed.send_replace(());
        }
        self.failures = 0;
        self.enter(at_rest(&self.setting));
    }

    /// Answers without a start where that is possible, and otherwise lives one life of the server.
    async fn meet(&mut self, need: Need) {
        let definition = match self.setting.clone() {
            Ok(definition) => definition,
            Err(error) => return drop(need.reply.send(Err(error))),
        };
        if need.want == Want::Offer
            && let Some(offer) = self.known_offer(&definition).await
        {
            return drop(need.reply.send(Ok(Answer { offer, lease: None })));
        }
        if let Some(refusal) = self.refusal().filter(|_| need.want != Want::Start) {
            return drop(need.reply.send(Err(refusal)));
        }
        self.bar = None;
        self.waiters.push(need);
        // Those who waited for the last run to close share this start too.
        let is_for_this_run =
            |command: &mut Command| matches!(command, Command::Need(_) | Command::Notify(..));
        while let Some(command) = self.inbox.deferred.pop_front_if(is_for_this_run) {
            if let Command::Need(need) = command {
                self.waiters.push(need);
            }
        }
        // Boxed, so that a cold server takes little room.
        Box::pin(self.live(definition)).await;
    }

    fn refusal(&self) -> Option<McpError> {
        match self.bar.as_ref()? {
            Bar::Blocked(error) => Some(error.clone()),
            Bar::BackingOff(until, error) => {
                let left =
                    until.checked_duration_since(Instant::now()).filter(|left| !left.is_zero())?;
                let (failures, seconds) = (self.failures, left.as_secs_f64().ceil());
                let words = format!(
                    "it has failed {failures} times in a row, and is not started again for {seconds} s: {error}"
                );
                Some(McpError::new(error.kind(), words))
            }
        }
    }

    async fn known_offer(&mut self, definition: &Definition) -> Option<Arc<Offer>> {
        let known = self.status.borrow().offer.clone();
        if known.is_some() || self.has_told {
            return known;
        }
        let cache = Cache::of(&self.shared.config, definition).filter(Cache::exists)?;
        let target = self.shared.starter.target(definition).await?;
        let (info, tools) = cache.load(definition, &target)?;
        // What was agreed may have changed since, and only the live server can settle that.
        let in_order = !drift::blocks(definition, &drift::of(definition, &target, &tools));
        in_order.then(|| self.publish(definition, &target, info, tools))
    }

    fn publish(
        &mut self,
        definition: &Definition,
        target: &ResolvedTarget,
        info: ServerInfo,
        tools: Vec<ToolDefinition>,
    ) -> Arc<Offer> {
        let offer =
            Arc::new(Offer::new(definition, target, info, tools, self.shared.config.unprefixed));
        self.set_offer(Some(offer.clone()));
        offer
    }

    fn set_offer(&mut self, offer: Option<Arc<Offer>>) {
        let same = match (&self.status.borrow().offer, &offer) {
            (Some(before), Some(now)) => before.looks_like(now),
            (before, now) => before.is_none() && now.is_none(),
        };
        self.status.send_modify(|status| status.offer = offer);
        if std::mem::replace(&mut self.has_told, true) && !same {
            self.shared.changed.send_replace(());
        }
    }

    /// Records how a life ended, and fails those who still wait. This comes before the clean-up,
    /// which must neither delay nor hide the error.
    fn conclude(&mut self, definition: &Definition, end: End) {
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
        match self.failures.checked_sub(PATIENCE) {
            None => self.enter(State::Dead(first_line(error))),
            Some(doublings) => {
                let wait = FIRST_BACKOFF
                    .saturating_mul(2u32.saturating_pow(doublings))
                    .min(LONGEST_BACKOFF);
                self.bar = Some(Bar::BackingOff(Instant::now() + wait, error.clone()));
                self.enter(State::Degraded(first_line(error)));
            }
        }
    }

    fn block(&mut self, definition: &Definition, found: Drift) -> McpError {
        let error = drift::error(definition, &found);
        self.withdraw(definition);
        (self.bar, self.failures) = (Some(Bar::Blocked(error.clone())), 0);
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
        self.set_offer(None);
        Cache::of(&self.shared.config, definition).iter().for_each(Cache::forget);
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

fn at_rest(setting: &Setting) -> State {
    setting.as_ref().map_or_else(|error| State::Dead(first_line(error)), |_| State::Cold)
}

/// The rest is the server's own words, which belong in no event.
fn first_line(error: &McpError) -> String {
    error.to_string().lines().next().unwrap_or_default().to_owned()
}
