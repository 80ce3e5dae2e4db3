//! The client, as something to tell and to ask.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, OnceLock};

use mecha::mcp::{Object, Revision};
use mecha_proto::RequestId;
use serde_json::json;
use serde_json::value::RawValue;
use tokio::sync::{oneshot, watch};

use crate::outbox::{Need, Outbox};
use crate::wire::{self, Outcome};
use crate::{lock, refusal};

/// How many notifications are kept until the handshake is over.
const EARLY: usize = 64;

/// How many elicitations by URL are kept, to tell whose their completion is. The oldest give way.
const ELICITATIONS: usize = 64;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Phase {
    #[default]
    Handshake,
    Open,
    /// It sends nothing more, so it answers nothing more.
    HungUp,
}

#[derive(Default)]
pub(crate) struct Client {
    /// The session's own stream.
    pub(crate) outbox: Arc<Outbox>,
    agreed: OnceLock<(Revision, Object)>,
    phase: watch::Sender<Phase>,
    early: Mutex<Vec<(Need, String)>>,
    asked: Mutex<HashMap<String, oneshot::Sender<Outcome>>>,
    /// Each one's server and id.
    elicitations: Mutex<VecDeque<(String, String)>>,
}

impl Client {
    /// Takes the terms of its `initialize`, if that is the first.
    pub(crate) fn introduce(&self, revision: Revision, offer: Object) -> bool {
        self.agreed.set((revision, offer)).is_ok()
    }

    pub(crate) fn revision(&self) -> Option<&Revision> {
        self.agreed.get().map(|(revision, _)| revision)
    }

    /// What it offers, of what is relayed. `None` before its `initialize`.
    pub(crate) fn offer(&self) -> Option<&Object> {
        self.agreed.get().map(|(_, offer)| offer)
    }

    /// The details of one capability, if it offers that.
    pub(crate) fn offers(&self, capability: &str) -> Option<Object> {
        self.offer()?.object(capability)
    }

    /// Ends the handshake, before which it is told and asked nothing.
    pub(crate) fn open(&self) {
        if *self.phase.borrow() == Phase::Handshake {
            let mut early = lock(&self.early);
            early.drain(..).for_each(|(need, message)| self.outbox.push(need, message));
            self.phase.send_replace(Phase::Open);
        }
    }

    /// Fails every request to it, now and later.
    pub(crate) fn hang_up(&self) {
        self.phase.send_replace(Phase::HungUp);
        lock(&self.asked).clear();
    }

    pub(crate) async fn hung_up(&self) {
        drop(self.phase.subscribe().wait_for(|now| *now == Phase::HungUp).await);
    }

    pub(crate) fn remember_elicitation(&self, server: &str, id: String) {
        let mut all = lock(&self.elicitations);
        all.extend((id.len() <= 1024).then(|| (server.to_owned(), id)));
        if all.len() > ELICITATIONS {
            all.pop_front();
        }
    }

    /// Whether it was put to this client.
    pub(crate) fn forget_elicitation(&self, server: &str, id: &str) -> bool {
        let mut all = lock(&self.elicitations);
        let place = all.iter().position(|own| own.0 == server && own.1 == id);
        place.and_then(|place| all.remove(place)).is_some()
    }

    /// Sends a notification on the session's own stream. Without a session there is none.
    pub(crate) fn tell(&self, need: Need, method: &str, params: Option<&RawValue>) {
        if self.offer().is_none() {
            return;
        }
        let message = wire::notification(method, params);
        let mut early = lock(&self.early);
        if *self.phase.borrow() != Phase::Handshake {
            self.outbox.push(need, message);
        } else if early.len() < EARLY && message.len() < 64 << 10 {
            early.push((need, message));
        }
    }

    /// Sends a request under an id that no server sees or can guess. Dropping the future cancels.
    ///
    /// It goes `via` an exchange while that is open, and otherwise on the session's own stream.
    pub(crate) async fn ask(
        &self,
        via: Option<Arc<Outbox>>,
        method: &str,
        params: &RawValue,
    ) -> Outcome {
        let gone = || refusal::internal("the client has gone");
        drop(self.phase.subscribe().wait_for(|now| *now != Phase::Handshake).await);
        let id = RequestId::random().map_err(|_| refusal::no_id())?;
        let (answer, answered) = oneshot::channel();
        let question = Question { client: self, via, id: id.to_string() };
        {
            let mut asked = lock(&self.asked);
            if *self.phase.borrow() == Phase::HungUp {
                return Err(gone());
            }
            if question.outbox().is_busy() {
                return Err(refusal::internal("the client is not reading its messages"));
            }
            asked.insert(question.id.clone(), answer);
        }
        question.outbox().push(Need::Essential, wire::request(&question.id, method, params));
        answered.await.unwrap_or_else(|_| Err(gone()))
    }

    /// Takes its reply. One to nothing that is open is ignored.
    pub(crate) fn answered(&self, id: &RawValue, outcome: Outcome) {
        if let Some(answer) = wire::string(id).and_then(|id| lock(&self.asked).remove(&id)) {
            let _gave_up = answer.send(outcome);
        }
    }
}

/// A request to the client, which is withdrawn if this is dropped before the answer.
struct Question<'a> {
    client: &'a Client,
    via: Option<Arc<Outbox>>,
    id: String,
}

impl Question<'_> {
    fn outbox(&self) -> &Outbox {
        self.via.as_ref().filter(|via| !via.is_closed()).unwrap_or(&self.client.outbox)
    }
}

impl Drop for Question<'_> {
    fn drop(&mut self) {
        if lock(&self.client.asked).remove(&self.id).is_some() {
            let params = wire::raw(&json!({"requestId": self.id}));
            let withdrawal = wire::notification("notifications/cancelled", Some(&params));
            self.outbox().push(Need::Essential, withdrawal);
        }
    }
}
