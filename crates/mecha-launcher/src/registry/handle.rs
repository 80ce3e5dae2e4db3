//! The callers' handle on the one task that supervises a server.

use std::sync::{Arc, Weak};

use mecha_config::Definition;
use mecha_mcp::{McpError, McpErrorKind, ServerInfo};
use serde_json::value::RawValue;
use tokio::sync::{mpsc, oneshot, watch};

use super::Shared;
use super::fast_path::{FastPath, Lease};
use super::gated_host::GatedHost;
use super::supervisor::Supervisor;
use super::tool_set::ToolSet;

/// Where a server is in its life.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum State {
    /// It is not running, and starts when it is needed.
    Cold,
    /// It is being started and checked.
    Starting,
    /// It is running, and has passed its checks.
    Ready,
    /// It has failed several times in a row, last for this reason. Calls fail at once until a wait,
    /// which doubles each time, is over.
    Degraded(String),
    /// It has ended or failed to start, and the next call tries again; or it is blocked for drifting,
    /// until it is started or stopped on purpose or its config changes.
    Dead(String),
}

impl State {
    /// `cold`, `starting`, `ready`, `degraded` or `dead`.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Cold => "cold",
            Self::Starting => "starting",
            Self::Ready => "ready",
            Self::Degraded(_) => "degraded",
            Self::Dead(_) => "dead",
        }
    }

    /// Why it is degraded or dead.
    pub fn reason(&self) -> Option<&str> {
        match self {
            Self::Degraded(reason) | Self::Dead(reason) => Some(reason),
            _ => None,
        }
    }
}

/// A server's definition, or why it has none.
pub(super) type Setting = Result<Arc<Definition>, McpError>;
/// Resolves, with a value or an error, once a command has been carried out.
pub(super) type Done = oneshot::Receiver<()>;

/// What a caller needs of a server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Want {
    /// Its tools, for which it need not be running.
    Tools,
    /// A lease.
    Lease,
    /// A lease, after its tools have been listed again.
    Refresh,
    /// The same, even if it is blocked or backing off.
    Start,
}

pub(super) struct Need {
    pub(super) want: Want,
    pub(super) reply: oneshot::Sender<Result<Answer, McpError>>,
}

pub(super) struct Answer {
    pub(super) tool_set: Arc<ToolSet>,
    pub(super) lease: Option<Lease>,
}

pub(super) enum Command {
    Need(Need),
    Notify(String, Option<Box<RawValue>>),
    Stop(oneshot::Sender<()>),
    Configure(Setting, oneshot::Sender<()>),
    /// The setting of its next start.
    Stage(Setting),
    /// The new config before this waits only briefly for calls in flight.
    Hurry,
}

/// What can be read of a server without asking its task.
#[derive(Clone)]
pub(super) struct Status {
    pub(super) label: String,
    pub(super) state: State,
    pub(super) tool_set: Option<Arc<ToolSet>>,
    /// What it said of itself at its last start, which is known before its tools are. That of a
    /// pinned server lacks its instructions until those are checked.
    pub(super) info: Option<Arc<ServerInfo>>,
    /// How often it has announced that its tools may have changed.
    pub(super) changes: u64,
    /// The host of the present run.
    pub(super) gate: Weak<GatedHost>,
}

#[derive(Clone)]
pub(super) struct ServerHandle {
    pub(super) name: String,
    commands: mpsc::UnboundedSender<Command>,
    status: watch::Receiver<Status>,
    fast_path: Arc<FastPath>,
}

impl ServerHandle {
    pub(super) fn spawn(name: &str, setting: Setting, shared: Arc<Shared>) -> Self {
        let (commands, inbox) = mpsc::unbounded_channel();
        let fast_path = FastPath::new(shared.shut_down.subscribe());
        let supervisor = Supervisor::new(name, setting, shared, inbox, fast_path.clone());
        let status = supervisor.watch();
        tokio::spawn(supervisor.run());
        Self { name: name.to_owned(), commands, status, fast_path }
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        self.commands.same_channel(&other.commands)
    }

    pub(super) fn label(&self) -> String {
        self.status.borrow().label.clone()
    }

    pub(super) fn state(&self) -> State {
        self.status.borrow().state.clone()
    }

    /// Its tools, if they are known and it is not blocked.
    pub(super) fn tool_set(&self) -> Option<Arc<ToolSet>> {
        self.status.borrow().tool_set.clone()
    }

    pub(super) fn info(&self) -> Option<Arc<ServerInfo>> {
        self.status.borrow().info.clone()
    }

    pub(super) fn changes(&self) -> u64 {
        self.status.borrow().changes
    }

    /// Whether it waits for an answer of the host's.
    pub(super) fn has_pending_request(&self) -> bool {
        self.status.borrow().gate.upgrade().is_some_and(|gate| gate.has_pending_request())
    }

    /// Resolves when it has shaken hands, and has yet to list its tools.
    pub(super) async fn connected(&self) {
        let is_connected = |it: &Status| it.state == State::Starting && it.info.is_some();
        drop(self.status.clone().wait_for(is_connected).await);
    }

    /// Asks at once. The start that this may cause goes on even if the answer is not waited for.
    pub(super) fn need(
        &self,
        want: Want,
    ) -> impl Future<Output = Result<Answer, McpError>> + use<> {
        let asked = self.fast_path.checkout(want).map_err(|queued| {
            let (reply, answer) = oneshot::channel();
            self.send_command(Command::Need(Need { want, reply }));
            (answer, queued)
        });
        async {
            match asked {
                Ok(answer) => Ok(answer),
                Err((answer, _queued)) => answer.await.unwrap_or_else(|_| Err(shut_down())),
            }
        }
    }

    pub(super) fn notify(&self, method: &str, params: Option<&RawValue>) {
        self.send_command(Command::Notify(method.to_owned(), params.map(RawValue::to_owned)));
    }

    pub(super) fn stop(&self) -> Done {
        let (done, stopped) = oneshot::channel();
        self.send_command(Command::Stop(done));
        stopped
    }

    pub(super) fn configure(&self, setting: Setting) -> Done {
        let (done, configured) = oneshot::channel();
        self.send_command(Command::Configure(setting, done));
        configured
    }

    pub(super) fn stage(&self, setting: Setting) {
        self.send_command(Command::Stage(setting));
    }

    pub(super) fn hurry(&self) {
        self.send_command(Command::Hurry);
    }

    /// Resolves when its supervisor has ended.
    pub(super) fn gone(&self) -> impl Future<Output = ()> + use<> {
        let mut status = self.status.clone();
        async move { while status.changed().await.is_ok() {} }
    }

    pub(super) fn is_gone(&self) -> bool {
        self.status.has_changed().is_err()
    }

    fn send_command(&self, command: Command) {
        self.fast_path.suspend_for(|| drop(self.commands.send(command)));
    }
}

pub(super) fn shut_down() -> McpError {
    McpError::new(McpErrorKind::Closed, "the registry has been shut down".into())
}
