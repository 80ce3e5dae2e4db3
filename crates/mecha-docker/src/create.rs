//! Converts a plan to the request that creates a container.

use std::path::Path;

use mecha_rules::rules::system::HOSTNAME;
use mecha_sandbox::fallback::Covered;
use mecha_sandbox::{Network, Plan, cpu_quota};
use mecha_state::SandboxError;
use serde_json::{Value, json};

use crate::adapt::HOSTS;
use crate::facts::EngineKind;
use crate::mounts::{self, Files};
use crate::{Result, seccomp};

/// `network_of` is the container whose network namespace it joins.
pub(super) fn request(
    plan: &Plan,
    engine: &EngineKind,
    image: &str,
    files: &Files,
    covered: &Covered,
    network_of: Option<&str>,
) -> Result<Value> {
    // Docker gives a tmpfs the mode of the directory below it, so the server must own it. Podman
    // keeps the mode, and does not know these options.
    let owner = plan.user.filter(|_| !engine.podman);
    let owner = owner.map(|user| format!(",uid={},gid={}", user.uid, user.gid));
    let scratch_options = format!("rw,exec,nosuid,nodev,mode=1777{}", owner.unwrap_or_default());
    let (binds, scratch) = mounts::of(&plan.mounts, &scratch_options, files, covered)?;
    let mut env = Vec::new();
    for (name, value) in plan.details.env.expose() {
        let value = value.to_str().ok_or_else(|| {
            SandboxError::policy(format!(
                "the value of {name} is not UTF-8, which the engine needs"
            ))
        })?;
        env.push(format!("{name}={value}"));
    }
    if !engine.podman && plan.details.env.get("HOSTNAME").is_none() {
        // A bare name unsets it. Podman would take the value from its own environment.
        env.push("HOSTNAME".into());
    }
    let command = Some(mounts::text(&plan.program)?).filter(|program| !program.is_empty());
    let args =
        Some(plan.details.args.expose()).filter(|args| command.is_some() || !args.is_empty());
    let user_namespace = match engine {
        EngineKind { podman: true, rootless: true, .. } => "keep-id",
        // Remapped, its files would not belong to the caller.
        EngineKind { remapped: true, .. } => "host",
        _ => "",
    };
    let host_root =
        plan.user.is_some_and(|user| user.uid == 0 || user.gid == 0) && !engine.rootless;
    let profile = seccomp::profile(host_root).to_string();
    // Podman takes a path where Docker takes the content.
    let profile = if engine.podman {
        mounts::text(&files.file(profile.as_bytes())?)?.to_owned()
    } else {
        profile
    };
    // The container still gets a network namespace, with only loopback. But the engine does not set
    // that up, which is slow, and writes no `/etc/hosts`.
    let has_hosts = plan.mounts.iter().any(|mount| mount.path == Path::new(HOSTS));
    let skips_networking = plan.network == Network::None && has_hosts && !engine.podman;
    let network = match network_of {
        Some(container) => format!("container:{container}"),
        None if plan.network == Network::Host => "host".into(),
        None => "none".into(),
    };
    // An engine refuses these for a container that joins another.
    let hostname = network_of.is_none().then_some(HOSTNAME);
    Ok(json!({
        "Image": image,
        "Entrypoint": command.map(|program| [program]),
        "Cmd": args,
        "Env": env,
        "WorkingDir": mounts::text(&plan.cwd)?,
        "User": plan.user.map(|user| user.to_string()),
        "Hostname": hostname,
        "Labels": labels(plan),
        "Healthcheck": { "Test": ["NONE"] },
        "NetworkDisabled": skips_networking,
        "Tty": false,
        "OpenStdin": true,
        "StdinOnce": true,
        "AttachStdin": true,
        "AttachStdout": true,
        "AttachStderr": true,
        "HostConfig": {
            "NetworkMode": network,
            "ExtraHosts": hostname.map(|name| [format!("{name}:127.0.0.1")]),
            "Mounts": binds,
            "Tmpfs": scratch,
            "ReadonlyRootfs": true,
            "CapDrop": ["ALL"],
            "SecurityOpt": ["no-new-privileges", format!("seccomp={profile}")],
            "UsernsMode": user_namespace,
            "IpcMode": "private",
            // An engine's default may be the host's, which names the host's cgroups.
            "CgroupnsMode": "private",
            "Init": true,
            // Any other driver would keep every message on the engine's disk.
            "LogConfig": { "Type": "none" },
            "Memory": plan.resources.memory,
            // Equal to `Memory`, so that the limit cannot be evaded by swapping.
            "MemorySwap": plan.resources.memory,
            "CpuPeriod": cpu_quota(&plan.resources).map(|(_, period)| period),
            "CpuQuota": cpu_quota(&plan.resources).map(|(quota, _)| quota),
            "PidsLimit": plan.resources.pids,
        },
    }))
}

pub(super) fn labels(plan: &Plan) -> Value {
    json!({ "mecha.server": plan.server, "mecha.launcher": std::process::id().to_string() })
}
