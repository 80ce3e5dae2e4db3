//! The conversation with systemd, against a script that stands in for `busctl`.

use std::os::unix::net::UnixListener;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use mecha_env::HostEnv;
use mecha_state::walk::Tainted;

use super::super::Host;
use super::super::refusal::Refusal;
use super::super::systemd::{Manager, runtime_dir};
use super::{CPU, MEMORY, TASKS, Tree, refused};

/// Makes the scope as systemd would, runs `then` in it, and moves the process after answering.
fn busctl(then: &str) -> String {
    format!(
        r#"#!/bin/sh
PATH=/usr/bin:/bin; root=$XDG_RUNTIME_DIR
echo "$@" > "$root/asked"
mkdir -p "$root/cg/$8"; cd "$root/cg/$8"
echo cpu memory pids > cgroup.controllers
echo 67108864 > memory.max; echo 0 > memory.swap.max; echo 50000 100000 > cpu.max; echo 12 > pids.max
{then}
(sleep 0.05; echo "0::/$8" > moved; mv moved "$root/proc/77/cgroup") > /dev/null 2>&1 &
"#
    )
}

async fn confine(then: &str, seconds: u64) -> (Tree, Result<PathBuf, Refusal>) {
    let tree = Tree::of(&[("proc/77/cgroup", "0::/session.scope"), ("script", &busctl(then))]);
    let mounts = format!("1 0 0:1 / {}/cg rw - cgroup2 cgroup2 rw", tree.root.display());
    tree.write("proc/self/mountinfo", &mounts);
    // Another process writes the program, so that no other test's fork holds it open for writing.
    let mut install = Command::new("install");
    assert!(install.args(["script", "busctl"]).current_dir(&tree.root).status().unwrap().success());
    let _bus = UnixListener::bind(tree.root.join("bus")).unwrap();
    let manager = Manager {
        busctl: tree.root.join("busctl"),
        runtime: Some(tree.root.clone()),
        patience: Duration::from_secs(seconds),
    };
    let result = manager.confine(&Host { root: &tree.root }, 77, &[MEMORY, CPU, TASKS]).await;
    (tree, result)
}

#[tokio::test]
async fn a_scope_is_asked_for_with_every_limit_and_waited_for() {
    let (tree, dir) = confine("", 30).await;
    let unit = dir.unwrap().file_name().unwrap().to_str().unwrap().to_owned();
    assert_eq!(tree.read("proc/77/cgroup").trim(), format!("0::/{unit}"));
    assert_eq!(
        tree.read("asked").trim().replace(&unit, "UNIT"),
        "--user call org.freedesktop.systemd1 /org/freedesktop/systemd1 \
         org.freedesktop.systemd1.Manager StartTransientUnit ssa(sv)a(sa(sv)) UNIT fail 8 \
         PIDs au 1 77 Slice s app-mecha.slice CollectMode s inactive-or-failed \
         MemoryMax t 67108864 MemorySwapMax t 0 CPUQuotaPerSecUSec t 500000 TasksMax t 12 \
         OOMPolicy s continue 0"
    );
}

#[tokio::test]
async fn systemds_yes_is_not_taken_for_a_limit() {
    refused(confine("echo memory pids > cgroup.controllers", 30).await.1, "Delegate=cpu");
    refused(confine("echo max > pids.max", 30).await.1, "does not show the pids limit");
    refused(confine("exit 0", 1).await.1, "was not moved");
}

#[tokio::test]
async fn an_older_systemd_is_asked_again_without_the_oom_policy() {
    let refuse = "echo Cannot set property OOMPolicy, or unknown property. >&2; exit 1";
    let (tree, dir) = confine(&format!("case $* in *OOMPolicy*) {refuse};; esac"), 30).await;
    dir.unwrap();
    assert!(tree.read("asked").trim().ends_with("TasksMax t 12 0"));
}

#[tokio::test]
async fn systemds_no_is_passed_on() {
    refused(confine("echo Access denied >&2; exit 1", 30).await.1, "Access denied");
}

#[test]
fn a_bus_that_a_server_could_have_planted_is_not_used() {
    let tree = Tree::of(&[("run/bus", "")]);
    let env = HostEnv::from_iter([("XDG_RUNTIME_DIR", tree.root.join("run"))]);
    assert_eq!(runtime_dir(&env, 1, &Tainted::default()).unwrap(), tree.root.join("run"));
    refused(runtime_dir(&env, 1, &Tainted(vec![tree.root.clone()])), "could have put it there");
}
