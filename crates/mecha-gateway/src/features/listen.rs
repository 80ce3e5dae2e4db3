//! `subscriptions/listen`: the changes that a stateless client asks to hear of.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use mecha::mcp::{Object, RpcError};
use mecha_proto::meta::SUBSCRIPTION_ID;
use serde_json::value::RawValue;

use super::subscriptions::{self, Holder, UPDATED};
use super::tools::TOOLS_CHANGED;
use super::{Features, PROMPTS_CHANGED, RESOURCES_CHANGED};
use crate::outbox::{Need, Outbox};
use crate::wire::{self, Outcome};
use crate::{lock, refusal};

const RESOURCES: &str = "resourceSubscriptions";
const LISTS: [(&str, &str); 3] = [
    ("toolsListChanged", TOOLS_CHANGED),
    ("promptsListChanged", PROMPTS_CHANGED),
    ("resourcesListChanged", RESOURCES_CHANGED),
];

/// Those that have been acknowledged, by their number.
pub(super) type Listeners = HashMap<u64, Listener>;

pub(super) struct Listener {
    id: Box<RawValue>,
    outbox: Arc<Outbox>,
    /// The notifications of changed lists that it wants.
    lists: Vec<&'static str>,
}

impl Listener {
    fn tell(&self, need: Need, method: &str, params: Object) {
        let params = tagged(&self.id, params);
        self.outbox.push(need, wire::notification(method, Some(&params)));
    }
}

/// Ends a listener and its subscriptions.
struct Listening<'a>(&'a Features, u64);

impl Drop for Listening<'_> {
    fn drop(&mut self) {
        lock(&self.0.listeners).remove(&self.1);
        self.0.release(|holder| holder == Holder::Listener(self.1));
    }
}

impl Features {
    /// Gives its result only when the gateway stops serving this client.
    pub(crate) async fn listen(
        &self,
        id: &RawValue,
        params: &Object,
        outbox: Arc<Outbox>,
    ) -> Outcome {
        let filter = params.object("notifications");
        let filter =
            filter.ok_or_else(|| refusal::invalid_params("'notifications' must be an object"))?;
        let (uris, listening) = (uris(&filter)?, Listening(self, self.crowd.number()));
        let (mut agreed, mut lists) = (Object::default(), Vec::new());
        for (name, method) in LISTS {
            if filter.get(name).is_some_and(|wanted| wanted.get() == "true") {
                agreed.set(name, &true);
                lists.push(method);
            }
        }
        let mut held = Vec::new();
        for uri in uris {
            let (holder, params) = (Holder::Listener(listening.1), subscriptions::naming(&uri));
            if self.subscribe(holder, params).await.is_ok() {
                held.push(uri);
            }
        }
        if !held.is_empty() {
            agreed.set(RESOURCES, &held);
        }
        let (listener, mut params) =
            (Listener { id: id.to_owned(), outbox, lists }, Object::default());
        params.set("notifications", &agreed);
        {
            // Under the lock, so that nothing goes before it and nothing after it is missed.
            let mut listeners = lock(&self.listeners);
            listener.tell(Need::Essential, "notifications/subscriptions/acknowledged", params);
            listeners.insert(listening.1, listener);
        }
        self.client.hung_up().await;
        Ok(tagged(id, Object::default()))
    }

    pub(super) fn tell_listeners_of_list(&self, method: &str) {
        for listener in lock(&self.listeners).values().filter(|it| it.lists.contains(&method)) {
            listener.tell(Need::Notice, method, Object::default());
        }
    }

    pub(super) fn tell_listener_of_update(&self, number: u64, params: &Object) {
        if let Some(listener) = lock(&self.listeners).get(&number) {
            listener.tell(Need::Notice, UPDATED, params.clone());
        }
    }
}

fn uris(filter: &Object) -> Result<BTreeSet<String>, RpcError> {
    let Some(list) = filter.get(RESOURCES).filter(|list| list.get() != "null") else {
        return Ok(BTreeSet::new());
    };
    let most = subscriptions::MOST;
    let uris = wire::elements(list.get(), most).ok();
    uris.and_then(|uris| uris.into_iter().map(wire::string).collect()).ok_or_else(|| {
        refusal::invalid_params(&format!("'{RESOURCES}' must be an array of up to {most} strings"))
    })
}

fn tagged(id: &RawValue, mut params: Object) -> Box<RawValue> {
    let mut meta = params.object("_meta").unwrap_or_default();
    meta.set(SUBSCRIPTION_ID, id);
    params.set("_meta", &meta);
    params.to_raw()
}
