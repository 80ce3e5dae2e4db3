//! What is particular to cgroup v1, where the server's group is a child of the caller's.
//!
//! systemd gives no v1 controller to a user's manager, so it is not asked. If the caller is one of
//! its units and lacks `Delegate=yes`, systemd may move the server out of this group.

use super::hierarchy::Hierarchy;
use super::limit::{Limit, cpu_share, no_more};

/// Lowers a processor quota to that of a group above: v1 rejects a child that asks for more.
pub(super) fn within_ancestors(hierarchy: &Hierarchy, limits: &[Limit]) -> Vec<Limit> {
    let lower = |limit: &Limit| {
        let Limit::Cpu { quota, period } = *limit else { return *limit };
        let above = hierarchy.lineage().filter_map(|dir| cpu_share(dir, hierarchy.version));
        let tighter = |least, next| if no_more(least, next) { least } else { next };
        let (quota, period) = above.fold((quota, period), tighter);
        Limit::Cpu { quota, period }
    };
    limits.iter().map(lower).collect()
}
