//! How a plan differs when a container carries it out.

use std::path::Path;

use mecha_config::{McpServerConfig, SandboxConfig};

use super::tree::{Tree, View};
use super::{Mount, MountKind, Network, Plan};
use crate::SandboxError;
use crate::host::{ContainerHost, Facts};

/// A container that brings this table needs nothing of the engine's networking.
pub(crate) const HOSTS: &str = "/etc/hosts";
/// Where an argument more likely means the image's files than the host's.
const OF_THE_IMAGE: [&str; 7] = ["/usr", "/bin", "/sbin", "/lib", "/etc", "/opt", "/var/lib"];

/// Refuses what this engine cannot do.
pub(crate) fn check_engine(
    policy: &SandboxConfig,
    facts: &Facts,
    container: &ContainerHost,
) -> Result<(), SandboxError> {
    if container.remote && facts.paths.granted().next().is_some() {
        return Err(SandboxError::confinement("the engine is on another machine, where a workspace or mount would be that machine's path")
            .with_help("use an engine on this machine, or --no-workspace and --ephemeral with no --ro or --rw"));
    }
    if container.remote && !policy.ephemeral {
        return Err(SandboxError::confinement(
            "the engine is on another machine, where the server's private home is not",
        )
        .with_help("use --ephemeral, or an engine on this machine"));
    }
    let is_root = policy.user.map_or(container.engine.rootless, |user| user.uid == 0);
    let is_limited = policy.memory.is_some() || policy.cpus.is_some() || policy.pids.is_some();
    if container.engine.remapped && is_root && is_limited {
        return Err(SandboxError::confinement(
            "an engine that remaps users lets uid 0 write its own cgroup, and so lift its limits",
        )
        .with_help("name another user with --user"));
    }
    let asked = [
        ("--memory", policy.memory.is_some()),
        ("--cpus", policy.cpus.is_some()),
        ("--pids", policy.pids.is_some()),
        ("seccomp", true),
    ];
    match asked.into_iter().find(|(flag, asked)| *asked && container.engine.lacks.contains(flag)) {
        Some((flag, _)) => Err(SandboxError::confinement(format!("{} cannot enforce {flag} on this host", container.engine.name))
            .with_help("`docker info` says what it lacks; a rootless engine needs cgroup v2 with delegation for limits")),
        None => Ok(()),
    }
}

pub(super) fn is_of_the_image(path: &Path) -> bool {
    OF_THE_IMAGE.iter().any(|dir| path.starts_with(dir))
}

/// Older engines leave what is mounted below a read-only bind writable, so each gets its own.
pub(super) fn read_only_submounts(tree: &Tree, container: &ContainerHost) -> Vec<Mount> {
    let below = container
        .mount_points
        .iter()
        .filter(|path| tree.view(path) == View::Host { writable: false });
    below.map(|path| Mount::bind(path, false, "mounted below a read-only path")).collect()
}

/// Takes out what a container cannot have, and says what the image brings.
pub(super) fn adapt(
    plan: &mut Plan,
    server: &McpServerConfig,
    facts: &Facts,
    container: &ContainerHost,
) {
    plan.image = Some(container.image.clone());
    plan.code.image = container.image_id.clone().map(|id| mecha_config::PinnedImage {
        name: container.image_name.clone(),
        id,
        digest: container.image_digests.first().cloned(),
    });
    // The engine makes these itself; and the root is the image's, which takes no links.
    let mut engines_own = vec![Path::new("/etc/hostname"), Path::new("/etc/nsswitch.conf")];
    if plan.network == Network::Host || container.engine.podman {
        engines_own.push(Path::new(HOSTS));
    }
    plan.mounts.retain(|mount| match mount.kind {
        MountKind::Generated(_) => {
            !container.remote && !engines_own.contains(&mount.path.as_path())
        }
        MountKind::Link(_) => false,
        _ => true,
    });
    let linked = facts
        .mentions
        .iter()
        .filter(|mention| mention.variable.is_none() && facts.paths.grants(&mention.path));
    for mention in
        linked.filter(|mention| mention.links.iter().any(|link| !facts.paths.grants(&link.path)))
    {
        plan.notes.push(format!(
            "an argument names {} through a link, which a container does not have; use that path",
            mention.path.display()
        ));
    }
    // An image's own command usually names its files from there.
    if let Some(cwd) =
        container.image_cwd.as_ref().filter(|_| server.command.is_empty() && server.cwd.is_none())
    {
        plan.cwd = cwd.clone();
    }
    for volume in container
        .volumes
        .iter()
        .filter(|volume| plan.mounts.iter().all(|mount| mount.path != **volume))
    {
        plan.notes.push(format!(
            "what it writes to the image's volume {} is gone at exit; its HOME lasts",
            volume.display()
        ));
    }
}

#[cfg(test)]
#[test]
fn root_gets_no_limit_from_an_engine_that_would_let_it_lift_that() {
    let is_refused = |uid, remapped, pids| {
        let user = Some(mecha_config::User { uid, gid: uid });
        let policy = SandboxConfig { user, pids, ..SandboxConfig::default() };
        let mut container = ContainerHost::default();
        container.engine.remapped = remapped;
        check_engine(&policy, &super::tests::facts(), &container).is_err()
    };
    assert!(is_refused(0, true, Some(8)));
    assert!(!is_refused(1, true, Some(8)) && !is_refused(0, false, Some(8)));
    assert!(!is_refused(0, true, None));
}
