//! Notifying the client of changes: on its session's stream, or on a `subscriptions/listen`.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use mecha::mcp::Object;
use mecha_proto::meta::SUBSCRIPTION_ID;
use mecha_state::lock;
use scopeguard::defer;
use serde_json::value::RawValue;

use super::subscriptions::{MAX_SUBSCRIPTIONS, Subscriber, Subscriptions, params_for};
use crate::client::{Client, Outbox, Priority};
use crate::protocol::{Answer, Result, errors, json, jsonrpc, tagged};
use crate::sync::next_serial;
use crate::upstream::Context;

pub(crate) const TOOLS_CHANGED: &str = "notifications/tools/list_changed";
pub(crate) const PROMPTS_CHANGED: &str = "notifications/prompts/list_changed";
pub(crate) const RESOURCES_CHANGED: &str = "notifications/resources/list_changed";
pub(crate) const RESOURCE_UPDATED: &str = "notifications/resources/updated";

const RESOURCES: &str = "resourceSubscriptions";
const LISTS: [(&str, &str); 3] = [
    ("toolsListChanged", TOOLS_CHANGED),
    ("promptsListChanged", PROMPTS_CHANGED),
    ("resourcesListChanged", RESOURCES_CHANGED),
];

#[derive(Default)]
pub(crate) struct Changes {
    /// The notifications for the lists that the session has asked for. It gets no others.
    watched: Mutex<BTreeSet<&'static str>>,
    /// Those that have been acknowledged, by serial number.
    listeners: Mutex<HashMap<u64, Listener>>,
}

struct Listener {
    id: Box<RawValue>,
    outbox: Arc<Outbox>,
    /// The notifications of changed lists that it wants.
    lists: Vec<&'static str>,
}

impl Listener {
    fn notify(&self, priority: Priority, method: &str, params: Object) {
        self.outbox.push(priority, jsonrpc::notification(method, Some(&tagged(&self.id, params))));
    }
}

impl Changes {
    pub(crate) fn watch(&self, notification: &'static str) {
        lock(&self.watched).insert(notification);
    }

    /// Tells the session if it has asked for that list, or `is_exclusive`, and the listeners.
    pub(crate) fn list_changed(
        &self,
        client: &Client,
        method: &str,
        params: Option<&RawValue>,
        is_exclusive: bool,
    ) {
        if is_exclusive || lock(&self.watched).contains(method) {
            client.notify(Priority::Change, method, params);
        }
        for listener in lock(&self.listeners).values().filter(|it| it.lists.contains(&method)) {
            let params = params.and_then(Object::parse).unwrap_or_default();
            listener.notify(Priority::Change, method, params);
        }
    }

    pub(crate) fn resource_updated(
        &self,
        client: &Client,
        to: BTreeSet<Subscriber>,
        mut params: Object,
    ) {
        if let Some(mut meta) = params.object("_meta") {
            meta.remove(SUBSCRIPTION_ID);
            params.set("_meta", &meta);
        }
        for subscriber in to {
            let Subscriber::Listener(serial) = subscriber else {
                client.notify(Priority::Change, RESOURCE_UPDATED, Some(&params.to_raw()));
                continue;
            };
            if let Some(listener) = lock(&self.listeners).get(&serial) {
                listener.notify(Priority::Change, RESOURCE_UPDATED, params.clone());
            }
        }
    }

    /// `subscriptions/listen`. It returns only when the gateway stops serving this client.
    pub(crate) async fn listen(
        &self,
        cx: Context<'_>,
        subscriptions: &Subscriptions,
        id: &RawValue,
        params: &Object,
        outbox: Arc<Outbox>,
    ) -> Result<Answer> {
        let filter = params.object("notifications");
        let filter =
            filter.ok_or_else(|| errors::invalid_params("'notifications' must be an object"))?;
        let (uris, serial) = (uris(&filter)?, next_serial());
        let subscriber = Subscriber::Listener(serial);
        defer! {
            lock(&self.listeners).remove(&serial);
            subscriptions.release(|it| it == subscriber);
        }
        let (mut agreed, mut lists, mut accepted) = (Object::default(), Vec::new(), Vec::new());
        let declared = match cx.servers.only() {
            Some(only) => Some(only.connect().await.map_err(|it| errors::upstream(&it))?),
            None => None,
        };
        for (name, method) in LISTS {
            let is_announced = declared.as_ref().is_none_or(|info| {
                let list = info.capabilities().object(name.trim_end_matches("ListChanged"));
                list.is_some_and(|list| is_set(&list, "listChanged"))
            });
            if is_set(&filter, name) && is_announced {
                agreed.set(name, &true);
                lists.push(method);
            }
        }
        for uri in uris {
            if subscriptions.subscribe(cx, subscriber, params_for(&uri)).await.is_ok() {
                accepted.push(uri);
            }
        }
        if !accepted.is_empty() {
            agreed.set(RESOURCES, &accepted);
        }
        let (listener, mut params) =
            (Listener { id: id.to_owned(), outbox, lists }, Object::default());
        params.set("notifications", &agreed);
        {
            // Under the lock, so that nothing goes before it and nothing after it is missed.
            let mut listeners = lock(&self.listeners);
            listener.notify(Priority::Required, "notifications/subscriptions/acknowledged", params);
            listeners.insert(serial, listener);
        }
        cx.caller.client.disconnected().await;
        Ok(Answer::complete(tagged(id, Object::default())))
    }
}

fn is_set(object: &Object, flag: &str) -> bool {
    object.get(flag).is_some_and(|value| value.get() == "true")
}

fn uris(filter: &Object) -> Result<BTreeSet<String>> {
    let Some(list) = filter.get(RESOURCES).filter(|list| list.get() != "null") else {
        return Ok(BTreeSet::new());
    };
    let max = MAX_SUBSCRIPTIONS;
    let uris = mecha_proto::elements(list, max);
    uris.and_then(|uris| uris.into_iter().map(json::string).collect()).ok_or_else(|| {
        errors::invalid_params(&format!("'{RESOURCES}' must be an array of up to {max} strings"))
    })
}

/// Whether a `subscriptions/listen` asks for something that only its server knows of.
pub(crate) fn has_unknown_filter(params: &Object) -> bool {
    let is_known = |name| name == RESOURCES || LISTS.iter().any(|(known, _)| *known == name);
    params.object("notifications").unwrap_or_default().iter().any(|(name, _)| !is_known(name))
}
