//! One session's client: its handshake, and our notifications and requests to it.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};

use mecha::mcp::{Object, Revision};
use mecha_proto::revision;
use mecha_state::lock;
use scopeguard::defer;
use serde_json::json;
use serde_json::value::RawValue;
use tokio::sync::{oneshot, watch};

use super::outbox::{Outbox, Priority};
use crate::protocol::{LogLevel, Outcome, capabilities, errors, json, jsonrpc};

/// How many notifications are held back until the handshake is over.
const MAX_HELD_BACK: usize = 64;
/// How many elicitations by URL are remembered, to route their completion. The oldest are dropped.
const MAX_ELICITATIONS: usize = 64;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Phase {
    #[default]
    Handshake,
    Open,
    /// It sends nothing more, so it answers nothing more.
    Disconnected,
}

#[derive(Default)]
struct Handshake {
    /// From its `initialize` on: its revision, and those of its capabilities that are relayed.
    session: Option<(Revision, Object)>,
    /// All that it said of itself, where a server is to get that.
    whole: Option<Object>,
}

#[derive(Default)]
pub(crate) struct Client {
    /// The session's own stream.
    pub(crate) outbox: Arc<Outbox>,
    /// What it set with `logging/setLevel`.
    pub(crate) log_level: Mutex<Option<LogLevel>>,
    /// For each of our progress tokens, the server whose request has it, and that server's token.
    pub(super) progress_tokens: Mutex<HashMap<String, (String, Box<RawValue>)>>,
    handshake: Mutex<Handshake>,
    phase: watch::Sender<Phase>,
    held_back: Mutex<Vec<(Priority, String)>>,
    pending: Mutex<HashMap<String, oneshot::Sender<Outcome>>>,
    /// Each one's server and id.
    elicitations: Mutex<VecDeque<(String, String)>>,
}

impl Client {
    /// Takes the parameters of `initialize`, and keeps them all if it `has_own_server`. `false` if
    /// it is not the first.
    pub(crate) fn initialize(&self, mut params: Object, has_own_server: bool) -> bool {
        let mut handshake = lock(&self.handshake);
        if handshake.session.is_some() {
            return false;
        }
        let requested = params.text("protocolVersion").unwrap_or_default();
        let [.., newest] = revision::WITH_HANDSHAKE;
        let known = revision::WITH_HANDSHAKE.into_iter().find(|it| it.as_str() == requested);
        let revision = known.unwrap_or(newest);
        let relayed = capabilities::relayed(&params.object("capabilities").unwrap_or_default());
        params.set("protocolVersion", revision.as_str());
        let whole = capabilities::bounded(params).filter(|_| has_own_server);
        *handshake = Handshake { session: Some((revision, relayed)), whole };
        true
    }

    /// Takes the revision that `initialize` is answered in. Without one it has failed, and may be
    /// sent again.
    pub(crate) fn agree_on(&self, revision: Option<Revision>) {
        let mut handshake = lock(&self.handshake);
        match (&mut handshake.session, revision) {
            (Some((own, _)), Some(revision)) => *own = revision,
            _ => *handshake = Handshake::default(),
        }
    }

    /// Takes what its first stateless request said of it, for a server of its own.
    pub(crate) fn introduce(&self, whole: Option<Object>) {
        lock(&self.handshake).whole = whole;
    }

    /// What it said of itself, if it has a server of its own.
    pub(crate) fn handshake(&self) -> Option<Object> {
        lock(&self.handshake).whole.clone()
    }

    /// `None` before its `initialize`.
    pub(crate) fn revision(&self) -> Option<Revision> {
        lock(&self.handshake).session.as_ref().map(|(revision, _)| revision.clone())
    }

    /// Those that are relayed. `None` before its `initialize`.
    pub(crate) fn capabilities(&self) -> Option<Object> {
        lock(&self.handshake).session.as_ref().map(|(_, capabilities)| capabilities.clone())
    }

    pub(crate) fn supports(&self, capability: &str) -> bool {
        self.capabilities().is_some_and(|all| all.get(capability).is_some())
    }

    /// Ends a handshake that has begun. Until then it is sent no notification or request.
    pub(crate) fn open(&self) {
        if *self.phase.borrow() == Phase::Handshake && self.revision().is_some() {
            let mut held_back = lock(&self.held_back);
            held_back.drain(..).for_each(|(priority, text)| self.outbox.push(priority, text));
            self.phase.send_replace(Phase::Open);
        }
    }

    /// Fails every request to it, now and later.
    pub(crate) fn disconnect(&self) {
        self.phase.send_replace(Phase::Disconnected);
        lock(&self.pending).clear();
    }

    pub(crate) async fn disconnected(&self) {
        drop(self.phase.subscribe().wait_for(|now| *now == Phase::Disconnected).await);
    }

    pub(crate) fn remember_elicitation(&self, server: &str, id: String) {
        let mut all = lock(&self.elicitations);
        all.extend((id.len() <= 1024).then(|| (server.to_owned(), id)));
        if all.len() > MAX_ELICITATIONS {
            all.pop_front();
        }
    }

    /// Whether it was sent to this client.
    pub(crate) fn forget_elicitation(&self, server: &str, id: &str) -> bool {
        let mut all = lock(&self.elicitations);
        let index = all.iter().position(|own| own.0 == server && own.1 == id);
        index.and_then(|index| all.remove(index)).is_some()
    }

    /// The server whose request has this progress token of ours, and that server's own token.
    pub(crate) fn progress_target(&self, token: &str) -> Option<(String, Box<RawValue>)> {
        lock(&self.progress_tokens).get(token).cloned()
    }

    /// Sends a notification on the session's own stream. A stateless client has none.
    pub(crate) fn notify(&self, priority: Priority, method: &str, params: Option<&RawValue>) {
        if self.revision().is_none() {
            return;
        }
        let message = jsonrpc::notification(method, params);
        let mut held_back = lock(&self.held_back);
        if *self.phase.borrow() != Phase::Handshake {
            self.outbox.push(priority, message);
        } else if held_back.len() < MAX_HELD_BACK && message.len() < 64 << 10 {
            held_back.push((priority, message));
        }
    }

    /// Sends a request under an id that no server sees or can guess. Dropping the future cancels.
    ///
    /// It goes `via` an exchange while that is open, and otherwise on the session's own stream.
    pub(super) async fn request(
        &self,
        via: Option<&Outbox>,
        method: &str,
        params: Option<&RawValue>,
    ) -> Outcome {
        let gone = || errors::internal("the client has gone");
        let outbox = || via.filter(|via| !via.is_closed()).unwrap_or(&self.outbox);
        drop(self.phase.subscribe().wait_for(|now| *now != Phase::Handshake).await);
        let (id, (sender, reply)) = (jsonrpc::random_id()?, oneshot::channel());
        {
            let mut pending = lock(&self.pending);
            if *self.phase.borrow() == Phase::Disconnected {
                return Err(gone());
            }
            if outbox().is_busy() {
                return Err(errors::internal("the client is not reading its messages"));
            }
            pending.insert(id.clone(), sender);
        }
        defer! {
            if lock(&self.pending).remove(&id).is_some() {
                let params = json::raw(&json!({"requestId": id}));
                let cancelled = jsonrpc::notification("notifications/cancelled", Some(&params));
                outbox().push(Priority::Required, cancelled);
            }
        }
        outbox().push(Priority::Required, jsonrpc::request(&id, method, params));
        reply.await.unwrap_or_else(|_| Err(gone()))
    }

    /// Takes its reply. A reply to no pending request is ignored.
    pub(crate) fn receive_reply(&self, id: &RawValue, outcome: Outcome) {
        if let Some(sender) = json::string(id).and_then(|id| lock(&self.pending).remove(&id)) {
            let _cancelled = sender.send(outcome);
        }
    }
}
