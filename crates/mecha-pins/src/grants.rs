//! A policy in words that hold no value, and are the same wherever the project is checked out.

use std::collections::BTreeSet;
use std::path::Path;

use mecha_config::{Backend, Definition, McpServerConfig, Remote, SandboxConfig, Workspace};

/// What a pin records of the policy of `definition`.
pub fn of(definition: &Definition) -> BTreeSet<String> {
    match &definition.server.remote {
        Some(remote) => of_remote(&definition.server, remote),
        None => of_local(definition),
    }
}

/// Who is sent what. The rest of the URL may be a key, so it is not pinned.
fn of_remote(server: &McpServerConfig, remote: &Remote) -> BTreeSet<String> {
    let variables = remote.host_variables().chain(&server.env_expanded);
    let mut grants: BTreeSet<_> = variables.map(|name| format!("env {name}")).collect();
    grants.insert(format!("remote {}", remote.origin().unwrap_or_default()));
    grants.extend(
        server.host_files.iter().map(|file| format!("file {}", portable(server, &file.path))),
    );
    grants.extend(remote.oauth.as_ref().map(|_| "oauth".to_owned()));
    grants
}

fn of_local(definition: &Definition) -> BTreeSet<String> {
    let Definition { server, sandbox, .. } = definition;
    // No `..`: a new field does not compile until it is listed here.
    #[rustfmt::skip]
    let SandboxConfig {
        kind, user, workspace, read_only, ro, rw, hide, git_write, browser, allow_hosts, network,
        secrets,
        // The image is pinned as code, and the rest let a server reach nothing more.
        image: _, memory: _, cpus: _, pids: _, ephemeral: _, discard_writes: _, helper: _,
        data_dir: _, max_landlock_abi: _, min_release_age: _,
    } = sandbox;
    let portable = |path: &Path| portable(server, path);

    let mut grants = BTreeSet::new();
    let access = if *read_only { "ro" } else { "rw" };
    grants.extend(match workspace {
        Workspace::None => None,
        Workspace::Dir(dir) => Some(format!("workspace {access} {}", portable(dir))),
        _ => Some(format!("workspace {access}")),
    });
    for (kind, paths) in [("ro", ro), ("rw", rw), ("hide", hide)] {
        grants.extend(paths.iter().map(|path| format!("{kind} {}", portable(path))));
    }
    grants.extend(allow_hosts.iter().map(|host| format!("host {host}")));
    grants.extend(secrets.iter().map(|secret| format!("secret {secret}")));
    let variables = server.env_passthrough.iter().chain(&server.env_expanded);
    grants.extend(variables.chain(server.env_from.values()).map(|name| format!("env {name}")));
    grants.extend(server.host_files.iter().map(|file| format!("file {}", portable(&file.path))));
    grants.extend(user.map(|user| format!("user {user}")));
    let switches = [
        ("unconfined", *kind == Backend::None),
        ("network", *network),
        ("git_write", *git_write),
        ("browser", *browser),
    ];
    grants.extend(switches.into_iter().filter(|(_, on)| *on).map(|(name, _)| name.to_owned()));
    grants
}

/// From the config file's directory or the home, so that a lock holds on another machine.
fn portable(server: &McpServerConfig, path: &Path) -> String {
    let (project, home) = (server.origin.as_deref().and_then(Path::parent), std::env::home_dir());
    let bases = [(project, "."), (home.as_deref(), "~")];
    let below = |(base, name): (Option<&Path>, &str)| {
        Some(Path::new(name).join(path.strip_prefix(base?).ok()?).components().collect())
    };
    bases.into_iter().find_map(below).unwrap_or_else(|| path.to_owned()).display().to_string()
}

/// The pin of `after`, with its grants changed as those of the server have since `before`. Any other
/// difference between the pin and the server stays drift.
pub fn regranted(before: &Definition, after: &Definition) -> Option<mecha_config::Pin> {
    let mut pin = after.pin.clone()?;
    let (before, after) = (of(before), of(after));
    pin.grants.retain(|grant| after.contains(grant) || !before.contains(grant));
    pin.grants.extend(after.difference(&before).cloned());
    Some(pin)
}

/// The pin of `definition`, with the grants that it has now in place of the pinned ones.
pub fn with_own_grants(definition: &Definition) -> Option<mecha_config::Pin> {
    let mut pin = definition.pin.clone()?;
    pin.grants = of(definition);
    Some(pin)
}
