//! The files that are generated for a server.

use std::path::Path;

use mecha_config::User;
use mecha_rules::rules::system::{GIT_CONFIG, HOME, HOSTNAME};

use super::{Mount, MountKind, Network, Plan};
use crate::host::Paths;
use crate::{Files, Program, sparse};

const GIT_IGNORE: &str = "/mecha/gitignore";

pub(super) fn all(plan: &Plan, paths: &Paths, program: &Program, files: &Files) -> Vec<Mount> {
    let host_names = files.system.iter().find_map(|mount| match &mount.kind {
        MountKind::Generated(table) if mount.path == Path::new("/etc/hosts") => Some(&table[..]),
        _ => None,
    });
    let for_runtime = program.installation.start.file;
    // A resolver asks this address by default, but some DNS libraries insist on the file.
    let resolver = (plan.network == Network::Proxy).then(|| {
        generated("/etc/resolv.conf", "nameserver 127.0.0.1\n", "--allow-host: mecha's name server")
    });
    (plan.user.into_iter().flat_map(accounts).chain(names(host_names)).chain(git(paths, files)))
        .chain(resolver)
        .chain(
            plan.resources.memory.filter(|_| !files.system.is_empty()).into_iter().flat_map(limit),
        )
        .chain(super::secrets::mounts(plan))
        .chain(for_runtime.map(|(path, content, reason)| generated(path, content, reason)))
        .collect()
}

fn generated(path: &str, content: impl Into<Vec<u8>>, reason: &str) -> Mount {
    Mount::new(path, MountKind::Generated(content.into()), reason)
}

/// Where Node reads its memory limit, under either version of cgroups, to size its heap. A
/// container has the real files.
fn limit(bytes: u64) -> [Mount; 4] {
    [
        "memory.max",
        "memory.high",
        "memory/memory.limit_in_bytes",
        "memory/memory.soft_limit_in_bytes",
    ]
    .map(|name| {
        let reason = "--memory: runtimes read the limit here";
        generated(&format!("/sys/fs/cgroup/{name}"), format!("{bytes}\n"), reason)
    })
}

/// A user database with the server's user alone.
fn accounts(User { uid, gid }: User) -> [Mount; 2] {
    let passwd = format!(
        "mecha:x:{uid}:{gid}::{HOME}:/bin/sh\nnobody:x:65534:65534::/nonexistent:/bin/false\n"
    );
    [
        generated("/etc/passwd", passwd, "so that the server's user has a name"),
        generated(
            "/etc/group",
            format!("mecha:x:{gid}:\nnogroup:x:65534:\n"),
            "so that the server's user has a name",
        ),
    ]
}

/// What makes `localhost` and the sandbox's own name resolve. `on_host` is the host's table.
fn names(on_host: Option<&[u8]>) -> [Mount; 3] {
    let own = format!("\n127.0.0.1 localhost {HOSTNAME}\n::1 localhost\n");
    let reason = "so that names resolve";
    [
        generated("/etc/hosts", [on_host.unwrap_or_default(), own.as_bytes()].concat(), reason),
        generated("/etc/hostname", format!("{HOSTNAME}\n"), reason),
        generated("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n", reason),
    ]
}

/// The user's git identity and ignores, which the home's `.gitconfig` includes.
fn git(paths: &Paths, files: &Files) -> Vec<Mount> {
    let granted = paths.granted().filter(|granted| granted.is_dir).map(|dir| dir.path.as_path());
    let mut config = files.git.identity.config(GIT_IGNORE, granted);
    let mut mounts =
        vec![generated(GIT_IGNORE, files.git.identity.ignores.clone(), "your global git ignores")];
    if let Some(enclosing) = &files.enclosing {
        config += &sparse::git_config(enclosing);
        mounts.push(generated(sparse::CONFIG.0, sparse::CONFIG.1, "makes its checkout sparse"));
    }
    mounts.push(generated(GIT_CONFIG, config, "your git name and email, and no more"));
    mounts
}
