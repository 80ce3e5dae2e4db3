//! Which instance of which server stands behind each name, for the registry, for each tenant,
//! and for each session that has instances of its own.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use mecha_config::{Definition, Group, Interlock, Permissions};

use super::handle::{Done, ServerHandle, Setting};
use super::pool::{self, Pool};
use super::{Shared, Tenant, no_such_server};

pub(super) struct Table {
    /// The names in use, in order.
    pub(super) names: Vec<String>,
    pub(super) groups: Vec<Group>,
    pub(super) interlock: Interlock,
    /// An instance of every server, for whoever has none of their own.
    pub(super) common: Instances,
    /// Each tenant's instances of the servers that only its own sessions may share.
    pub(super) tenants: BTreeMap<Tenant, Instances>,
    /// The instances of servers with `share = false`, by the isolated session that has them.
    isolated: HashMap<u64, Instances>,
    /// The last number that a tenant or a session was given.
    opened: u64,
    /// Instances whose session or tenant is over, and which may not have ended yet.
    leaving: Vec<ServerHandle>,
}

/// Instances that talk to one host.
pub(super) struct Instances {
    pub(super) shared: Arc<Shared>,
    /// The tenant of the session that has them.
    pub(super) tenant: Option<Tenant>,
    /// What that session may use. `None` is everything.
    pub(super) permissions: Option<Arc<Permissions>>,
    /// Sets their private homes and cached lists apart.
    home_scope: Option<String>,
    /// A name always keeps its supervisor, so that a new server of that name waits for the old to
    /// close.
    handles: HashMap<String, (ServerHandle, Setting)>,
    /// The instance behind each name in use, which is one of these or of the level above.
    pub(super) active: Vec<ServerHandle>,
    pub(super) pools: Arc<[Arc<Pool>]>,
}

impl Table {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        Self {
            names: Vec::new(),
            groups: Vec::new(),
            interlock: Interlock::default(),
            common: Instances::new(shared, None, None),
            tenants: BTreeMap::new(),
            isolated: HashMap::new(),
            opened: 0,
            leaving: Vec::new(),
        }
    }

    /// Brings everyone up to date with the names, the groups and the common instances' settings.
    pub(super) fn update_instances(&mut self, closing: &mut Vec<Done>) {
        let active = self.names.iter().filter_map(|name| self.common.handles.get(name));
        self.common.active = active.map(|(handle, _)| handle.clone()).collect();
        let unprefixed = self.common.shared.config.unprefixed;
        self.common.pools = pool::all(self.common.active.iter(), &self.groups, unprefixed).into();
        for own in self.tenants.values_mut() {
            closing.extend(own.follow(&self.common, &self.common, is_per_tenant));
        }
        for own in self.isolated.values_mut() {
            let above = own.tenant.and_then(|tenant| self.tenants.get(&tenant));
            closing.extend(own.follow(&self.common, above.unwrap_or(&self.common), is_per_session));
        }
    }

    /// Adds a tenant.
    pub(super) fn add_tenant(
        &mut self,
        shared: impl FnOnce(Tenant) -> Arc<Shared>,
        home_scope: String,
    ) -> Tenant {
        self.opened += 1;
        let mut own = Instances::new(shared(Tenant(self.opened)), None, Some(home_scope));
        own.follow(&self.common, &self.common, is_per_tenant);
        self.tenants.insert(Tenant(self.opened), own);
        Tenant(self.opened)
    }

    /// Tells the instances of a tenant and of its sessions to close, as [`close`](Self::close) does.
    pub(super) fn remove_tenant(&mut self, tenant: Tenant) -> Vec<Instances> {
        let sessions = self.isolated.extract_if(|_, own| own.tenant == Some(tenant));
        let all: Vec<_> = sessions.map(|(_, it)| it).chain(self.tenants.remove(&tenant)).collect();
        all.iter().for_each(|own| self.dismiss(own));
        all
    }

    /// What the sessions of a tenant share, or those of none.
    pub(super) fn of_tenant(&self, tenant: Option<Tenant>) -> &Instances {
        tenant.and_then(|tenant| self.tenants.get(&tenant)).unwrap_or(&self.common)
    }

    /// Adds an isolated session, and gives its number. That of a removed tenant is closed.
    pub(super) fn open(&mut self, shared: Arc<Shared>, tenant: Option<Tenant>) -> u64 {
        self.opened += 1;
        if tenant.is_some_and(|tenant| !self.tenants.contains_key(&tenant)) {
            return self.opened;
        }
        let above = self.of_tenant(tenant);
        let mut own = Instances::new(shared, tenant, above.home_scope.clone());
        own.follow(&self.common, above, is_per_session);
        self.isolated.insert(self.opened, own);
        self.opened
    }

    /// Sets what a session may use, and says whether that is a change.
    pub(super) fn restrict(&mut self, number: u64, permissions: Permissions) -> bool {
        let permissions = (permissions != Permissions::all()).then(|| Arc::new(permissions));
        let own = self.isolated.get_mut(&number);
        let Some(own) = own.filter(|own| own.permissions != permissions) else { return false };
        own.permissions = permissions;
        let above = own.tenant.and_then(|tenant| self.tenants.get(&tenant));
        own.follow(&self.common, above.unwrap_or(&self.common), is_per_session);
        own.handles().filter(|it| own.find(&it.name).is_none()).for_each(|it| drop(it.stop()));
        true
    }

    pub(super) fn sessions_of(&self, tenant: Tenant) -> impl Iterator<Item = &Instances> {
        self.isolated.values().filter(move |own| own.tenant == Some(tenant))
    }

    pub(super) fn of_session(&self, number: u64) -> Option<&Instances> {
        self.isolated.get(&number)
    }

    /// Tells a session's instances to close. They hold a host, so drop them once the table is free.
    pub(super) fn close(&mut self, number: u64) -> Option<Instances> {
        let own = self.isolated.remove(&number)?;
        self.dismiss(&own);
        Some(own)
    }

    fn dismiss(&mut self, own: &Instances) {
        own.shared.shut_down.send_replace(true);
        self.leaving.retain(|handle| !handle.is_gone());
        self.leaving.extend(own.handles().cloned());
    }

    /// Tells every instance to close, and gives them all.
    pub(super) fn shut_down(&self) -> impl Iterator<Item = &ServerHandle> {
        self.all().for_each(|instances| _ = instances.shared.shut_down.send_replace(true));
        self.all().flat_map(Instances::handles).chain(&self.leaving)
    }

    /// Every instance of the server of this name.
    pub(super) fn instances_of(&self, name: &str) -> impl Iterator<Item = &ServerHandle> {
        self.all().filter_map(move |instances| Some(&instances.handles.get(name)?.0))
    }

    fn all(&self) -> impl Iterator<Item = &Instances> {
        [&self.common].into_iter().chain(self.tenants.values()).chain(self.isolated.values())
    }
}

fn is_per_tenant(definition: &Definition) -> bool {
    definition.share && !definition.share_across_credentials
}

fn is_per_session(definition: &Definition) -> bool {
    !definition.share
}

impl Instances {
    fn new(shared: Arc<Shared>, tenant: Option<Tenant>, home_scope: Option<String>) -> Self {
        let (handles, active, pools) = Default::default();
        Self { shared, tenant, permissions: None, home_scope, handles, active, pools }
    }

    pub(super) fn handles(&self) -> impl Iterator<Item = &ServerHandle> {
        self.handles.values().map(|(handle, _)| handle)
    }

    pub(super) fn setting(&self, name: &str) -> Option<&Setting> {
        self.handles.get(name).map(|(_, setting)| setting)
    }

    /// The instance in use, by its name or else its label.
    pub(super) fn find(&self, server: &str) -> Option<&ServerHandle> {
        let named = self.active.iter().find(|handle| handle.name == server);
        named.or_else(|| self.active.iter().find(|handle| handle.label() == server))
    }

    /// Gives a name this setting. If that changes a server, returns what resolves once the old one
    /// is closed.
    pub(super) fn set(&mut self, name: &str, setting: Setting) -> Option<Done> {
        let Some((handle, present)) = self.handles.get_mut(name) else {
            let handle = ServerHandle::spawn(name, setting.clone(), self.shared.clone());
            self.handles.insert(name.to_owned(), (handle, setting));
            return None;
        };
        if matches!((&*present, &setting), (Ok(present), Ok(new)) if present == new) {
            return None;
        }
        *present = setting.clone();
        Some(handle.configure(setting))
    }

    /// Gives a name that is in use this setting, and leaves its server running.
    pub(super) fn stage(&mut self, name: &str, setting: Setting) {
        if let Some((handle, present @ Ok(_))) = self.handles.get_mut(name) {
            present.clone_from(&setting);
            handle.stage(setting);
        }
    }

    /// Keeps an instance of each of the `common` servers that `is_own`, and uses those of the level
    /// `above` for the others.
    fn follow(
        &mut self,
        common: &Self,
        above: &Self,
        is_own: fn(&Definition) -> bool,
    ) -> Vec<Done> {
        let mut closing = Vec::new();
        for (name, (_, setting)) in &common.handles {
            if let Some(definition) = setting.as_ref().ok().filter(|it| is_own(it)) {
                let mut own = definition.clone();
                if self.home_scope.is_some() {
                    Arc::make_mut(&mut own).server.home_scope.clone_from(&self.home_scope);
                }
                closing.extend(self.set(name, Ok(own)));
            } else if self.has(name) {
                closing.extend(self.set(name, Err(no_such_server(name))));
            }
        }
        let handles = &self.handles;
        let own = |shared: &ServerHandle| {
            handles
                .get(&shared.name)
                .filter(|(_, setting)| setting.is_ok())
                .map(|(handle, _)| handle)
        };
        self.active =
            above.active.iter().map(|handle| own(handle).unwrap_or(handle).clone()).collect();
        self.pools = above.pools.iter().map(|pool| pool.with(own)).collect();
        if let Some(permissions) = &self.permissions {
            self.active = self.permitted(permissions);
            self.pools = self.pools.iter().filter_map(|pool| pool.under(permissions)).collect();
        }
        closing
    }

    /// Those in use of which `permissions` allow anything.
    pub(super) fn permitted(&self, permissions: &Permissions) -> Vec<ServerHandle> {
        let pools = self.pools.iter().filter(|pool| permissions.allows_any_of(&pool.name));
        let names: HashSet<_> = pools.flat_map(|pool| &pool.members).map(|it| &it.name).collect();
        self.active.iter().filter(|handle| names.contains(&handle.name)).cloned().collect()
    }

    /// Whether one of these is in use under `name`.
    pub(super) fn has(&self, name: &str) -> bool {
        self.setting(name).is_some_and(Result::is_ok)
    }
}
