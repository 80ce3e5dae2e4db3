//! Areas that are tainted and not granted, paths that are granted and not tainted, and the
//! directories above a workspace.

use super::planted::assert_left_out;
use super::*;

const SITE: &str = "lib/python3.12/site-packages";

/// Started in `~/ws`, with nothing granted.
fn withheld() -> Tree {
    let mut tree = Tree::new(&["n/bin"]);
    tree.node("n").python("py").file("ws/diary", "").file(".ssh/id_rsa", "");
    tree.granted = Some(Vec::new());
    tree
}

/// With its workspace at `~/repo/sub`.
fn below_a_repository() -> Tree {
    let mut tree = withheld();
    tree.package("repo/sub/node_modules/srv", "srv");
    (tree.workspace, tree.granted) = ("repo/sub", None);
    tree
}

#[test]
fn a_named_file_in_a_project_that_is_not_granted_is_mounted_alone() {
    let tree = withheld();
    tree.program("ws/out/serve", ELF).link("ws/serve", "out/serve");
    let found = tree.discover(&["./serve"]);
    assert_eq!((found.mounts, &*found.notes), (vec!["ws/out/serve".to_owned()], ""));
    assert_eq!(found.links, ["ws/serve -> out/serve"]);

    tree.file("ws/s.py", "import a").file("ws/a.py", "");
    let line = ["~/py/bin/python", "~/ws/s.py"];
    assert_left_out(&tree.discover(&line), "ws/a.py", &["py", "ws/s.py"]);
    tree.file("ws/pyproject.toml", "");
    assert_left_out(&tree.discover(&line), "ws", &["py", "ws/s.py"]);
}

#[test]
fn it_brings_its_node_modules_or_its_venv() {
    let tree = withheld();
    tree.package("ws", "app").package("ws/node_modules/b", "b");
    tree.link("ws/node_modules/.bin/b", "../b/dist/index.js");
    let expected = ["n", "ws/dist/index.js", "ws/node_modules", "ws/package.json"];
    assert_left_out(&tree.discover(&["dist/index.js"]), "ws", &expected);
    let found = tree.discover(&["node_modules/.bin/b"]);
    assert_eq!(found.mounts, ["n", "ws/node_modules", "ws/package.json"]);
    assert_eq!(found.notes, "");

    tree.venv("ws/.venv", "py").file(&format!("ws/.venv/{SITE}/x.pth"), "~/ws/dist");
    assert_left_out(&tree.discover(&[".venv/bin/serve"]), "ws/dist", &["py", "ws/.venv"]);
}

#[test]
fn what_is_planted_in_a_project_that_is_not_granted_mounts_nothing() {
    let tree = withheld();
    tree.file("ws/.env", "").file("other", "").file(".local/share/mecha/h/data", "");
    for target in ["other", "ws/.env", ".local/share/mecha/h/data"] {
        tree.link("ws/s.js", &format!("~/{target}"));
        assert_left_out(&tree.discover(&["node", "s.js"]), target, &["n"]);
    }
    tree.program("ws/serve", "#!/bin/sh ~/ws/diary\n");
    assert_left_out(&tree.discover(&["./serve"]), "ws/diary", &["ws/serve"]);
    tree.file("ws/s.js", "").link("ws/package.json", "diary").link("ws/node_modules", "~/.ssh");
    assert_eq!(tree.mounts(&["node", "s.js"]), ["n", "ws/s.js"]);
}

#[test]
fn a_project_that_is_not_granted_is_never_mounted_whole() {
    let mut tree = withheld();
    tree.package("ws", "app");
    assert_left_out(&tree.discover(&["node", "~/ws"]), "ws", &["n", "ws/package.json"]);
    tree.workspace = "v";
    tree.venv("v", "py");
    assert_eq!(tree.mounts(&["bin/serve"]), ["py", "v/bin", "v/lib", "v/pyvenv.cfg"]);

    tree.workspace = "p/data";
    tree.file("p/pyproject.toml", "").file("p/s.py", "").file("p/data/diary", "");
    let line = ["~/py/bin/python", "~/p/s.py"];
    assert_left_out(&tree.discover(&line), "p", &["p/s.py", "py"]);
    tree.granted = None;
    assert_eq!(tree.mounts(&line), ["p", "py"], "the control");
}

#[test]
fn a_runtime_in_a_private_home_is_not_mounted() {
    let tree = Tree::new(&[]);
    tree.python(".local/share/mecha/h/py").link("ws/serve", "~/.local/share/mecha/h/py/bin/python");
    assert_eq!(tree.mounts(&["./serve"]), NOTHING);
}

#[test]
fn a_path_that_was_left_out_is_followed_once_it_is_granted() {
    let mut tree = Tree::new(&["n/bin"]);
    tree.node("n").package("p", "p").link("ws/serve", "~/p/dist/index.js");
    assert_left_out(&tree.discover(&["./serve"]), "p/dist/index.js", &[]);
    tree.granted = Some(vec!["ws", "p/dist/index.js"]);
    let found = tree.discover(&["./serve"]);
    assert_eq!((found.mounts, &*found.notes), (vec!["n".to_owned()], ""));
}

#[test]
fn a_grant_takes_nothing_away_from_what_the_user_chose() {
    let mut tree = Tree::new(&["n/bin"]);
    tree.node("n").python("py").package("p", "p").file(&format!(".local/{SITE}/a.py"), "");
    tree.granted = Some(vec!["ws", "p/dist/index.js", "n/bin", ".local/lib"]);
    assert_eq!(tree.mounts(&["~/p/dist/index.js"]), ["n", "p"]);
    assert_eq!(tree.try_discover(&["~/py/bin/python"]).unwrap().variables().len(), 1);
}

#[test]
fn links_above_the_workspace_count_as_planted() {
    let tree = below_a_repository();
    tree.package("private", "p").package("private/node_modules/b", "b");
    for (entry, target) in [
        ("package.json", ".ssh/id_rsa"),
        ("package.json", "private/package.json"),
        ("node_modules", "private/node_modules"),
    ] {
        tree.link(&format!("repo/{entry}"), &format!("~/{target}"));
        assert_left_out(&tree.discover(&["node_modules/srv/dist/index.js"]), target, &["n"]);
    }
    tree.link("repo/tools/s.py", "~/.ssh/id_rsa");
    assert_left_out(&tree.discover(&["~/py/bin/python", "../tools/s.py"]), ".ssh/id_rsa", &["py"]);
}

#[test]
fn a_venv_or_node_modules_above_the_workspace_is_mounted_and_leads_nowhere() {
    let tree = below_a_repository();
    tree.venv("repo/.venv", "py").package("private", "p").package("repo/private", "p");
    for target in ["private", "repo/private"] {
        tree.file(&format!("repo/.venv/{SITE}/x.pth"), &format!("~/{target}"));
        assert_left_out(&tree.discover(&["../.venv/bin/serve"]), target, &["py", "repo/.venv"]);

        let script = format!("{target}/dist/index.js");
        tree.link("repo/node_modules/.bin/b", &format!("~/{script}"));
        assert_left_out(&tree.discover(&["~/repo/node_modules/.bin/b"]), &script, &[]);
    }
}

#[test]
fn the_project_next_to_the_workspace_is_believed_about_itself() {
    let tree = below_a_repository();
    tree.venv("repo/p/.venv", "py").file("repo/p/src/demo.py", "").package("repo/q", "q");
    tree.file(&format!("repo/p/.venv/{SITE}/x.pth"), "~/repo/p/src");
    assert_eq!(tree.mounts(&["~/repo/p/.venv/bin/serve"]), ["py", "repo/p/.venv", "repo/p/src"]);
    assert_eq!(tree.mounts(&["~/repo/q/dist/index.js"]), ["n", "repo/q"]);
}

#[test]
fn an_entry_that_is_a_link_must_end_at_its_like() {
    let tree = withheld();
    tree.file("s/s.js", "").file("store/node_modules/a.js", "");
    tree.link("s/package.json", "~/.ssh/id_rsa").link("s/node_modules", "~/store/node_modules");
    let expected = ["n", "s/s.js", "store/node_modules"];
    assert_left_out(&tree.discover(&["node", "~/s/s.js"]), ".ssh/id_rsa", &expected);

    tree.program(".local/bin/c", ELF).file(".local/lib/libc.so.1.2", "");
    tree.link(".local/lib/libc.so.1", "libc.so.1.2").link(".local/lib/libd.so", "~/.ssh/id_rsa");
    let found = tree.discover(&["~/.local/bin/c"]);
    assert_eq!(found.mounts, [".local/bin/c", ".local/lib/libc.so.1.2"]);
    assert_eq!(found.links, [".local/lib/libc.so.1 -> libc.so.1.2"]);
}
