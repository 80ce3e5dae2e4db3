//! Where a group of our own may go in cgroup v2.
//!
//! Only the root can both hold processes and give controllers to children. Anywhere else the
//! server's group has to be a sibling of the caller's, since the caller is never moved.

use std::path::Path;

use super::group::{read, write};
use super::hierarchy::Hierarchy;
use super::limit::Limit;
use super::refusal::{DELEGATE, Refusal};

/// The limits of the caller's own group that a sibling would not be under.
const CEILINGS: [&str; 7] = [
    "memory.max",
    "memory.high",
    "memory.swap.max",
    "cpu.max",
    "pids.max",
    "io.max",
    "cpuset.cpus",
];

const LEAF: &str = "run the launcher in a child, without limits of its own, of a cgroup that is delegated to its user";

/// The group in which to make the server's, with the controllers of `limits` enabled for it.
pub(super) fn parent<'h>(
    hierarchy: &'h Hierarchy,
    limits: &[Limit],
    systemd: bool,
) -> Result<&'h Path, Refusal> {
    let own = hierarchy.own.as_path();
    let refuse = |why: &str| Refusal::new(format!("the cgroup {} {why}", own.display()), LEAF);
    // The top of a cgroup namespace looks like the root, but has this file.
    let is_root = !own.join("cgroup.type").exists();
    let parent = hierarchy.lineage().nth(usize::from(!is_root));
    let parent = parent.ok_or_else(|| refuse("has processes, so it cannot limit a child"))?;
    // systemd is the only writer of its root, its slices and whatever holds one of its units.
    if is_unit(own, &["scope", "service"])
        || is_unit(parent, &["slice"])
        || (systemd && parent == hierarchy.mount)
    {
        return Err(refuse("is managed by systemd"));
    }
    if let Some(file) = CEILINGS.iter().find(|file| !is_root && binds(&own.join(file))) {
        return Err(refuse(&format!("sets {file}, which a group beside it would escape")));
    }
    enable(parent, limits)?;
    Ok(parent)
}

fn is_unit(dir: &Path, kinds: &[&str]) -> bool {
    dir.extension().is_some_and(|ending| kinds.iter().any(|kind| ending == *kind))
}

fn binds(file: &Path) -> bool {
    read(file).is_ok_and(|value| value.split(' ').next().is_some_and(|n| !["", "max"].contains(&n)))
}

fn enable(parent: &Path, limits: &[Limit]) -> Result<(), Refusal> {
    let missing_from = |file: &str| {
        let listed = read(&parent.join(file))?;
        let wanted = limits.iter().map(|limit| limit.controller());
        Ok(wanted.filter(|name| !listed.split(' ').any(|has| has == *name)).collect::<Vec<_>>())
    };
    if let Some(name) = missing_from("cgroup.controllers")?.first() {
        let cause = format!("the cgroup {} has no {name} controller", parent.display());
        return Err(Refusal::new(cause, format!("{DELEGATE} with that controller")));
    }
    match missing_from("cgroup.subtree_control")?.as_slice() {
        [] => Ok(()),
        // Enabling `cpu` or `pids` would succeed here, and turn the group into a threaded one.
        _ if parent.join("cgroup.type").exists()
            && !read(&parent.join("cgroup.procs"))?.is_empty() =>
        {
            let dir = parent.display();
            let cause = format!("the cgroup {dir} has processes, so it cannot limit a child");
            Err(Refusal::new(cause, "move those processes into a child of it"))
        }
        names => write(&parent.join("cgroup.subtree_control"), &format!("+{}", names.join(" +"))),
    }
}
