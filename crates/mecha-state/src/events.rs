//! What happens to a server, for a log or a monitor. No event holds arguments, results or secrets,
//! but for the host or path that a denial names.

use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use serde::{Serialize, Serializer};
use tokio::sync::mpsc;

/// One thing that happened. It serializes as a line of `--events`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Event {
    /// When.
    #[serde(serialize_with = "rfc3339")]
    pub time: SystemTime,
    /// To which server.
    pub server: String,
    /// Whose call, or whose own instance of the server, it was. Only a gateway's callers have names.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub caller: Option<String>,
    /// What.
    #[serde(flatten)]
    pub kind: EventKind,
}

/// What happened.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
#[non_exhaustive]
pub enum EventKind {
    /// Its state in a registry changed.
    #[non_exhaustive]
    StateChanged {
        /// `cold`, `starting`, `ready`, `degraded` or `dead`.
        state: &'static str,
        /// Why it is degraded or dead.
        reason: Option<String>,
    },
    /// It has started, and may be called.
    Started,
    /// It has drifted from what was agreed.
    #[non_exhaustive]
    Violation {
        /// Its `on_drift`.
        mode: String,
        /// Tools that were not agreed.
        added: Vec<String>,
        /// Pinned tools that are gone.
        removed: Vec<String>,
        /// Pinned tools, or parts of its launch, that differ.
        changed: Vec<String>,
    },
    /// It was shut out for drifting.
    Quarantined,
    /// A call has ended.
    #[non_exhaustive]
    Call {
        /// The tool, by the name that it was called by.
        tool: String,
        /// `ok`, `error` (the tool reported one), `failed`, `refused` (nothing was sent) or `cancelled`.
        outcome: &'static str,
        /// How long it took.
        duration_ms: u64,
    },
    /// A call that can send data out came after both private data and untrusted input.
    #[non_exhaustive]
    Interlock {
        /// The tool.
        tool: String,
        /// `alert`, `block`, or for a question `approved` or `refused`.
        action: &'static str,
    },
    /// The server tried to reach a host.
    #[non_exhaustive]
    Egress {
        /// The name or address that it asked for.
        host: String,
        /// The port, or 0 for a refused name that it only looked up.
        port: u16,
        /// Whether the policy allows it.
        allowed: bool,
    },
    /// The sandbox stopped the server from doing something. A repeat may be left out.
    #[non_exhaustive]
    Denied {
        /// `host`, `path` or `limit`.
        kind: &'static str,
        /// What was stopped, such as `reaching example.com:443` or `writing /srv/notes`.
        what: String,
        /// The flag that would allow it, quoted for a shell, such as `--allow-host example.com`.
        flag: Option<String>,
    },
}

/// An [`EventKind::StateChanged`]. The variants may gain fields, so other crates make them here.
pub fn state_changed(state: &'static str, reason: Option<String>) -> EventKind {
    EventKind::StateChanged { state, reason }
}

/// An [`EventKind::Violation`].
pub fn violation(
    mode: String,
    added: Vec<String>,
    removed: Vec<String>,
    changed: Vec<String>,
) -> EventKind {
    EventKind::Violation { mode, added, removed, changed }
}

/// An [`EventKind::Call`].
pub fn call(tool: String, outcome: &'static str, duration_ms: u64) -> EventKind {
    EventKind::Call { tool, outcome, duration_ms }
}

/// An [`EventKind::Interlock`].
pub fn interlock(tool: String, action: &'static str) -> EventKind {
    EventKind::Interlock { tool, action }
}

/// An [`EventKind::Egress`].
pub fn egress(host: String, port: u16, allowed: bool) -> EventKind {
    EventKind::Egress { host, port, allowed }
}

/// An [`EventKind::Denied`].
pub fn denied(kind: &'static str, what: String, flag: Option<String>) -> EventKind {
    EventKind::Denied { kind, what, flag }
}

fn rfc3339<S: Serializer>(time: &SystemTime, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&humantime::format_rfc3339_millis(*time.max(&SystemTime::UNIX_EPOCH)))
}

/// Where events go. By default, nowhere.
#[derive(Clone, Default)]
pub struct Events(Option<Arc<dyn Fn(Event) + Send + Sync>>);

impl Events {
    /// Hands each event to `sink` as it happens. The server waits meanwhile.
    pub fn to(sink: impl Fn(Event) + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(sink)))
    }

    /// Queues each event for the returned stream. None is dropped, so read it or drop it.
    pub fn stream() -> (Self, EventStream) {
        let (sender, receiver) = mpsc::unbounded_channel();
        (Self::to(move |event| drop(sender.send(event))), EventStream(receiver))
    }

    /// The same destination, for events that name `caller`.
    #[must_use]
    pub fn of_caller(&self, caller: &str) -> Self {
        let (Some(sink), caller) = (self.0.clone(), caller.to_owned()) else { return Self(None) };
        Self::to(move |event| sink(Event { caller: Some(caller.clone()), ..event }))
    }

    /// Records that this has just happened to `server`.
    pub fn emit(&self, server: &str, kind: EventKind) {
        if let Some(sink) = &self.0 {
            sink(Event { time: SystemTime::now(), server: server.to_owned(), caller: None, kind });
        }
    }
}

impl fmt::Debug for Events {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Events").finish_non_exhaustive()
    }
}

/// Events in the order in which they happened.
#[derive(Debug)]
pub struct EventStream(mpsc::UnboundedReceiver<Event>);

impl EventStream {
    /// The next event, or `None` once nothing can send another.
    pub async fn next(&mut self) -> Option<Event> {
        self.0.recv().await
    }

    /// The next event, if it has happened already.
    pub fn try_next(&mut self) -> Option<Event> {
        self.0.try_recv().ok()
    }
}
