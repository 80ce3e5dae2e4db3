//! The limits, and the files that hold them.
//!
//! They cover the monitor and PID 1, but not the launcher and its relay. Where the kernel does not
//! count swap by cgroup, swap that is turned on after the launch is not limited.

use std::path::Path;

use super::group::{read, write};
use super::hierarchy::Version::{self, V1, V2};
use super::refusal::Refusal;
use crate::plan::Resources;

/// The monitor and PID 1, which are in the group and are not the server's.
const OWN_TASKS: u64 = 2;

/// Linux has no more process ids than this, and takes no higher limit.
const MAX_TASKS: u64 = 1 << 22;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Limit {
    /// Bytes of memory and swap together.
    Memory(u64),
    /// Microseconds of processor time in each period.
    Cpu { quota: u64, period: u64 },
    /// Processes and threads, the sandbox's own included.
    Tasks(u64),
}

impl Limit {
    pub(super) fn all(resources: &Resources) -> Vec<Self> {
        let cpu = crate::cpu_quota(resources).map(|(quota, period)| Self::Cpu { quota, period });
        let tasks = resources.pids.map(|pids| (u64::from(pids) + OWN_TASKS).min(MAX_TASKS));
        let all = [resources.memory.map(Self::Memory), cpu, tasks.map(Self::Tasks)];
        all.into_iter().flatten().collect()
    }

    pub(super) fn has_memory(limits: &[Self]) -> bool {
        limits.iter().any(|limit| matches!(limit, Self::Memory(_)))
    }

    pub(super) fn flag(self) -> &'static str {
        match self {
            Self::Memory(_) => "--memory",
            Self::Cpu { .. } => "--cpus",
            Self::Tasks(_) => "--pids",
        }
    }

    pub(super) fn controller(self) -> &'static str {
        match self {
            Self::Memory(_) => "memory",
            Self::Cpu { .. } => "cpu",
            Self::Tasks(_) => "pids",
        }
    }

    /// Sets this limit on the group `dir`.
    pub(super) fn write(self, dir: &Path, version: Version) -> Result<(), Refusal> {
        let set = |file: &str, value: u64| write(&dir.join(file), &value.to_string());
        match (self, version) {
            (Self::Tasks(tasks), _) => set("pids.max", tasks),
            (Self::Cpu { quota, period }, V1) => {
                set("cpu.cfs_period_us", period).and_then(|()| set("cpu.cfs_quota_us", quota))
            }
            (Self::Cpu { quota, period }, V2) => {
                write(&dir.join("cpu.max"), &format!("{quota} {period}"))
            }
            (Self::Memory(bytes), _) => {
                let (memory, swap, swap_bytes) = memory_files(bytes, version);
                set(memory, bytes)?;
                // A v1 group inherits this, and its processes would then hang at the limit.
                let control = read(&dir.join("memory.oom_control"));
                if control.is_ok_and(|control| control.contains("oom_kill_disable 1")) {
                    set("memory.oom_control", 0)?;
                }
                if dir.join(swap).exists() { set(swap, swap_bytes) } else { Ok(()) }
            }
        }
    }

    /// Sees that the group `dir` has this limit or a tighter one: the kernel rounds down.
    pub(super) fn verify(self, dir: &Path, version: Version, swaps: bool) -> Result<(), Refusal> {
        let at_most = |file: &str, most: u64| {
            Ok(read(&dir.join(file))?.parse().is_ok_and(|value: u64| value <= most))
        };
        let holds = match self {
            Self::Tasks(tasks) => at_most("pids.max", tasks)?,
            Self::Cpu { quota, period } => {
                cpu_share(dir, version).is_some_and(|share| no_more(share, (quota, period)))
            }
            Self::Memory(bytes) => {
                let (memory, swap, swap_bytes) = memory_files(bytes, version);
                let counts_swap = dir.join(swap).exists();
                if swaps && !counts_swap {
                    return Err(Refusal::new(
                        "this host has swap, and its kernel does not count swap by cgroup",
                        "boot with swapaccount=1, or turn swap off",
                    ));
                }
                at_most(memory, bytes)? && (!counts_swap || at_most(swap, swap_bytes)?)
            }
        };
        holds.then_some(()).ok_or_else(|| {
            Refusal::new(
                format!("{} does not show the {} limit", dir.display(), self.controller()),
                "check that the kernel supports this limit and that nothing overrides it",
            )
        })
    }
}

/// The file for memory, the one for swap, and the value for that: v1 counts the two together.
fn memory_files(bytes: u64, version: Version) -> (&'static str, &'static str, u64) {
    match version {
        V1 => ("memory.limit_in_bytes", "memory.memsw.limit_in_bytes", bytes),
        V2 => ("memory.max", "memory.swap.max", 0),
    }
}

/// A group's quota and period, if it has a quota.
pub(super) fn cpu_share(dir: &Path, version: Version) -> Option<(u64, u64)> {
    let text = |file: &str| read(&dir.join(file)).ok();
    let both = match version {
        V1 => format!("{} {}", text("cpu.cfs_quota_us")?, text("cpu.cfs_period_us")?),
        V2 => text("cpu.max")?,
    };
    let (quota, period) = both.split_once(' ')?;
    Some((quota.parse().ok()?, period.parse().ok()?))
}

/// Whether one quota and period give no more time than another.
pub(super) fn no_more(one: (u64, u64), other: (u64, u64)) -> bool {
    u128::from(one.0) * u128::from(other.1) <= u128::from(other.0) * u128::from(one.1)
}
