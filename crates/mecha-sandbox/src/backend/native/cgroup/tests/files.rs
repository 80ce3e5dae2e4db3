//! What is written, what is accepted when read back, and what is removed.

use std::fs;

use super::super::Host;
use super::super::group::Group;
use super::super::hierarchy::Version::{V1, V2};
use super::super::oom::Kills;
use super::{CPU, MEMORY, TASKS, Tree, refused};

#[test]
fn a_v2_limit_counts_only_once_its_file_shows_it() {
    let files = ["memory.max", "memory.swap.max", "cpu.max", "pids.max"];
    let tree = Tree::of(&files.map(|file| (file, "max")));
    for limit in [MEMORY, CPU, TASKS] {
        refused(limit.verify(&tree.root, V2, true), "does not show");
        limit.write(&tree.root, V2).unwrap();
        limit.verify(&tree.root, V2, true).unwrap();
    }
    assert_eq!(files.map(|file| tree.read(file)), ["67108864", "0", "50000 100000", "12"]);
    tree.write("cpu.max", "50000 50000");
    refused(CPU.verify(&tree.root, V2, true), "does not show the cpu limit");
    tree.write("memory.swap.max", "4096");
    refused(MEMORY.verify(&tree.root, V2, false), "does not show the memory limit");
}

#[test]
fn swap_that_the_kernel_does_not_count_is_refused() {
    for (version, file) in [(V1, "memory.limit_in_bytes"), (V2, "memory.max")] {
        let tree = Tree::of(&[(file, "")]);
        let verify = || MEMORY.verify(&tree.root, version, Host { root: &tree.root }.has_swap());
        MEMORY.write(&tree.root, version).unwrap();
        verify().unwrap();
        tree.write("proc/swaps", "Filename Type Size Used Priority\n");
        verify().unwrap();
        tree.write("proc/swaps", "Filename Type Size Used Priority\n/swap file 1024 0 -2\n");
        refused(verify(), "swapaccount=1");
    }
}

#[test]
fn a_sweep_takes_only_our_own_groups_that_have_no_owner() {
    let tree = Tree::of(&[]);
    let living = Group::make(&tree.root).unwrap();
    let names = ["mecha-0123456789abcdef", "mecha-0123456789abcdef.scope", "mecha-web"];
    let dirs = names.map(|name| tree.root.join(name));
    dirs.iter().for_each(|dir| fs::create_dir(dir).unwrap());
    let dropped = Group::make(&tree.root).unwrap().dir().to_owned();
    assert_eq!(dirs.map(|dir| dir.exists()), [false, true, true]);
    assert!(living.dir().exists() && !dropped.exists());
}

#[test]
fn a_kill_in_a_scope_is_known_after_the_scope_is_gone() {
    let tree = Tree::of(&[
        ("memory.events", "oom 9\noom_kill 3\n"),
        ("a.scope/memory.events", "oom 1\noom_kill 0\n"),
    ]);
    let [living, gone] = ["a.scope", "b.scope"].map(|dir| Kills::of_scope(&tree.root.join(dir)));
    assert!(!living.any() && !gone.any());
    tree.write("memory.events", "oom 9\noom_kill 4\n");
    assert!(!living.any() && gone.any());
    tree.write("a.scope/memory.events", "oom 1\noom_kill 1\n");
    assert!(living.any());
}
