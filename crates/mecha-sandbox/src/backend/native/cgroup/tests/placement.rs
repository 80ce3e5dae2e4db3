//! Which hierarchy is used, and where in it the group goes.

use std::path::PathBuf;

use mecha_state::walk::Tainted;

use super::super::hierarchy::{Hierarchy, Version};
use super::super::refusal::Refusal;
use super::super::v2;
use super::{CPU, MEMORY, TASKS, Tree, refused};

const MOUNTS: &str = "\
1 0 0:1 / /cg/cpu,cpuacct rw shared:4 - cgroup cgroup rw,cpu,cpuacct
2 0 0:2 / /cg/cpuset rw - cgroup cgroup rw,cpuset
3 0 0:3 /box /cg/my\\040memory rw - cgroup cgroup rw,memory
4 0 0:4 / /cg/unified rw - cgroup2 cgroup2 rw
torn - cgroup2
";

#[test]
fn a_controller_is_found_in_the_hierarchy_that_has_it() {
    let groups = "3:cpuset:/x\n2:memory:/box/a:b\n1:cpu,cpuacct:/\n0::/u";
    let find = |name, groups| Hierarchy::find(name, groups, MOUNTS).map(|at| (at.version, at.own));
    assert_eq!(find("cpu", groups), Some((Version::V1, "/cg/cpu,cpuacct".into())));
    assert_eq!(find("memory", groups), Some((Version::V1, "/cg/my memory/a:b".into())));
    assert_eq!(find("pids", groups), Some((Version::V2, "/cg/unified/u".into())));
    for unseen in ["2:memory:/boxes\n0::/", "0::/../outside", ""] {
        assert_eq!(find("memory", unseen), None, "{unseen}");
    }
}

#[test]
fn a_hierarchy_that_the_server_can_write_is_refused() {
    let with = |area: &str| {
        Hierarchy::find("pids", "0::/u", MOUNTS).unwrap().out_of_reach(&Tainted(vec![area.into()]))
    };
    with("/work").unwrap();
    refused(with("/cg"), "change its own limits");
    refused(with("/cg/unified/other"), "change its own limits");
}

/// A caller in `own`, whose parent has no process and has every controller to give.
fn delegated(own: &str) -> Tree {
    let files = [
        ("cgroup.type", "domain"),
        ("cpu.max", "max 100000"),
        ("io.max", ""),
        ("../cgroup.type", "domain"),
        ("../cgroup.procs", ""),
        ("../cgroup.controllers", "cpu io memory pids"),
        ("../cgroup.subtree_control", "cpuset pids"),
    ];
    let tree = Tree::of(&[]);
    files.iter().for_each(|(file, text)| tree.write(&format!("{own}/{file}"), text));
    tree
}

fn parent(tree: &Tree, own: &str, systemd: bool) -> Result<PathBuf, Refusal> {
    let at = Hierarchy { version: Version::V2, mount: tree.root.clone(), own: tree.root.join(own) };
    v2::parent(&at, &[MEMORY, CPU, TASKS], systemd).map(PathBuf::from)
}

#[test]
fn in_a_delegated_group_the_server_goes_beside_the_caller() {
    let own = "agent.service/main";
    let tree = delegated(own);
    assert_eq!(parent(&tree, own, true).unwrap(), tree.root.join("agent.service"));
    assert_eq!(tree.read("agent.service/cgroup.subtree_control"), "+memory +cpu");
}

#[test]
fn a_place_that_is_unfit_is_refused_and_left_as_it_was() {
    for (file, text, words) in [
        ("a/main/memory.max", "1048576", "sets memory.max"),
        ("a/main/cpu.max", "1000 100000", "sets cpu.max"),
        ("a/main/io.max", "8:0 rbps=1 wbps=max", "sets io.max"),
        ("a/cgroup.controllers", "cpuset memory pids", "no cpu controller"),
        ("a/cgroup.procs", "7\n", "has processes"),
    ] {
        let tree = delegated("a/main");
        tree.write(file, text);
        refused(parent(&tree, "a/main", false), words);
        assert_eq!(tree.read("a/cgroup.subtree_control"), "cpuset pids");
    }
}

#[test]
fn what_systemd_manages_is_left_to_it() {
    for own in ["user@1.service/init.scope", "a/b.service", "app.slice/stray", "stray"] {
        refused(parent(&delegated(own), own, true), "managed by systemd");
    }
    parent(&delegated("stray"), "stray", false).unwrap();
}

#[test]
fn only_the_true_root_takes_a_child_while_it_has_processes() {
    let tree = Tree::of(&[
        ("cgroup.procs", "1\n"),
        ("cgroup.controllers", "cpu memory pids"),
        ("cgroup.subtree_control", ""),
    ]);
    assert_eq!(parent(&tree, "", false).unwrap(), tree.root);
    refused(parent(&tree, "", true), "managed by systemd");
    tree.write("cgroup.type", "domain");
    refused(parent(&tree, "", false), "has processes");
}
