//! The groups that a launch makes, seen from outside.

use std::fs;
use std::path::{Path, PathBuf};

use crate::caller::{Caller, EVERY_LIMIT};
use crate::subtree::within_patience;

fn members(group: &Path) -> Vec<u32> {
    let listed = fs::read_to_string(group.join("cgroup.procs")).unwrap();
    listed.lines().map(|pid| pid.parse().unwrap()).collect()
}

#[test]
fn the_launcher_stays_outside_and_leaves_no_group() {
    for caller in Caller::in_subtrees() {
        let mut launcher = caller.start(&EVERY_LIMIT);
        let groups = caller.subtree().children();
        assert_eq!(groups.len(), 3);
        for group in &groups {
            assert_eq!(members(group).len(), 3, "the monitor, PID 1 and the server");
            assert_eq!(members(group.parent().unwrap()), [launcher.id()]);
        }
        assert!(launcher.wait().unwrap().success());
        assert_eq!(caller.subtree().children(), [] as [PathBuf; 0]);
    }
}

#[test]
fn a_server_that_fails_leaves_no_group() {
    for caller in Caller::in_subtrees() {
        for (script, code) in [("sleep 30 & exit 1", 1), ("head -c 128M /dev/zero | tail", 137)] {
            let ran = caller.run(&["--memory=32m", "--pids=10"], &["sh", "-c", script]);
            assert_eq!(ran.code, Some(code), "{ran:#?}");
            assert_eq!(caller.subtree().children(), [] as [PathBuf; 0], "{script}");
        }
    }
}

#[test]
fn a_killed_launchers_groups_are_swept_and_a_living_ones_are_not() {
    for caller in Caller::in_subtrees() {
        let mut living = caller.start(&EVERY_LIMIT);
        let kept = caller.subtree().children();
        let mut killed = caller.start(&EVERY_LIMIT);
        let _input = killed.stdin.take();
        killed.kill().and_then(|()| killed.wait()).unwrap();
        let mut left = caller.subtree().children();
        left.retain(|group| !kept.contains(group));
        assert_eq!(left.len(), 3);
        assert!(within_patience(|| left.iter().all(|group| members(group).is_empty())));
        caller.run(&EVERY_LIMIT, &["true"]).ok();
        assert_eq!(caller.subtree().children(), kept);
        assert!(living.wait().unwrap().success());
    }
}

#[test]
fn swap_is_inside_the_limit_and_the_kernel_may_kill() {
    for caller in Caller::in_subtrees() {
        fs::write(caller.subtree().file("memory.oom_control"), "1").unwrap();
        let mut launcher = caller.start(&["--memory=64m"]);
        let group = caller.subtree().children().remove(0);
        let read = |file: &str| fs::read_to_string(group.join(file));
        assert!(read("memory.oom_control").unwrap().contains("oom_kill_disable 0"));
        match read("memory.memsw.limit_in_bytes") {
            Ok(both) => assert_eq!(both.trim(), "67108864"),
            Err(_) => mecha_harness::skip("this kernel does not count swap by cgroup"),
        }
        assert!(launcher.wait().unwrap().success());
    }
}
