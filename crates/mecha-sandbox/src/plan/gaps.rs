//! What a plan does not stop. `SECURITY.md` has the reasons.

use mecha_rules::search::{Finding, Findings};

use super::{Network, Plan, Planner, Protection};
use crate::Request;
use crate::host::SOCKETS_ABI;

/// The Landlock ABI from which abstract sockets are scoped.
const SCOPES_ABI: u32 = 6;

pub(super) fn of(plan: &Plan, planner: &Planner<'_>) -> Vec<String> {
    let (Request { policy, host, .. }, platform) = (planner.request, planner.platform());
    if !platform.confines() {
        return vec![
            "it is unconfined: it can reach every file, process and host that you can".into(),
        ];
    }
    let writable = host.paths.granted().any(|granted| granted.writable);
    let mounted = host.paths.granted().next().is_some();
    let abi = platform.landlock_abi;
    let is_watched = matches!(plan.protection, Protection::Watcher { .. });
    let gaps = [
        (writable, "it can write source code that you run later, such as a Makefile"),
        (
            writable && is_watched,
            "it can create a protected name, which stays there: the server is ended and the path is named, unless the launcher is killed first",
        ),
        (
            writable && is_watched,
            "a protected file that the host replaces can be written until the server is ended",
        ),
        (
            writable && policy.git_write,
            "with --git-write it can rewrite history, and add a submodule or a rebase plan that git later runs",
        ),
        (
            is_watched,
            "a secret or hidden file that the host creates, changes or replaces is visible until it is covered or the server is ended",
        ),
        (plan.user.is_some_and(|user| user.uid == 0), "it is uid 0 inside, without capabilities"),
        (
            abi.is_none() && platform.image().is_none(),
            "Landlock is not in force, so the mounts are the only wall around files",
        ),
        (
            mounted && abi < Some(SOCKETS_ABI),
            "a host socket inside a mount can be reached, unless it lay at the mount's top at launch",
        ),
        (
            plan.network == Network::Proxy,
            "it can send anything to an allowed host, and ask that host inside TLS for another site that it serves",
        ),
        (
            policy.browser,
            "with --browser it can make user, PID and network namespaces, and so reach more of the kernel",
        ),
        (
            policy.browser && policy.network,
            "with --network it can drive your own browser, if that has a debugging port open",
        ),
        (
            policy.network,
            "with --network it can reach services on this machine and your local network",
        ),
        (
            policy.network && abi < Some(SCOPES_ABI),
            "with --network it can reach the host's abstract sockets, such as X11's",
        ),
    ];
    gaps.into_iter().filter(|(applies, _)| *applies).map(|(_, gap)| gap.to_owned()).collect()
}

/// What the fallback's mounts for these findings do not stop.
pub(crate) fn of_search(found: &Findings, ignores_case: bool) -> impl Iterator<Item = String> {
    let has = |wanted: fn(&Finding) -> bool| found.values().any(wanted);
    let gaps = [
        (
            has(|it| *it == Finding::Repository) && has(|it| matches!(it, Finding::Secret { .. })),
            "git refuses to add a secret's placeholder, but a git library, or a filter in .gitattributes, can commit it",
        ),
        (
            ignores_case,
            "this file system ignores case, so another spelling of a protected or secret name may get past its mount",
        ),
    ];
    gaps.into_iter().filter(|(applies, _)| *applies).map(|(_, gap)| gap.to_owned())
}
