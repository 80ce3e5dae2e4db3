//! The servers as one session sees them. Its catalog is cached, so that routing lists nothing.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use mecha::config::Limits;
use mecha::mcp::{Object, ServerInfo};
use mecha::registry::{self, Catalog, OnlyServer, Served, State};
use mecha::tool::{Tool, ToolCtx};
use mecha_state::lock;
use tokio::time::Instant;

use super::in_flight::{InFlightTable, SessionKey};

/// How long a server that failed is left out of lists before it is tried again.
const RETRY_INTERVAL: Duration = Duration::from_secs(10);
/// How long a server may take to set a log level, or to end a subscription.
const BEST_EFFORT_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) struct Servers {
    pub(crate) key: SessionKey,
    /// It has this client's interlock.
    pub(crate) registry: registry::Session,
    pub(crate) in_flight: Arc<InFlightTable>,
    pub(crate) limits: Limits,
    pub(crate) cache: Cache,
    /// The registry's, when the client was last told of a change.
    pub(crate) fingerprint: Mutex<Option<u64>>,
    /// There is one server, under its own names, and the gateway stands in for it.
    pub(crate) is_transparent: bool,
}

#[derive(Default)]
pub(crate) struct Cache {
    /// How often the servers may have changed.
    generation: AtomicU64,
    /// The last catalog, the generation in which it was asked for, and when it came.
    catalog: Mutex<Option<(Arc<Catalog>, u64, Instant)>>,
    /// The last failure to list each server, so that it is logged once.
    pub(super) failures: Mutex<HashMap<String, String>>,
}

impl Servers {
    /// The server that the gateway stands in for, if it is transparent.
    pub(crate) fn only(&self) -> Option<OnlyServer<'_>> {
        self.is_transparent.then(|| self.registry.only_server())?
    }

    /// What that server said of itself.
    pub(crate) fn only_info(&self) -> Option<Arc<ServerInfo>> {
        self.only()?.info()
    }

    pub(crate) fn is_only_running(&self) -> bool {
        self.only().is_some_and(|only| self.registry.state(&only.label()) == Some(State::Ready))
    }

    /// Whether that server has no other client, so that it and this one see each other as they are.
    pub(crate) fn is_exclusive(&self) -> bool {
        self.only().is_some_and(|only| self.has_to_itself(&only.label()))
    }

    pub(crate) fn has_to_itself(&self, label: &str) -> bool {
        self.in_flight.has_one_client() || self.registry.owns(label)
    }

    /// Asks the registry, which starts the servers whose lists it does not have. The tools are
    /// taken out of the catalog, since every session caches that and routing needs none of them.
    pub(crate) async fn refresh(&self) -> (Arc<Catalog>, Vec<Arc<dyn Tool>>) {
        let generation = self.cache.generation.load(Ordering::Acquire);
        let mut catalog = self.registry.list().await;
        let tools = std::mem::take(&mut catalog.tools);
        let catalog = Arc::new(catalog);
        *lock(&self.cache.catalog) = Some((catalog.clone(), generation, Instant::now()));
        (catalog, tools)
    }

    /// Whether a change in the registry may be one of a server that this session may use.
    pub(crate) fn may_have_changed(&self) -> bool {
        let now = self.registry.fingerprint();
        std::mem::replace(&mut *lock(&self.fingerprint), now) != now || now.is_none()
    }

    pub(crate) fn invalidate(&self) {
        self.cache.generation.fetch_add(1, Ordering::Release);
    }

    pub(crate) async fn catalog(&self) -> Arc<Catalog> {
        self.cached(RETRY_INTERVAL).await
    }

    /// The catalog to route a request by. It does not wait for a failed server to be tried again.
    pub(crate) async fn routing_catalog(&self) -> Arc<Catalog> {
        self.cached(Duration::MAX).await
    }

    async fn cached(&self, retry_after: Duration) -> Arc<Catalog> {
        let last = lock(&self.cache.catalog).clone().filter(|(catalog, generation, when)| {
            *generation == self.cache.generation.load(Ordering::Acquire)
                && (catalog.failures.is_empty() || when.elapsed() < retry_after)
        });
        match last {
            Some((catalog, ..)) => catalog,
            None => self.refresh().await.0,
        }
    }

    /// The server or group that [`includes`] this label, from the last catalog if that has it.
    pub(crate) async fn find(&self, label: &str) -> Option<Served> {
        let find = |all: &Catalog| all.servers.iter().find(|it| includes(it, label)).cloned();
        let known = lock(&self.cache.catalog).as_ref().and_then(|(catalog, ..)| find(catalog));
        match known {
            Some(server) => Some(server),
            None => find(&self.refresh().await.0),
        }
    }

    pub(crate) fn is_running(&self, server: &Served) -> bool {
        server.members.iter().any(|it| matches!(self.registry.state(it), Some(State::Ready)))
    }

    /// Sends a request of the gateway's own, whose failure the client need not know of.
    pub(crate) async fn try_request(&self, server: &Served, method: &str, params: Object) {
        let ctx = ToolCtx { timeout: Some(BEST_EFFORT_TIMEOUT), ..Default::default() };
        if let Err(error) = self.registry.request(&server.name, method, params, &ctx).await {
            tracing::debug!("{error}");
        }
    }
}

/// Whether `label` is that of the server, or of a member of the group.
pub(crate) fn includes(server: &Served, label: &str) -> bool {
    server.label == label || server.members.iter().any(|member| member == label)
}
