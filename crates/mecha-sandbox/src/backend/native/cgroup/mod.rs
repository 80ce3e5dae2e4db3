//! Resource limits: puts the helper in control groups before it starts anything.
//!
//! Each controller lives in one hierarchy. In cgroup v2 the group is ours where there is a delegated
//! place for it, and otherwise a scope of systemd's. In cgroup v1 it is a child of the caller's own.
//! Whoever set a limit, it counts only once the kernel's files show it.

mod group;
mod hierarchy;
mod limit;
mod oom;
mod refusal;
mod systemd;
#[cfg(test)]
#[cfg(target_os = "linux")]
mod tests;
mod v1;
mod v2;

use std::path::Path;

use mecha_env::HostEnv;
use mecha_state::walk::Tainted;

use self::group::Group;
use self::hierarchy::{Hierarchy, Version};
use self::limit::Limit;
use self::oom::Kills;
use self::refusal::Refusal;
use self::systemd::Manager;
use crate::SandboxError;
use crate::plan::Resources;

/// The groups that hold one server. Dropping it removes those that are empty.
#[derive(Debug, Default)]
pub(super) struct Cgroup {
    groups: Vec<Group>,
    kills: Option<Kills>,
}

impl Cgroup {
    /// Puts process `pid`, which has no child yet, under these limits and reads them back.
    pub(super) async fn confine(
        pid: u32,
        resources: &Resources,
        env: &HostEnv,
        tainted: &Tainted,
    ) -> Result<Self, SandboxError> {
        let mut cgroup = Self::default();
        let limits = Limit::all(resources);
        if limits.is_empty() {
            return Ok(cgroup);
        }
        let host = Host::this();
        let (mut made, mut scope) = (Vec::new(), None);
        for (hierarchy, limits) in host.hierarchies(pid, &limits, tainted)? {
            match (make(&host, &hierarchy, &limits), hierarchy.version) {
                (Ok(group), _) => made.push((group, hierarchy.version, limits)),
                (Err(refusal), Version::V1) => return Err(refusal.of(&limits)),
                (Err(refusal), Version::V2) => scope = Some((refusal, limits)),
            }
        }
        if let Some((first, limits)) = scope {
            let started =
                async { Manager::find(env, tainted)?.confine(&host, pid, &limits).await }.await;
            let dir = started.map_err(|second| first.and(second).of(&limits))?;
            cgroup.kills = Limit::has_memory(&limits).then(|| Kills::of_scope(&dir));
        }
        // Entering comes last, because a group with a process in it cannot be removed.
        for (group, version, limits) in made {
            group.enter(pid).map_err(|refusal| refusal.of(&limits))?;
            if Limit::has_memory(&limits) {
                cgroup.kills = Some(Kills::of_group(group.dir(), version));
            }
            cgroup.groups.push(group);
        }
        Ok(cgroup)
    }

    /// Whether the kernel killed a process of the server's for lack of memory.
    pub(super) fn was_out_of_memory(&self) -> bool {
        self.kills.as_ref().is_some_and(Kills::any)
    }
}

/// An empty group of our own that has these limits.
fn make(host: &Host, hierarchy: &Hierarchy, limits: &[Limit]) -> Result<Group, Refusal> {
    let (parent, limits) = match hierarchy.version {
        Version::V1 => (hierarchy.own.as_path(), v1::within_ancestors(hierarchy, limits)),
        Version::V2 => (v2::parent(hierarchy, limits, host.has_systemd())?, limits.to_vec()),
    };
    let group = Group::make(parent)?;
    for limit in limits {
        limit.write(group.dir(), hierarchy.version)?;
        limit.verify(group.dir(), hierarchy.version, host.has_swap())?;
    }
    Ok(group)
}

/// The machine, as the files below its root describe it.
struct Host<'a> {
    root: &'a Path,
}

impl Host<'_> {
    fn this() -> Self {
        Self { root: Path::new("/") }
    }

    fn has_systemd(&self) -> bool {
        self.root.join("run/systemd/system").is_dir()
    }

    fn has_swap(&self) -> bool {
        crate::host::has_swap(self.root)
    }

    /// Where process `pid` is now in the hierarchy that has `controller`.
    fn hierarchy(&self, pid: u32, controller: &str) -> Result<Hierarchy, Refusal> {
        let groups = group::read(&self.root.join(format!("proc/{pid}/cgroup")))?;
        let mounts = group::read(&self.root.join("proc/self/mountinfo"))?;
        Hierarchy::find(controller, &groups, &mounts).ok_or_else(|| {
            Refusal::new(
                format!("no mounted cgroup hierarchy has the {controller} controller"),
                "mount the cgroup file system at /sys/fs/cgroup",
            )
        })
    }

    /// The limits, sorted by the hierarchy that has their controller.
    fn hierarchies(
        &self,
        pid: u32,
        limits: &[Limit],
        tainted: &Tainted,
    ) -> Result<Vec<(Hierarchy, Vec<Limit>)>, SandboxError> {
        let mut sorted = Vec::<(Hierarchy, Vec<Limit>)>::new();
        for &limit in limits {
            let found = self.hierarchy(pid, limit.controller());
            let found = found.and_then(|found| found.out_of_reach(tainted));
            let found = found.map_err(|refusal| refusal.of(&[limit]))?;
            match sorted.iter_mut().find(|(hierarchy, _)| *hierarchy == found) {
                Some((_, limits)) => limits.push(limit),
                None => sorted.push((found, vec![limit])),
            }
        }
        Ok(sorted)
    }
}
