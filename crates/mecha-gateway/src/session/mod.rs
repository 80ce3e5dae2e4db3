//! One client's session, apart from any transport: bodies come in, and messages go out.
//!
//! Stateless requests have no session of their own. One of these stands for their credential.

pub(crate) mod inbound;
mod replies;
mod requests;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::FutureExt;
use mecha::config::Permissions;
use mecha::registry::Tenant;
use tokio::sync::{Mutex, Notify};

use self::requests::PendingRequests;
use crate::client::{Client, Outbox};
use crate::dispatch::Dispatcher;
use crate::gateway::Gateway;
use crate::router::SessionRouter;
use crate::sync::WeakList;

/// Dropping it closes it.
pub(crate) struct Session {
    pub(crate) client: Arc<Client>,
    pub(crate) dispatcher: Arc<Dispatcher>,
    router: SessionRouter,
    /// The router knows it, from its first `initialize` or stateless request on.
    is_registered: AtomicBool,
    requests: Arc<PendingRequests>,
    /// Held until `initialize` is answered.
    initializing: Arc<Mutex<()>>,
    exchanges: WeakList<Outbox>,
    closed: Arc<Notify>,
}

impl Session {
    pub(crate) fn new(
        gateway: &Gateway,
        tenant: Option<Tenant>,
        permissions: Permissions,
    ) -> Arc<Self> {
        let (dispatcher, closed) =
            (gateway.dispatcher(tenant, permissions), Arc::new(Notify::new()));
        tokio::spawn(dispatcher.clone().run(closed.clone()));
        Arc::new(Self {
            client: dispatcher.session.client.clone(),
            dispatcher,
            router: gateway.router.clone(),
            is_registered: AtomicBool::new(false),
            requests: PendingRequests::new(&gateway.limits),
            initializing: Arc::default(),
            exchanges: WeakList::default(),
            closed,
        })
    }

    /// Says whether this is the first time.
    fn register(&self) -> bool {
        let is_first = !self.is_registered.swap(true, Ordering::Relaxed);
        if is_first {
            self.router.add(&self.dispatcher);
        }
        is_first
    }

    /// Waits until it can take another message.
    pub(crate) async fn ready(&self) {
        drop(self.initializing.lock().await);
        self.client.outbox.writable().await;
    }

    /// The next message that belongs to no exchange, or `None` once it is closed and all are read.
    pub(crate) async fn next(&self) -> Option<String> {
        Some(self.client.outbox.next().await?.text)
    }

    /// How many bytes wait to be read, on its own stream and in its exchanges.
    pub(crate) fn backlog(&self) -> usize {
        self.exchanges.alive().iter().chain([&self.client.outbox]).map(|it| it.bytes()).sum()
    }

    /// Whether it has no request in flight.
    pub(crate) fn is_idle(&self) -> bool {
        self.requests.drained().now_or_never().is_some()
    }

    /// Stops waiting for the client, and waits until its requests are answered. Safe to cancel.
    pub(crate) async fn drain(&self) {
        self.dispatcher.disconnect();
        self.requests.drained().await;
    }

    /// Cancels every pending request, and ends the session.
    pub(crate) fn close(&self) {
        self.requests.close();
        // So that a late request does not add it to the router again.
        self.is_registered.store(true, Ordering::Relaxed);
        self.router.remove(&self.dispatcher);
        self.dispatcher.disconnect();
        self.client.outbox.close();
        self.closed.notify_one();
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.close();
    }
}
