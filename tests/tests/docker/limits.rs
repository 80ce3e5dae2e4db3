//! Limits that the engine enforces, and the one that it cannot.

use crate::run::ran;
use crate::site::{SERVER, Site};

/// The limit on memory, the CPU quota and its period, and the limit on tasks, in either cgroup layout.
const LIMITS: &str = "cd /sys/fs/cgroup && echo $(cat memory.max cpu.max pids.max 2>/dev/null || \
     cat memory/memory.limit_in_bytes cpu/cpu.cfs_quota_us cpu/cpu.cfs_period_us pids/pids.max)";

#[test]
fn the_limits_are_the_containers_cgroups() {
    let Some(site) = Site::new() else { return };
    let limited = site.sh(&["--memory=64m", "--cpus=0.5", "--pids=32"], LIMITS).ok();
    assert_eq!(limited, "67108864 50000 100000 32");
    assert_ne!(site.sh(&[], LIMITS).ok(), limited);
}

#[test]
fn a_server_cannot_start_more_processes_than_its_limit() {
    let Some(site) = Site::new() else { return };
    let script = "for _ in $(seq 40); do sleep 60 >/dev/null 2>&1 & done";
    site.sh(&["--pids=64"], script).ok();
    site.sh(&["--pids=32"], script).failed(2, &["Cannot fork"]);
}

#[test]
fn a_kill_for_lack_of_memory_is_named_and_no_other_is() {
    let Some(site) = Site::new() else { return };
    let allocate = |memory| {
        ran(&mut site.mecha_run(&["call", "allocate", r#"{"megabytes": 128}"#, memory], SERVER))
    };
    assert_eq!(allocate("--memory=256m").ok(), "128");
    allocate("--memory=64m").failed(1, &["out of memory", "--memory"]);
    site.sh(&["--memory=64m"], "exec python3 -c 'b\"x\" * (128 << 20)'")
        .failed(137, &["out of memory"]);

    let killed = site.sh(&["--memory=64m"], "kill -KILL $$");
    assert!(killed.code == Some(137) && !killed.err.contains("memory"), "{killed:#?}");
}

#[test]
fn both_containers_of_a_server_with_allowed_hosts_are_removed() {
    let Some(site) = Site::new() else { return };
    let (name, label) = (format!("--name={}", site.name), format!("mecha.server={}", site.name));
    let flags = [&*name, "--allow-host=api.invalid"];
    let inside = site.sh(&flags, "grep CapEff /proc/self/status; ls /sys/class/net; hostname").ok();
    assert_eq!(inside, "CapEff:\t0000000000000000\nlo\nmecha");
    site.sh(&flags, "exit 3").failed(3, &[]);
    assert_eq!(site.containers(&label), [""; 0]);
}
