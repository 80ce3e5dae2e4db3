//! The script that is given to an interpreter, and what goes with it.

use super::*;

/// A tree whose interpreters are single files, so that they are easy to leave out of a comparison.
fn with_interpreters() -> Tree {
    let tree = Tree::new(&["zz", "/usr/bin", "/bin"]);
    tree.program("zz/node", ELF).program("zz/python", ELF);
    tree
}

fn beside_interpreter(tree: &Tree, line: &[&str]) -> Vec<String> {
    tree.mounts(line).into_iter().filter(|path| !path.starts_with("zz/")).collect()
}

#[test]
fn a_script_brings_its_package_without_the_credentials() {
    let tree = with_interpreters();
    tree.package("p", "p").file("p/dist/package.json", r#"{"type": "module"}"#);
    for file in [".env", ".git/config", ".npmrc", "credentials.json", "dist/.env.local"] {
        tree.file(&format!("p/{file}"), "");
    }
    tree.file("p/credentials.js", "").file("p/secrets/index.js", "");
    let found = tree.discover(&["node", "--title", "x", "--no-warnings", "~/p/dist/index"]);
    assert_eq!(found.mounts, ["p", "zz/node"]);
    let hidden = ["p/.env", "p/.git", "p/.npmrc", "p/credentials.json", "p/dist/.env.local"];
    assert_eq!(found.hidden, hidden);
    assert_eq!(found.package.unwrap(), "p in p");
    assert!(found.notes.contains("--env"), "{}", found.notes);
}

#[test]
fn a_manifest_in_a_shared_directory_does_not_make_it_a_package() {
    for (dir, is_package) in [
        ("server", true),
        (".local/share/server", true),
        (".", false),
        ("..", false),
        ("Downloads", false),
        (".config", false),
        (".local/share", false),
    ] {
        let tree = with_interpreters();
        tree.package(dir, "p").file(&format!("{dir}/pyproject.toml"), "");
        let script = format!("~/{dir}/dist/index.js");
        for interpreter in ["node", "python"] {
            let mounts = beside_interpreter(&tree, &[interpreter, &script]);
            let only_the_script = mounts.len() == 1 && mounts[0].ends_with("index.js");
            assert!(if is_package { mounts == [dir] } else { only_the_script }, "{mounts:?}");
        }
    }
}

#[test]
fn a_stray_npm_install_does_not_make_a_package() {
    let tree = with_interpreters();
    tree.file("misc/package.json", r#"{"dependencies": {}}"#).file("misc/node_modules/a/i.js", "");
    tree.file("misc/s.js", "").file("misc/diary.txt", "").file("node_modules/b/i.js", "");
    let expected = ["misc/node_modules", "misc/package.json", "misc/s.js"];
    assert_eq!(beside_interpreter(&tree, &["node", "~/misc/s.js"]), expected);
}

#[test]
fn a_monorepos_package_gets_hoisted_modules_and_the_siblings_that_it_depends_on() {
    let tree = with_interpreters();
    for name in ["server", "core", "private"] {
        tree.package(&format!("repo/packages/{name}"), name);
        tree.link(&format!("repo/node_modules/{name}"), &format!("../packages/{name}"));
    }
    let manifest = r#"{"name": "server", "dependencies": {"core": "*", "../../.ssh": "*"}}"#;
    tree.file("repo/packages/server/package.json", manifest).file(".ssh/id_rsa", "");
    assert_eq!(
        beside_interpreter(&tree, &["node", "~/repo/packages/server/dist/index.js"]),
        ["repo/node_modules", "repo/packages/core", "repo/packages/server"]
    );
}

#[test]
fn a_workspace_inside_a_monorepo_gets_the_modules_hoisted_above_it() {
    let mut tree = with_interpreters();
    tree.workspace = "repo/app";
    tree.package("repo/node_modules/.pnpm/b@1/node_modules/b", "b").file("repo/notes.md", "");
    tree.link("repo/app/node_modules/b", "../../node_modules/.pnpm/b@1/node_modules/b");
    let found = tree.discover(&["node", "node_modules/b/dist/index.js"]);
    assert_eq!(found.mounts, ["repo/node_modules", "zz/node"]);
    assert_eq!(found.notes, "");
}

#[test]
fn a_loose_script_brings_only_the_modules_that_it_imports() {
    let tree = with_interpreters();
    tree.file("s/main.py", "import os, a as b\nfrom pkg.x import y\n").file("s/a.py", "import c");
    tree.file("s/c.py", "").file("s/pkg/__init__.py", "").file("s/backup.py", "");
    let expected = ["s/a.py", "s/c.py", "s/main.py", "s/pkg"];
    assert_eq!(beside_interpreter(&tree, &["python", "-u", "-X", "dev", "~/s/main.py"]), expected);

    tree.file("s/main.js", "require('./lib/a'); require('./credentials.json'); require('../up')");
    tree.file("s/lib/a.js", "import b from \"./b.mjs\"").file("s/lib/b.mjs", "");
    tree.file("s/credentials.json", "").file("up.js", "");
    let expected = ["s/lib/a.js", "s/lib/b.mjs", "s/main.js"];
    assert_eq!(beside_interpreter(&tree, &["node", "~/s/main.js"]), expected);
}

#[test]
fn a_scripts_own_arguments_mount_nothing() {
    let tree = with_interpreters();
    tree.file("s.py", "").file("diary.py", "");
    assert_eq!(beside_interpreter(&tree, &["python", "~/s.py", "~/diary.py"]), ["s.py"]);
    for inline in [["python", "-c"], ["python", "-m"], ["node", "-e"], ["sh", "-c"]] {
        let line = [inline[0], inline[1], "x", "~/diary.py"];
        assert_eq!(beside_interpreter(&tree, &line), NOTHING, "{inline:?}");
    }
}

#[test]
fn env_and_shell_wrappers_are_seen_through() {
    let tree = with_interpreters();
    tree.package("p", "p");
    tree.program("split", "#!/usr/bin/env -S A=1 node --require ~/p/dist/index.js\n");
    tree.program("p/run.sh", "#!/bin/sh\ncd \"$(dirname \"$0\")\"\nexec node dist/index.js\n");
    for line in [
        &["env", "-u", "B", "A=1", "node", "~/p/dist/index.js"][..],
        &["sh", "-ec", "cd '~/p' && A=1 node dist/index.js"],
        &["sh", "~/p/run.sh"],
        &["~/p/run.sh"],
    ] {
        assert_eq!(tree.mounts(line), ["p", "zz/node"], "{line:?}");
    }
    assert_eq!(tree.mounts(&["~/split"]), ["p", "split", "zz/node"]);
}

#[test]
fn a_venv_called_dot_env_is_not_hidden() {
    let tree = Tree::new(&[]);
    tree.python("py").venv("p/.env", "py").file("p/pyproject.toml", "").file("p/main.py", "");
    let found = tree.discover(&["~/p/.env/bin/python", "~/p/main.py"]);
    assert_eq!(found.mounts, ["p", "py"]);
    assert_eq!(found.hidden, NOTHING);
}
