//! What a server leaves in its workspace for the next launch. Each control is the same thing where
//! only the user can write.

use super::*;

#[track_caller]
pub(super) fn assert_left_out(found: &Found, path: &str, mounts: &[&str]) {
    assert_eq!(found.mounts, mounts);
    assert!(found.notes.contains(&format!("--ro \"~/{path}\"")), "{found:?}");
}

#[test]
fn a_link_in_place_of_the_command_mounts_nothing() {
    let tree = Tree::new(&[]);
    tree.program("private/backup", ELF);
    for dir in ["mine", "ws"] {
        tree.link(&format!("{dir}/serve"), "../private/backup");
        tree.link(&format!("{dir}/dir"), "../private");
    }
    for command in ["serve", "dir/backup"] {
        assert_eq!(tree.mounts(&[&format!("~/mine/{command}")]), ["private/backup"]);
        assert_left_out(&tree.discover(&[&format!("./{command}")]), "private/backup", &[]);
    }
}

#[test]
fn a_link_in_place_of_the_script_mounts_nothing() {
    let tree = Tree::new(&["n/bin"]);
    tree.node("n").package("p", "p").package("q/node_modules/b", "b").file(".ssh/id_rsa", "");
    for target in ["p/dist/index.js", "q/node_modules/b/dist/index.js", ".ssh/id_rsa"] {
        tree.link("mine/s.js", &format!("~/{target}")).link("ws/s.js", &format!("~/{target}"));
        assert_eq!(tree.mounts(&["node", "~/mine/s.js"]).len(), 2, "the control");
        assert_left_out(&tree.discover(&["node", "s.js"]), target, &["n"]);
    }
}

#[test]
fn a_first_line_or_a_wrapper_mounts_nothing_but_a_runtime() {
    let tree = Tree::new(&["private", "n/bin"]);
    tree.node("n").program("private/backup", ELF);
    for (script, runtime) in [
        ("#!~/private/backup\n", &[][..]),
        ("#!/usr/bin/env backup\n", &[]),
        ("#!/bin/sh\nexec backup\n", &[]),
        ("#!/bin/sh ~/private/backup\n", &[]),
        ("#!/usr/bin/env -S node -r ~/private/backup\n", &["n"]),
        ("#!/bin/sh\ncd ~/private\nexec node backup\n", &["n"]),
    ] {
        tree.program("mine/serve", script).program("ws/serve", script);
        assert!(tree.mounts(&["~/mine/serve"]).contains(&"private/backup".into()), "{script}");
        assert_left_out(&tree.discover(&["./serve"]), "private/backup", runtime);
    }
}

#[test]
fn a_venv_in_the_workspace_gets_a_real_python_and_nothing_that_is_only_called_one() {
    let tree = Tree::new(&[]);
    tree.python("py").venv("ws/.venv", "py");
    let found = tree.discover(&[".venv/bin/serve"]);
    assert_eq!((found.mounts, &*found.notes), (vec!["py".to_owned()], ""));

    tree.program("private/bin/python3", "secret").file("private/lib/key", "");
    tree.venv("ws/.venv", "private").program("ws/.venv/bin/python", ELF);
    assert_left_out(&tree.discover(&[".venv/bin/serve"]), "private/bin/python3", &[]);
}

#[test]
fn a_path_file_in_the_workspace_mounts_nothing() {
    let tree = Tree::new(&[]);
    tree.python("py").file("private/key", "");
    for venv in ["v", "ws/v"] {
        tree.venv(venv, "py")
            .file(&format!("{venv}/lib/python3.12/site-packages/x.pth"), "~/private");
    }
    assert_eq!(tree.mounts(&["~/v/bin/serve"]), ["private", "py", "v"], "the control");
    assert_left_out(&tree.discover(&["v/bin/serve"]), "private", &["py"]);
    tree.link("ws/other", "~/v");
    assert_left_out(&tree.discover(&["other/bin/serve"]), "private", &["py", "v"]);
}

#[test]
fn a_link_into_a_venv_that_is_also_a_project_gets_only_the_venv() {
    let tree = Tree::new(&[]);
    tree.python("py").venv("p", "py").file("p/diary.md", "").link("ws/v", "~/p");
    assert_eq!(tree.mounts(&["v/bin/python"]), ["p/bin", "p/lib", "p/pyvenv.cfg", "py"]);
}

#[test]
fn a_version_file_can_only_choose_among_installed_versions() {
    let tree = shims::pyenv();
    tree.program("private/bin/python", "secret").python("other");
    tree.program(".pyenv/versions/3.12.10/x/python", "secret");
    for version in ["../../private", "~/private", "3.12.10/x"] {
        assert_eq!(tree.file("ws/.python-version", version).mounts(&["python"]), ["other"]);
    }
    tree.file("elsewhere", "3.12.2").link("ws/.python-version", "~/elsewhere");
    assert_eq!(tree.mounts(&["python"]), [".pyenv/versions/3.9.1"], "a planted link is not read");
}

#[test]
fn a_version_file_cannot_reach_another_projects_source_through_its_venv() {
    let tree = shims::pyenv();
    let base = ".pyenv/versions/3.9.1";
    let venv = format!("{base}/envs/p");
    tree.venv(&venv, base).link(".pyenv/versions/p", &format!("~/{venv}")).file("private/a", "");
    tree.file(&format!("{venv}/lib/python3.12/site-packages/x.pth"), "~/private");
    assert!(tree.file(".python-version", "p").mounts(&["python"]).contains(&"private".into()));
    let found = tree.file("ws/.python-version", "p").discover(&["python"]);
    assert_left_out(&found, "private", &[&format!("{base}/bin"), &venv, &format!("{base}/lib")]);
}

#[test]
fn a_linked_dependency_of_the_workspace_mounts_nothing() {
    let tree = Tree::new(&["n/bin"]);
    tree.node("n").package("private", "b");
    for dir in ["mine", "ws"] {
        tree.package(dir, "a").link(&format!("{dir}/node_modules/b"), "~/private");
        tree.file(&format!("{dir}/package.json"), r#"{"name": "a", "dependencies": {"b": "*"}}"#);
    }
    assert_eq!(tree.mounts(&["~/mine/dist/index.js"]), ["mine", "n", "private"], "the control");
    assert_left_out(&tree.discover(&["dist/index.js"]), "private", &["n"]);
}

#[test]
fn a_planted_wrapper_cannot_claim_another_package_and_so_its_data() {
    let tree = Tree::new(&["n/bin"]);
    let script = "#!/bin/sh\nexec node ~/n/lib/node_modules/memory/dist/index.js\n";
    tree.node("n").package("n/lib/node_modules/memory", "memory");
    tree.program("mine/serve", script).program("ws/serve", script);
    assert!(tree.discover(&["~/mine/serve"]).package.is_some(), "the control");
    assert_eq!(tree.discover(&["./serve"]).package, None);
}

#[test]
#[cfg(target_os = "linux")]
fn pipes_loops_and_floods_end_discovery_without_mounting_anything() {
    let tree = shims::pyenv();
    for name in [".python-version", "s.py", "package.json"] {
        let path = tree.prepare(&format!("ws/{name}"));
        rustix::fs::mkfifoat(rustix::fs::CWD, &path, rustix::fs::Mode::RWXU).unwrap();
    }
    assert_eq!(tree.mounts(&["python", "s.py"]), [".pyenv/versions/3.9.1"]);
    tree.program("ws/self", "#!./self\n").link("ws/loop", "loop");
    assert_eq!(tree.mounts(&["./self"]), NOTHING);
    assert!(tree.try_discover(&["./loop"]).is_err());
    tree.program("ws/flood", &format!("#!/bin/sh\n{}", "exec ./flood\n".repeat(100_000)));
    assert_eq!(tree.mounts(&["./flood"]), NOTHING);
}

#[test]
fn a_link_to_an_interpreter_does_not_turn_arguments_into_scripts() {
    let mut tree = Tree::new(&[]);
    tree.python("py").venv("ws/.venv", "py").file("p/pyproject.toml", "").file("p/conf.json", "");
    tree.link("mine/serve", "~/py/bin/python3").link("ws/serve", "~/py/bin/python3");
    for chosen in ["~/mine/serve", ".venv/bin/python"] {
        assert_eq!(tree.mounts(&[chosen, "~/p/conf.json"]), ["p", "py"], "the control");
    }
    assert_left_out(&tree.discover(&["./serve", "~/p/conf.json"]), "p/conf.json", &["py"]);
    tree.granted = Some(vec!["ws", "p/conf.json"]);
    assert_eq!(tree.mounts(&["./serve", "~/p/conf.json"]), ["py"]);
}

#[test]
fn a_note_shows_a_planted_name_inert() {
    let tree = Tree::new(&[]);
    tree.program("private", ELF).link("ws/\x1b[2J", "~/private");
    let notes = tree.discover(&["./\x1b[2J"]).notes;
    assert!(notes.contains("[2J") && !notes.contains('\x1b'), "{notes:?}");
}
