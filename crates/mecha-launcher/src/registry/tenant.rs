//! Tenants: sets of sessions that share their instances with no other set. The gateway has one for
//! each credential.

use std::sync::Arc;

use mecha_config::Permissions;
use mecha_mcp::Host;

use super::{Ask, Registry, Session, State};

/// A tenant of the registry that gave it. It lasts until it is removed, or as long as that does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tenant(pub(super) u64);

impl Registry {
    /// Adds a tenant, which gets its own instance of each server that is not shared across
    /// credentials. Those, and its sessions' own, have the private homes of `home_scope`. `host`
    /// makes what answers and hears them, and must not use the registry.
    pub fn add_tenant(
        &self,
        home_scope: String,
        host: impl FnOnce(Tenant) -> Arc<dyn Host>,
    ) -> Tenant {
        self.add_named_tenant(None, home_scope, host)
    }

    /// The same, where the events of its calls and of its own instances name `caller`.
    pub fn add_named_tenant(
        &self,
        caller: Option<&str>,
        home_scope: String,
        host: impl FnOnce(Tenant) -> Arc<dyn Host>,
    ) -> Tenant {
        let mut table = self.table();
        table.add_tenant(|tenant| self.0.shared.with_host(host(tenant), caller), home_scope)
    }

    /// Closes a tenant's sessions and instances, without waiting for them. Its private homes stay.
    pub fn remove_tenant(&self, tenant: Tenant) {
        let _dropped_once_the_table_is_free = self.table().remove_tenant(tenant);
    }

    /// Stops a tenant's instances that neither `permissions` nor those of any of its sessions allow.
    pub fn stop_forbidden(&self, tenant: Tenant, permissions: &Permissions) {
        let table = self.table();
        let Some(own) = table.tenants.get(&tenant) else { return };
        let permitted = own.permitted(permissions);
        for handle in own.handles().filter(|handle| handle.state() != State::Cold) {
            let mut in_use = table.sessions_of(tenant).flat_map(|it| &it.active).chain(&permitted);
            if !in_use.any(|it| it.is(handle)) {
                drop(handle.stop());
            }
        }
    }

    /// An [isolated session](Self::isolated_session) of a tenant, or of none.
    pub fn tenant_session(
        &self,
        tenant: Option<Tenant>,
        ask: Option<Arc<dyn Ask>>,
        host: Arc<dyn Host>,
    ) -> Session {
        let mut table = self.table();
        let shared = table.of_tenant(tenant).shared.with_host(host, None);
        let events = shared.config.events.clone();
        Session::new(self.clone(), ask, Some(table.open(shared, tenant)), events)
    }

    /// The [states](Self::states) of the instances that a tenant's sessions share.
    pub fn tenant_states(&self, tenant: Option<Tenant>) -> Vec<(String, State)> {
        self.permitted_states(tenant, &Permissions::all())
    }

    /// The same for the servers of which `permissions` allow anything.
    pub fn permitted_states(
        &self,
        tenant: Option<Tenant>,
        permissions: &Permissions,
    ) -> Vec<(String, State)> {
        let permitted = self.table().of_tenant(tenant).permitted(permissions);
        permitted.iter().map(|handle| (handle.label(), handle.state())).collect()
    }
}
