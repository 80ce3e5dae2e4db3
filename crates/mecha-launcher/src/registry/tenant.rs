//! Tenants: sets of sessions that share their instances with no other set. The gateway has one for
//! each credential.

use std::sync::Arc;

use mecha_mcp::Host;

use super::{Ask, Registry, Session, State};

/// A tenant of the registry that gave it. It lasts as long as that does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tenant(pub(super) usize);

impl Registry {
    /// Adds a tenant, which gets its own instance of each server that is not shared across
    /// credentials. Those, and its sessions' own, have the private homes of `home_scope`. `host`
    /// makes what answers and hears them, and must not use the registry.
    pub fn add_tenant(
        &self,
        home_scope: String,
        host: impl FnOnce(Tenant) -> Arc<dyn Host>,
    ) -> Tenant {
        let mut table = self.table();
        let tenant = Tenant(table.tenants.len());
        table.add_tenant(self.0.shared.with_host(host(tenant)), home_scope);
        tenant
    }

    /// An [isolated session](Self::isolated_session) of a tenant, or of none.
    pub fn tenant_session(
        &self,
        tenant: Option<Tenant>,
        ask: Option<Arc<dyn Ask>>,
        host: Arc<dyn Host>,
    ) -> Session {
        let mut table = self.table();
        let number = table.open(self.0.shared.with_host(host), tenant);
        Session::new(self.clone(), ask, Some(number))
    }

    /// The [states](Self::states) of the instances that a tenant's sessions share.
    pub fn tenant_states(&self, tenant: Option<Tenant>) -> Vec<(String, State)> {
        let table = self.table();
        table
            .of_tenant(tenant)
            .active
            .iter()
            .map(|handle| (handle.label(), handle.state()))
            .collect()
    }
}
