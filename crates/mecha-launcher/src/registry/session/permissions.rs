//! What a session may use. A forbidden server is not among its pools, and a forbidden tool is not in
//! its pool's list, so both are unknown to it. Each request is checked again as it goes out.

use std::hash::{DefaultHasher, Hash, Hasher};

use mecha_config::Permissions;
use mecha_mcp::McpError;

use super::Session;
use crate::registry::methods::refusal;
use crate::registry::pool::Pool;

/// The methods that calling tools takes, beside the call itself.
const FOR_TOOLS: [&str; 7] = [
    "ping",
    "tools/list",
    "tasks/cancel",
    "tasks/get",
    "tasks/list",
    "tasks/result",
    "tasks/update",
];

impl Session {
    /// Sets what an [isolated session](crate::registry::Registry::isolated_session) may use from now
    /// on, and says whether that is a change. At first it may use everything.
    ///
    /// Any other session has no permissions of its own. This leaves it as it is.
    pub fn restrict(&self, permissions: Permissions) -> bool {
        self.0.number.is_some_and(|number| self.0.registry.table().restrict(number, permissions))
    }

    /// Whether it may use anything of a server, by its name or label.
    pub fn may_use_any_of(&self, server: &str) -> bool {
        self.instances(|all| all.permissions.is_none() || all.find(server).is_some()) == Some(true)
    }

    /// Whether it may use more of that server than tools.
    pub fn may_use_all_of(&self, server: &str) -> bool {
        self.instances(|all| {
            let whole = all.pools.iter().filter(|pool| pool.only_tools.is_none());
            let mut members = whole.flat_map(|pool| &pool.members);
            all.permissions.is_none()
                || all.find(server).is_some_and(|own| members.any(|it| it.is(own)))
        }) == Some(true)
    }

    /// A number that changes with the servers that it may use. It tells their
    /// [changes](Self::changes) from those of the others. `None` if it may use everything.
    pub fn fingerprint(&self) -> Option<u64> {
        let pools = self.instances(|all| all.permissions.as_ref().map(|_| all.pools.clone()))??;
        let mut hasher = DefaultHasher::new();
        for pool in &*pools {
            for member in &pool.members {
                (&pool.name, &member.name, member.changes()).hash(&mut hasher);
            }
        }
        Some(hasher.finish())
    }

    pub(super) fn is_permitted(&self, allows: impl FnOnce(&Permissions) -> bool) -> bool {
        self.instances(|all| all.permissions.as_deref().is_none_or(allows)) != Some(false)
    }

    pub(super) fn check_method(&self, pool: &Pool, method: &str) -> Result<(), McpError> {
        let allows = |permissions: &Permissions| match FOR_TOOLS.contains(&method) {
            true => permissions.allows_any_of(&pool.name),
            false => permissions.allows_all_of(&pool.name),
        };
        self.is_permitted(allows).then_some(()).ok_or_else(|| refusal(method, "it is not offered"))
    }
}
