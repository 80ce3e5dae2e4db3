//! Which servers there are, kept so that routing a request does not list them all again.

use std::sync::Arc;
use std::time::Duration;

use mecha::registry::{Catalog, Served};
use mecha::tool::Tool;
use tokio::time::Instant;

use super::Features;
use crate::lock;

/// How long a server that failed is left out before it is tried again.
const RETRY: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Kept {
    /// How often the servers may have changed.
    changes: u64,
    last: Option<Snapshot>,
}

struct Snapshot {
    catalog: Arc<Catalog>,
    /// How many changes there had been when it was asked for.
    changes: u64,
    taken: Instant,
}

impl Kept {
    fn unchanged(&self) -> Option<&Snapshot> {
        self.last.as_ref().filter(|last| last.changes == self.changes)
    }

    fn current(&self) -> Option<Arc<Catalog>> {
        let last = self.unchanged()?;
        let holds = last.catalog.failures.is_empty() || last.taken.elapsed() < RETRY;
        holds.then(|| last.catalog.clone())
    }
}

impl Features {
    /// Asks the registry, which starts the servers whose lists it does not have.
    pub(super) async fn fresh_catalog(&self) -> Arc<Catalog> {
        self.fresh_catalog_and_tools().await.0
    }

    /// The tools come apart, since every session keeps its catalog and routing needs none of them.
    pub(super) async fn fresh_catalog_and_tools(&self) -> (Arc<Catalog>, Vec<Arc<dyn Tool>>) {
        let changes = lock(&self.catalog).changes;
        let mut catalog = self.servers.list().await;
        let tools = std::mem::take(&mut catalog.tools);
        let catalog = Arc::new(catalog);
        lock(&self.catalog).last =
            Some(Snapshot { catalog: catalog.clone(), changes, taken: Instant::now() });
        (catalog, tools)
    }

    pub(super) async fn catalog(&self) -> Arc<Catalog> {
        let current = lock(&self.catalog).current();
        match current {
            Some(catalog) => catalog,
            None => self.fresh_catalog().await,
        }
    }

    /// The catalog to route a request by. It does not wait for a server that failed to be tried again.
    pub(super) async fn routing_catalog(&self) -> Arc<Catalog> {
        let unchanged = lock(&self.catalog).unchanged().map(|last| last.catalog.clone());
        match unchanged {
            Some(catalog) => catalog,
            None => self.fresh_catalog().await,
        }
    }

    /// The last catalog, however old. It starts nothing.
    pub(super) fn last_catalog(&self) -> Option<Arc<Catalog>> {
        lock(&self.catalog).last.as_ref().map(|last| last.catalog.clone())
    }

    /// The server or group that `is_it`, looked for in the last catalog first.
    pub(super) async fn find(&self, is_it: impl Fn(&Served) -> bool) -> Option<Served> {
        let look = |catalog: Arc<Catalog>| catalog.servers.iter().find(|it| is_it(it)).cloned();
        match self.last_catalog().and_then(look) {
            Some(server) => Some(server),
            None => look(self.fresh_catalog().await),
        }
    }

    pub(super) fn outdate_catalog(&self) {
        lock(&self.catalog).changes += 1;
    }
}

/// Whether `label` is that of the server, or of a member of the group.
pub(super) fn includes(server: &Served, label: &str) -> bool {
    server.label == label || server.members.iter().any(|member| member == label)
}
