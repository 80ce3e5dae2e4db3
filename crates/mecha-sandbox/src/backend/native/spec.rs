//! A plan in the helper's terms.

use mecha_config::User;
use mecha_jail::{Entry, Ids, Op, Restriction, Spec};
use mecha_rules::rules::system::HOSTNAME;

use crate::{Mount, MountKind, Network, Plan, Protection};

pub(super) fn of(plan: &Plan) -> Spec {
    let ids = |User { uid, gid }| Ids { uid, gid };
    let is_supervised = plan.protection == Protection::Supervisor;
    // What is hidden keeps its mount, since `stat`, `execve` and `connect` are not supervised.
    let needs_mount = |mount: &&Mount| {
        !is_supervised || !matches!(mount.kind, MountKind::Protected | MountKind::Pinned)
    };
    Spec {
        program: plan.program.clone().into(),
        args: plan.details.args.expose().to_vec(),
        env: plan
            .details
            .env
            .expose()
            .map(|(name, value)| (name.to_owned(), value.to_owned()))
            .collect(),
        cwd: plan.cwd.clone().into(),
        entries: plan.mounts.iter().filter(needs_mount).filter_map(entry).collect(),
        inside: plan.user.map_or(Ids { uid: 65534, gid: 65534 }, ids),
        outside: plan.details.host_user.map(ids),
        hostname: HOSTNAME.to_owned(),
        host_network: plan.network == Network::Host,
        listen: plan.details.allowed_hosts.ports(),
        landlock_abi: plan.details.landlock_abi,
        nested_namespaces: plan.details.browser.is_some(),
        rules: is_supervised.then(|| plan.details.rules.clone()),
        has_watcher: matches!(plan.protection, Protection::Watcher { .. }),
    }
}

fn entry(mount: &Mount) -> Option<Entry> {
    let op = match mount.kind.clone() {
        MountKind::Bind { source, writable } => Op::Bind { source: source.into(), writable },
        MountKind::Overlay { source } => Op::Overlay { source: source.into() },
        MountKind::Protected => Op::Restrict(Restriction::ReadOnly),
        MountKind::Pinned => Op::Restrict(Restriction::Immovable),
        MountKind::Hidden => Op::Restrict(Restriction::Hidden),
        MountKind::Masked(content) => Op::Restrict(Restriction::Masked(content)),
        // Nothing can be mounted on what is absent.
        MountKind::Forbidden => return None,
        MountKind::Scratch | MountKind::Cache => Op::Tmpfs,
        MountKind::Link(target) => Op::Symlink(target.into()),
        MountKind::Generated(content) => Op::File(content),
        MountKind::Proc => Op::Proc,
        MountKind::Devices => Op::Devices,
    };
    Some(Entry { path: mount.path.clone().into(), op })
}
