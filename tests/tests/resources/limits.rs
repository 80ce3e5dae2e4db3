//! Each limit as the server meets it, beside a control without it.

use std::fs;
use std::path::PathBuf;

use mecha_tests::{Passthrough, peers};

use crate::caller::Caller;
use crate::subtree::within_patience;

/// Fills 128 MiB.
const FILL: &str = "print(len(b'x' * (128 << 20)) >> 20)";

/// Starts up to 30 children that wait, and prints how many processes it then is.
const FORK: &str = "
import os, signal
count = 1
try:
    while count <= 30:
        if os.fork() == 0:
            signal.alarm(30)
            signal.pause()
        count += 1
except BlockingIOError:
    pass
print(count)
";

/// Uses 0.2 seconds of processor time, and prints how many cores' worth it got meanwhile.
const SPIN: &str = "
import time
wall, used = time.monotonic(), time.process_time()
while time.process_time() - used < 0.2:
    pass
print((time.process_time() - used) / (time.monotonic() - wall))
";

fn text(path: PathBuf) -> String {
    path.to_str().unwrap().to_owned()
}

#[test]
fn a_server_gets_exactly_its_number_of_processes() {
    let Some(python) = peers::python().map(text) else { return };
    for caller in Caller::all() {
        let count = |flags: &[&str]| caller.run(flags, &[&python, "-c", FORK]).ok();
        assert_eq!(count(&[]), "31", "the control must get them all");
        assert_eq!(count(&["--pids=10"]), "10");
        assert_eq!(count(&["--pids=1"]), "1");
        assert_eq!(count(&["--pids=4294967295"]), "31");
    }
}

#[test]
fn a_server_that_passes_its_memory_is_killed_and_that_is_named() {
    let Some(python) = peers::python().map(text) else { return };
    for caller in Caller::all() {
        assert_eq!(caller.run(&[], &[&python, "-c", FILL]).ok(), "128", "the control must get it");
        assert_eq!(caller.run(&["--memory=256m"], &[&python, "-c", FILL]).ok(), "128");
        let ran = caller.run(&["--memory=64m"], &[&python, "-c", FILL]);
        assert!(ran.code == Some(137) && ran.out.is_empty(), "{ran:#?}");
        assert!(ran.err.contains("out of memory") && ran.err.contains("--memory"), "{ran:#?}");
    }
}

#[test]
fn a_server_outlives_a_child_that_passes_the_memory() {
    let Some(python) = peers::python().map(text) else { return };
    // The pause is for systemd, which would stop the scope once it heard of the kill.
    let script = r#""$0" -c "$1"; echo $?; sleep 1; "$0" -c 'print("alive")'"#;
    for caller in Caller::all() {
        let ran = caller.run(&["--memory=64m"], &["sh", "-c", script, &python, FILL]);
        assert_eq!(ran.ok(), "137\nalive");
    }
}

#[test]
fn another_kill_is_not_blamed_on_memory() {
    for caller in Caller::all() {
        let ran = caller.run(&["--memory=64m"], &["sh", "-c", "kill -KILL $$"]);
        assert!(ran.code == Some(137) && !ran.err.contains("memory"), "{ran:#?}");
    }
}

#[test]
fn files_in_an_ephemeral_tmp_count_as_memory() {
    for caller in Caller::all() {
        let fill = ["sh", "-c", "head -c 64M /dev/zero > /tmp/fill && echo filled"];
        assert_eq!(caller.run(&["--ephemeral"], &fill).ok(), "filled", "the control must get it");
        let ran = caller.run(&["--ephemeral", "--memory=32m"], &fill);
        assert!(ran.out.is_empty() && ran.err.contains("out of memory"), "{ran:#?}");
    }
}

#[test]
fn too_little_memory_to_start_is_named() {
    for caller in Caller::all() {
        caller.run(&["--memory=4k"], &["echo", "started"]).refused("--memory");
    }
}

#[test]
fn node_sizes_its_heap_for_the_memory_limit() {
    let Some(node) = peers::node().map(text) else { return };
    let sizes = "const heap = v8.getHeapStatistics().heap_size_limit;
        `${process.constrainedMemory() === 600 << 20} ${heap < 600 << 20}`";
    for caller in Caller::all() {
        assert_eq!(caller.run(&[], &[&node, "-p", sizes]).ok(), "false false", "the control");
        assert_eq!(caller.run(&["--memory=600m"], &[&node, "-p", sizes]).ok(), "true true");
    }
}

#[test]
fn a_server_gets_no_more_than_its_share_of_a_core() {
    let Some(python) = peers::python().map(text) else { return };
    // One period's quota is there from the start, and the kernel charges by the tick.
    const MOST: f64 = 0.13;
    for caller in Caller::all() {
        let cores = |flags: &[&str]| -> f64 {
            caller.run(flags, &[&python, "-ISc", SPIN]).ok().parse().unwrap()
        };
        assert!(within_patience(|| cores(&[]) > MOST), "the control must get more");
        let got = cores(&["--cpus=0.1"]);
        assert!(got < MOST, "it got {got} cores");
    }
}

#[test]
fn the_callers_own_limits_still_bind() {
    let Some(python) = peers::python().map(text) else { return };
    for caller in Caller::in_subtrees() {
        fs::write(caller.subtree().file("pids.max"), "20").unwrap();
        fs::write(caller.subtree().file("cpu.cfs_quota_us"), "50000").unwrap();
        let count = caller.run(&["--pids=100", "--cpus=2"], &[&python, "-c", FORK]).ok();
        assert!(count.parse::<u32>().unwrap() < 20, "{count}");
    }
}

#[test]
fn without_a_delegated_group_nothing_is_started() {
    match peers::native().and_then(|()| Caller::other_user(false)) {
        Some(caller) => caller.is_refused_every_limit(),
        // This user is then the one who may have none.
        None => drop(Caller::all()),
    }
}
