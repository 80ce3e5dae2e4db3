//! Refusing what this engine cannot do.

use mecha_config::SandboxConfig;
use mecha_sandbox::host::Paths;
use mecha_state::SandboxError;

use crate::network::NEEDS_LOCAL_ENGINE;
use crate::{Facts, Result};

pub(crate) fn engine(policy: &SandboxConfig, paths: &Paths, facts: &Facts) -> Result<()> {
    if facts.image.is_remote && paths.granted().next().is_some() {
        return Err(SandboxError::confinement("the engine is on another machine, where a workspace or mount would be that machine's path")
            .with_help("use an engine on this machine, or --no-workspace and --ephemeral with no --ro or --rw"));
    }
    if facts.image.is_remote && !policy.ephemeral {
        return Err(SandboxError::confinement(
            "the engine is on another machine, where the server's private home is not",
        )
        .with_help("use --ephemeral, or an engine on this machine"));
    }
    // AppArmor lets no confined process change its profile once it has `no_new_privs`.
    if facts.engine.snap {
        return Err(SandboxError::confinement("Docker is installed as a snap, whose AppArmor profile lets no container start with no-new-privileges and an init")
            .with_help("replace the snap with a package (`sudo snap remove docker`, which deletes its images and volumes, then `sudo apt install docker.io`), or use --backend native"));
    }
    let has_hosts = !policy.hosts().is_empty() && !policy.network;
    if has_hosts && (facts.image.is_remote || !cfg!(target_os = "linux")) {
        return Err(SandboxError::confinement("this engine cannot enforce --allow-host")
            .with_help(NEEDS_LOCAL_ENGINE));
    }
    let is_root = policy.user.map_or(facts.engine.rootless, |user| user.uid == 0);
    let is_limited = policy.memory.is_some() || policy.cpus.is_some() || policy.pids.is_some();
    if facts.engine.remapped && is_root && is_limited {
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
    match asked.into_iter().find(|(flag, asked)| *asked && facts.engine.unsupported.contains(flag)) {
        Some((flag, _)) => Err(SandboxError::confinement(format!("{} cannot enforce {flag} on this host", facts.engine.name))
            .with_help("`docker info` says what it lacks; a rootless engine needs cgroup v2 with delegation for limits")),
        None => Ok(()),
    }
}

#[cfg(test)]
#[test]
fn root_gets_no_limit_from_an_engine_that_would_let_it_lift_that() {
    let is_refused = |uid, remapped, pids| {
        let user = Some(mecha_config::User { uid, gid: uid });
        let policy = SandboxConfig { user, pids, ..SandboxConfig::default() };
        let mut facts = Facts::default();
        facts.engine.remapped = remapped;
        engine(&policy, &Paths::default(), &facts).is_err()
    };
    assert!(is_refused(0, true, Some(8)));
    assert!(!is_refused(1, true, Some(8)) && !is_refused(0, false, Some(8)));
    assert!(!is_refused(0, true, None));
}
