//! Subscriptions to resources, which outlive a server's restart. A server has one for each URI, and
//! is unsubscribed when the last subscriber at that instance has gone.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use futures_util::future::join_all;
use mecha::env::inert_line;
use mecha::mcp::{Object, RpcError};
use mecha::registry::Served;
use mecha::tool::ToolCtx;
use mecha_state::lock;
use scopeguard::{defer, guard};
use serde_json::json;
use tokio::sync::{Notify, watch};

use super::resources::Resources;
use super::uri_routes::{MAX_URI_BYTES, UriRoutes};
use crate::client::Caller;
use crate::protocol::errors::{self, METHOD_NOT_FOUND};
use crate::protocol::{Answer, Result, json, required};
use crate::sync::WeakList;
use crate::upstream::{Context, Servers, includes};

pub(crate) const SUBSCRIBE: &str = "resources/subscribe";
pub(crate) const UNSUBSCRIBE: &str = "resources/unsubscribe";

pub(super) const MAX_SUBSCRIPTIONS: usize = 4_096;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Subscriber {
    Session,
    /// A `subscriptions/listen` request, by its serial number.
    Listener(u64),
}

/// Those of every session, since sessions that share an instance share its subscriptions.
#[derive(Default)]
pub(crate) struct AllSubscriptions {
    sessions: WeakList<Subscriptions>,
    /// The URIs that are being unsubscribed. A new subscription waits, or it could be overtaken.
    ending: watch::Sender<Vec<String>>,
}

/// Those of one session.
pub(crate) struct Subscriptions {
    servers: Arc<Servers>,
    resources: Arc<Resources>,
    all: Arc<AllSubscriptions>,
    by_uri: Mutex<HashMap<String, Subscription>>,
    /// A subscription may have lost its last subscriber, so [`Self::end_unused`] is due.
    pub(crate) released: Notify,
}

struct Subscription {
    server: Arc<Served>,
    /// Without any, it waits to be ended at the server.
    subscribers: BTreeMap<Subscriber, Requests>,
    /// The server has accepted it.
    is_confirmed: bool,
    /// How many requests for it the server has not refused. It may have accepted a cancelled one.
    unrefused: usize,
}

/// A subscriber stays while one of its requests is pending, or once one has been accepted.
#[derive(Default)]
struct Requests {
    pending: usize,
    is_accepted: bool,
}

impl Subscriptions {
    pub(crate) fn new(
        servers: Arc<Servers>,
        resources: Arc<Resources>,
        all: &Arc<AllSubscriptions>,
    ) -> Arc<Self> {
        let (by_uri, released) = Default::default();
        let own = Arc::new(Self { servers, resources, all: all.clone(), by_uri, released });
        all.sessions.push(&own);
        own
    }

    pub(crate) async fn subscribe(
        &self,
        cx: Context<'_>,
        subscriber: Subscriber,
        params: Object,
    ) -> Result<Answer> {
        let uri = required(&params, "uri")?;
        let server = self.resources.route(cx, &uri, UriRoutes::owner).await?;
        let declared = server.info.capabilities().object("resources").unwrap_or_default();
        let is_declared = declared.get("subscribe").is_some_and(|flag| flag.get() == "true");
        let server_decides = cx.servers.is_transparent && subscriber == Subscriber::Session;
        if !is_declared && !server_decides {
            let why = format!("server {:?} takes no subscriptions", inert_line(&server.label));
            return Err(RpcError::new(METHOD_NOT_FOUND, &why));
        }
        // Added first, since an update may come right behind the reply.
        self.add(&uri, &server, subscriber)?;
        let mut is_accepted = guard(None, |is_accepted| self.settle(&uri, subscriber, is_accepted));
        drop(self.all.ending.subscribe().wait_for(|ending| !ending.contains(&uri)).await);
        let outcome = cx.forward(&server, SUBSCRIBE, params).await;
        *is_accepted = Some(outcome.is_ok());
        outcome
    }

    fn add(&self, uri: &str, server: &Arc<Served>, subscriber: Subscriber) -> Result<()> {
        let mut by_uri = lock(&self.by_uri);
        let is_full = by_uri.len() >= MAX_SUBSCRIPTIONS && !by_uri.contains_key(uri);
        if is_full || uri.len() > MAX_URI_BYTES {
            return Err(errors::invalid_params(&format!(
                "the limit is {MAX_SUBSCRIPTIONS} subscriptions, to URIs of {MAX_URI_BYTES} bytes"
            )));
        }
        let subscription = by_uri.entry(uri.to_owned()).or_insert_with(|| Subscription {
            server: server.clone(),
            subscribers: BTreeMap::new(),
            is_confirmed: false,
            unrefused: 0,
        });
        subscription.server = server.clone();
        subscription.unrefused += 1;
        subscription.subscribers.entry(subscriber).or_default().pending += 1;
        Ok(())
    }

    /// Records the server's reply to one request, or `None` if that was cancelled.
    fn settle(&self, uri: &str, subscriber: Subscriber, is_accepted: Option<bool>) {
        let mut by_uri = lock(&self.by_uri);
        let Some(subscription) = by_uri.get_mut(uri) else { return };
        match is_accepted {
            Some(true) => subscription.is_confirmed = true,
            Some(false) => subscription.unrefused = subscription.unrefused.saturating_sub(1),
            None => {}
        }
        let Some(requests) = subscription.subscribers.get_mut(&subscriber) else { return };
        requests.pending = requests.pending.saturating_sub(1);
        requests.is_accepted |= is_accepted == Some(true);
        if requests.pending == 0 && !requests.is_accepted {
            subscription.subscribers.remove(&subscriber);
            self.released.notify_one();
        }
    }

    pub(crate) async fn unsubscribe(&self, cx: Context<'_>, params: Object) -> Result<Answer> {
        let uri = required(&params, "uri")?;
        let has_listeners = lock(&self.by_uri).get_mut(&uri).is_some_and(|it| {
            it.subscribers.remove(&Subscriber::Session);
            !it.subscribers.is_empty()
        });
        if !has_listeners && cx.servers.is_exclusive() {
            lock(&self.by_uri).remove(&uri);
            return cx.pass_on(UNSUBSCRIBE, params).await;
        }
        self.end_if_unused(&uri).await;
        Ok(Answer::empty())
    }

    /// Removes these subscribers from every subscription.
    pub(crate) fn release(&self, is_gone: impl Fn(Subscriber) -> bool) {
        for subscription in lock(&self.by_uri).values_mut() {
            subscription.subscribers.retain(|subscriber, _| !is_gone(*subscriber));
        }
        self.released.notify_one();
    }

    pub(crate) async fn end_unused(&self) {
        let uris: Vec<_> = lock(&self.by_uri).keys().cloned().collect();
        join_all(uris.iter().map(|uri| self.end_if_unused(uri))).await;
    }

    async fn end_if_unused(&self, uri: &str) {
        let ended = {
            let mut by_uri = lock(&self.by_uri);
            if !by_uri.get(uri).is_some_and(|it| it.subscribers.is_empty()) {
                return;
            }
            self.all.ending.send_modify(|ending| ending.push(uri.to_owned()));
            by_uri.remove(uri)
        };
        defer! {
            self.all.ending.send_modify(|ending| {
                ending.iter().position(|it| it == uri).map(|index| ending.swap_remove(index));
            });
        }
        let ended = ended.filter(|it| it.is_confirmed || it.unrefused > 0);
        let Some(Subscription { server, .. }) = ended else { return };
        let registry = &self.servers.registry;
        let uses_it = |other: &Arc<Self>| {
            lock(&other.by_uri).get(uri).is_some_and(|it| it.server.name == server.name)
                && server.members.iter().any(|it| registry.shares_with(&other.servers.registry, it))
        };
        if self.servers.is_running(&server) && !self.all.sessions.alive().iter().any(uses_it) {
            self.servers.try_request(&server, UNSUBSCRIBE, params_for(uri)).await;
        }
    }

    /// Who has subscribed to `updated`, or to a URI above it, at the server with this label. An
    /// update may name a part of a resource by any URI, so a session that `is_alone` gets them all.
    pub(crate) fn subscribers(
        &self,
        label: &str,
        updated: &str,
        is_alone: bool,
    ) -> BTreeSet<Subscriber> {
        let (by_uri, mut found) = (lock(&self.by_uri), BTreeSet::new());
        for (uri, subscription) in by_uri.iter().filter(|(_, it)| includes(&it.server, label)) {
            let gets_it =
                |it: &&_| covers(uri, updated) || (is_alone && **it == Subscriber::Session);
            found.extend(subscription.subscribers.keys().filter(gets_it));
        }
        found
    }

    /// Subscribes again at a server that has just started.
    pub(crate) async fn restore(&self, caller: &Caller, label: &str) {
        let lost: Vec<_> = lock(&self.by_uri)
            .iter()
            .filter(|(_, it)| it.is_confirmed && !it.subscribers.is_empty())
            .filter(|(_, it)| includes(&it.server, label))
            .map(|(uri, it)| (uri.clone(), it.server.clone()))
            .collect();
        let (registry, ctx) = (&self.servers.registry, ToolCtx::default());
        for (uri, server) in lost {
            if let Err(error) =
                registry.request(&server.name, SUBSCRIBE, params_for(&uri), &ctx).await
            {
                // Removed, or one that crashes the server would restart it forever.
                lock(&self.by_uri).remove(&uri);
                caller.log_error(&format!("the subscription to {uri:?} has ended: {error}"));
            }
        }
    }
}

pub(super) fn params_for(uri: &str) -> Object {
    json::object(&json!({"uri": uri}))
}

fn covers(subscribed: &str, updated: &str) -> bool {
    updated.strip_prefix(subscribed).is_some_and(|rest| {
        rest.is_empty() || subscribed.ends_with('/') || rest.starts_with(['/', '#', '?'])
    })
}
