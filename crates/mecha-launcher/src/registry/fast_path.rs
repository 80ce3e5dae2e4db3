//! The fast path. When a server is ready, callers take its connection from shared state without
//! messaging the supervisor, which saves each call three wake-ups of that task.

use std::sync::{Arc, Mutex};

use mecha_config::Definition;
use mecha_mcp::Epoch;
use mecha_state::lock;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use super::handle::{Answer, Want};
use super::running_tasks::RunningTasks;
use super::tool_set::ToolSet;
use crate::mcp::McpClient;

/// One run of a server, as its callers see it.
pub(super) struct RunningServer {
    /// The server's name in the config, and its label.
    pub(super) name: String,
    pub(super) label: String,
    pub(super) definition: Arc<Definition>,
    pub(super) client: McpClient,
    usage: Mutex<Usage>,
    pub(super) tasks: RunningTasks,
    /// Notified when the last lease is dropped, or the last that is not passive.
    pub(super) returned: Notify,
}

#[derive(Clone, Copy)]
pub(super) struct Usage {
    pub(super) leases_out: usize,
    /// How many of those are [passive](Lease::make_passive).
    pub(super) passive: usize,
    pub(super) last_return: Instant,
    /// Whether the server has given a result, which ends a run of failures.
    pub(super) has_served: bool,
}

/// The right to use a running server whose tools were checked. While one exists, the server is not
/// idle.
pub(super) struct Lease {
    pub(super) server: Arc<RunningServer>,
    pub(super) checked: Epoch,
    /// Whether the server gave a result.
    pub(super) served: bool,
    /// It is only for a ping, which does not keep a server from being idle.
    pub(super) is_ping: bool,
    is_passive: bool,
}

/// What a caller gets of a server whose tools were found to be `tool_set` in the epoch `checked`.
#[derive(Clone)]
pub(super) struct ReadyState {
    pub(super) running: Arc<RunningServer>,
    pub(super) tool_set: Arc<ToolSet>,
    pub(super) checked: Epoch,
}

/// Where an idle supervisor publishes its [`ReadyState`].
pub(super) struct FastPath {
    state: Mutex<FastPathState>,
    shut_down: watch::Receiver<bool>,
}

#[derive(Default)]
struct FastPathState {
    ready: Option<ReadyState>,
    /// Callers who have asked the supervisor and have not yet gone on. Nobody may overtake them.
    queued: usize,
}

/// Withdraws the published state when it is dropped.
pub(super) struct PublishGuard<'a>(&'a FastPath);

/// A place in the queue for the supervisor.
pub(super) struct QueueGuard(Arc<FastPath>);

impl RunningServer {
    pub(super) fn new(name: &str, definition: &Arc<Definition>, client: &McpClient) -> Arc<Self> {
        let usage =
            Usage { leases_out: 0, passive: 0, last_return: Instant::now(), has_served: false };
        Arc::new(Self {
            name: name.to_owned(),
            label: definition.server.label().to_owned(),
            definition: definition.clone(),
            client: client.clone(),
            usage: Mutex::new(usage),
            tasks: RunningTasks::default(),
            returned: Notify::new(),
        })
    }

    pub(super) fn usage(&self) -> Usage {
        *lock(&self.usage)
    }
}

impl Lease {
    /// Its holder waits for no result, but for notifications or for the supervisor itself. So a new
    /// config must not wait for it.
    pub(super) fn make_passive(&mut self) {
        if !std::mem::replace(&mut self.is_passive, true) {
            lock(&self.server.usage).passive += 1;
            self.server.returned.notify_one();
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut usage = lock(&self.server.usage);
        usage.leases_out -= 1;
        usage.passive -= usize::from(self.is_passive);
        usage.has_served |= self.served;
        if !self.is_ping {
            usage.last_return = Instant::now();
        }
        if usage.leases_out == usage.passive {
            self.server.returned.notify_one();
        }
    }
}

impl ReadyState {
    pub(super) fn answer(&self, want: Want) -> Answer {
        let lease = (want != Want::Tools).then(|| {
            lock(&self.running.usage).leases_out += 1;
            Lease {
                server: self.running.clone(),
                checked: self.checked,
                served: false,
                is_ping: false,
                is_passive: false,
            }
        });
        Answer { tool_set: self.tool_set.clone(), lease }
    }

    /// The tools or paths may have changed, or the server ended, before the supervisor noticed.
    fn is_current(&self, want: Want) -> bool {
        let client = &self.running.client;
        client.inner().epoch() == self.checked
            && !client.inner().has_ended()
            && (want == Want::Tools || client.bound_paths().are_current())
    }
}

impl FastPath {
    pub(super) fn new(shut_down: watch::Receiver<bool>) -> Arc<Self> {
        Arc::new(Self { state: Mutex::default(), shut_down })
    }

    /// Publishes `ready` if the supervisor `has_no_commands`, which cannot change while that is asked.
    pub(super) fn publish(
        &self,
        ready: &ReadyState,
        has_no_commands: impl FnOnce() -> bool,
    ) -> PublishGuard<'_> {
        let mut state = lock(&self.state);
        state.ready = has_no_commands().then(|| ready.clone());
        PublishGuard(self)
    }

    /// Withdraws the state, so that no later caller overtakes the command that `send` gives the
    /// supervisor.
    pub(super) fn suspend_for(&self, send: impl FnOnce()) {
        let mut state = lock(&self.state);
        state.ready = None;
        send();
    }

    /// What the supervisor would answer, or else a place in the queue for it.
    pub(super) fn checkout(self: &Arc<Self>, want: Want) -> Result<Answer, QueueGuard> {
        let mut state = lock(&self.state);
        if let FastPathState { ready: Some(ready), queued: 0 } = &*state
            && matches!(want, Want::Tools | Want::Lease)
            && ready.is_current(want)
            && !*self.shut_down.borrow()
        {
            return Ok(ready.answer(want));
        }
        state.queued += 1;
        Err(QueueGuard(self.clone()))
    }
}

impl Drop for PublishGuard<'_> {
    fn drop(&mut self) {
        lock(&self.0.state).ready = None;
    }
}

impl Drop for QueueGuard {
    fn drop(&mut self) {
        lock(&self.0.state).queued -= 1;
    }
}
