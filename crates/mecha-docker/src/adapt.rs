//! How a plan differs when a container carries it out.

use std::path::Path;

use mecha_config::PinnedImage;
use mecha_sandbox::{MountKind, Network, Plan, Request};

use crate::Facts;

/// A container that has this file generated needs no network set-up by the engine.
pub(crate) const HOSTS: &str = "/etc/hosts";

/// What a container with a writable grant does not stop.
const GAPS: [&str; 2] = [
    "the engine mounts by path, so another running server with the same workspace could swap one during the launch",
    "it can create a set-id file through openat2",
];

/// Removes the mounts that a container cannot have, and adds the image's settings and notes.
pub(crate) fn adapt(plan: &mut Plan, Request { server, host, .. }: Request<'_>, facts: &Facts) {
    plan.image = Some(facts.reference.clone());
    let (name, digest) = (facts.name.clone(), facts.digests.first().cloned());
    plan.details.code.image = facts.image.id.clone().map(|id| PinnedImage { name, id, digest });
    // The engine generates these itself.
    let mut engine_made = vec![Path::new("/etc/hostname"), Path::new("/etc/nsswitch.conf")];
    if plan.network == Network::Host || (facts.engine.podman && plan.network == Network::None) {
        engine_made.push(Path::new(HOSTS));
    }
    plan.mounts.retain(|mount| match mount.kind {
        MountKind::Generated(_) => {
            !facts.image.is_remote && !engine_made.contains(&mount.path.as_path())
        }
        _ => true,
    });
    if host.paths.granted().any(|granted| granted.writable) {
        plan.gaps.extend(GAPS.map(String::from));
    }
    // An image's own command usually names its files from there.
    if let Some(cwd) =
        facts.cwd.as_ref().filter(|_| server.command.is_empty() && server.cwd.is_none())
    {
        plan.cwd = cwd.clone();
    }
    if let Some(container) = &server.container {
        plan.cwd =
            container.workdir.clone().or_else(|| facts.cwd.clone()).unwrap_or_else(|| "/".into());
    }
    for volume in
        facts.volumes.iter().filter(|volume| plan.mounts.iter().all(|mount| mount.path != **volume))
    {
        plan.notes.push(format!(
            "what it writes to the image's volume {} is gone at exit; its HOME lasts",
            volume.display()
        ));
    }
}
