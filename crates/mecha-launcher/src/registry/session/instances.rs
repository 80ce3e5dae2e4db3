//! The instances that a session uses, some of which may be its own.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use mecha_mcp::{McpError, McpErrorKind};
use serde_json::value::RawValue;

use super::{Inner, Session};
use crate::registry::handle::ServerHandle;
use crate::registry::pool::Pool;
use crate::registry::table::Instances;
use crate::registry::{Changes, State, wait_for_exit};

impl Session {
    /// Listens, from now on, for this session's list of tools to change.
    pub fn changes(&self) -> Changes {
        let mut changes = self.0.registry.changes();
        let table = self.0.registry.table();
        if let Some(own) = self.0.number.and_then(|number| table.of_session(number)) {
            changes
                .0
                .extend([own, table.of_tenant(own.tenant)].map(|it| it.shared.changed.subscribe()));
        }
        changes
    }

    /// Sends a notification to every running server that it uses, shared or its own.
    pub fn notify(&self, method: &str, params: Option<&RawValue>) {
        self.instances(|all| all.active.iter().for_each(|handle| handle.notify(method, params)));
    }

    /// Sends one of them a notification, if it is running.
    pub fn notify_one(&self, server: &str, method: &str, params: Option<&RawValue>) {
        self.instances(|all| all.find(server).map(|handle| handle.notify(method, params)));
    }

    /// The state of the instance that it uses, by the server's name or label.
    pub fn state(&self, server: &str) -> Option<State> {
        self.instances(|all| all.find(server).map(ServerHandle::state))?
    }

    /// Whether the instance that it uses, by the server's name or label, is its alone.
    pub fn owns(&self, server: &str) -> bool {
        let is_own = |own: &Instances| own.find(server).is_some_and(|handle| own.has(&handle.name));
        self.0.number.is_some() && self.instances(is_own) == Some(true)
    }

    /// Whether both sessions use the same instance of a server, by its name or label.
    pub fn shares_with(&self, other: &Self, server: &str) -> bool {
        let used = |session: &Self| session.instances(|all| all.find(server).cloned())?;
        used(self).zip(used(other)).is_some_and(|(own, others)| own.is(&others))
    }

    /// Closes its own instances and waits for them. Afterwards it, its clones and its tools list
    /// and call nothing. It is safe to repeat, and goes on even if it is dropped.
    ///
    /// Dropping the last of them does the same without waiting.
    pub async fn close(&self) {
        let gone =
            self.0.end().iter().flat_map(Instances::handles).map(ServerHandle::gone).collect();
        wait_for_exit(gone).await;
    }

    pub(super) fn pools(&self) -> Result<Arc<[Arc<Pool>]>, McpError> {
        self.instances(|all| all.pools.clone()).ok_or_else(|| {
            McpError::new(McpErrorKind::Closed, "the session has been closed".into())
        })
    }

    /// Reads its instances, unless it is closed.
    pub(super) fn instances<T>(&self, read: impl FnOnce(&Instances) -> T) -> Option<T> {
        let table = self.0.registry.table();
        let instances = self.0.number.map_or(Some(&table.common), |own| table.of_session(own));
        instances.filter(|_| !self.0.closed.load(Ordering::Relaxed)).map(read)
    }
}

impl Inner {
    fn end(&self) -> Option<Instances> {
        self.closed.store(true, Ordering::Relaxed);
        self.registry.table().close(self.number?)
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        self.end();
    }
}
