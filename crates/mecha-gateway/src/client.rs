//! The client, as something to tell and to ask.

use std::collections::HashMap;
use std::sync::{Mutex, OnceLock};

use mecha::mcp::Object;
use mecha_proto::RequestId;
use serde_json::json;
use serde_json::value::RawValue;
use tokio::sync::{oneshot, watch};

use crate::outbox::{Need, Outbox};
use crate::wire::{self, Outcome};
use crate::{lock, refusal};

/// How many notifications are kept until the handshake is over.
const EARLY: usize = 64;

/// The client capabilities whose requests are relayed.
const RELAYED: [&str; 3] = ["roots", "sampling", "elicitation"];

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
    pub(crate) outbox: Outbox,
    offer: OnceLock<Object>,
    phase: watch::Sender<Phase>,
    early: Mutex<Vec<(Need, String)>>,
    asked: Mutex<HashMap<String, oneshot::Sender<Outcome>>>,
}

impl Client {
    /// Takes the capabilities of its `initialize`.
    pub(crate) fn introduce(&self, capabilities: &Object) {
        let mut offer = Object::default();
        for name in RELAYED {
            capabilities.object(name).inspect(|details| offer.set(name, details));
        }
        self.offer.get_or_init(|| offer);
    }

    /// What it offers, of what is relayed. `None` before its `initialize`.
    pub(crate) fn offer(&self) -> Option<&Object> {
        self.offer.get()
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

    pub(crate) fn tell(&self, need: Need, method: &str, params: Option<&RawValue>) {
        let message = wire::notification(method, params);
        let mut early = lock(&self.early);
        if *self.phase.borrow() != Phase::Handshake {
            self.outbox.push(need, message);
        } else if early.len() < EARLY && message.len() < 64 << 10 {
            early.push((need, message));
        }
    }

    /// Sends a request under an id that no server sees or can guess. Dropping the future cancels.
    pub(crate) async fn ask(&self, method: &str, params: &RawValue) -> Outcome {
        let gone = || refusal::internal("the client has gone");
        drop(self.phase.subscribe().wait_for(|now| *now != Phase::Handshake).await);
        let id = RequestId::random().map_err(|_| refusal::internal("no id could be made"))?;
        let (answer, answered) = oneshot::channel();
        let question = Question { client: self, id: id.to_string() };
        {
            let mut asked = lock(&self.asked);
            if *self.phase.borrow() == Phase::HungUp {
                return Err(gone());
            }
            if self.outbox.is_busy() {
                return Err(refusal::internal("the client is not reading its messages"));
            }
            asked.insert(question.id.clone(), answer);
        }
        self.outbox.push(Need::Essential, wire::request(&question.id, method, params));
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
    id: String,
}

impl Drop for Question<'_> {
    fn drop(&mut self) {
        if lock(&self.client.asked).remove(&self.id).is_some() {
            let params = wire::raw(&json!({"requestId": self.id}));
            self.client.tell(Need::Essential, "notifications/cancelled", Some(&params));
        }
    }
}
