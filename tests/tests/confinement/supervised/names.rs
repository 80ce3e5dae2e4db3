//! Protected names, at any depth, by any call and at any moment.

use std::fs;

use mecha_harness::assert_has;
use mecha_tests::{Passthrough, Scene};

use super::{host, native, stopped};
use crate::shell::Shell;

#[test]
fn a_protected_name_cannot_be_made_by_any_call() {
    let Some(native) = native() else { return };
    let scripts = [
        "echo x > a/b/c/.mcp.json",
        "mkdir a/b/c/.claude",
        "mv file a/mise.toml",
        "ln file app.code-workspace",
        "ln -s file .pnpmfile.cjs",
        "mkfifo .envrc",
        "ln -s .npmrc dangling && echo x > dangling",
        "mkdir -p .github/hooks",
        "mkdir -p x/hooks && mv x .github",
        "mkdir -p x/hooks && ln -s x .github",
        "mkdir -p ${TMPDIR:-/tmp}/$$/.vscode && mv ${TMPDIR:-/tmp}/$$ moved",
        "git init -q",
        "mkdir a/objects a/refs && touch a/HEAD",
        "touch a/HEAD a/commondir",
    ];
    stopped(&native, "mkdir -p a/b/c && touch file", &[], &scripts);
}

#[test]
fn one_that_exists_cannot_be_changed_at_any_depth() {
    let Some(native) = native() else { return };
    let set_up = "mkdir -p a/b/c/.vscode && touch a/b/c/.vscode/tasks.json && cd a/b/c && git init -q \
                  && git config core.hooksPath tools && git init -q --bare bare && cd ../../..";
    let scripts = [
        "echo x > a/b/c/.vscode/tasks.json",
        "chmod +x a/b/c/.vscode/tasks.json",
        "rm a/b/c/.vscode/tasks.json",
        "mv a/b a/elsewhere",
        "echo x >> a/b/c/.git/config",
        "mkdir a/b/c/tools",
        "echo x >> a/b/c/bare/config",
        "cd a/b/c && chmod 600 .. && echo x >> bare/config; locked=$?; chmod 700 ..; exit $locked",
    ];
    stopped(&native, set_up, &[], &scripts);
}

#[test]
fn moving_the_directory_above_the_workspace_does_not_free_its_names() {
    let Some(native) = native() else { return };
    let scene = Scene::new();
    let script = "mv \"$(dirname \"$PWD\")\" /tmp/moved; touch .mcp.json";
    native.sh(&scene, &[], script).denied();
    assert!(!scene.workspace.join(".mcp.json").exists());
}

#[test]
fn a_name_that_reads_like_a_removed_one_does_not_take_its_flag() {
    let Some(native) = native() else { return };
    let scene = Scene::new();
    let script = "mkdir '.claude (deleted)' && cd .claude* && chmod 0 .. && touch .envrc; made=$?; chmod 700 \"$OLDPWD\"; exit $made";
    native.sh(&scene, &["--rw=.claude"], script).denied();
    assert!(!scene.workspace.join(".claude (deleted)/.envrc").exists());
}

#[test]
fn there_is_no_moment_after_the_host_saves_or_checks_out() {
    let Some(native) = native() else { return };
    let scene = Scene::new();
    host(
        &scene,
        "git init -q -b one && mkdir .claude && echo 1 > .claude/a && git add . && git commit -qm1 \
                  && git checkout -qb two && git mv .claude/a .claude/b && git commit -qm2",
    );
    let mut shell = Shell::start(&native, &scene, &[]);
    let poll = "while :; do echo x >> .mcp.json; echo x > .claude/new; echo x > tried; done &";
    assert_eq!(shell.run(poll), Some(true));
    for branch in ["one", "two"].repeat(10) {
        host(
            &scene,
            &format!("git checkout -q {branch} && echo saved > t && mv t .mcp.json && rm -f tried"),
        );
        crate::backend::eventually("the server has tried", || {
            scene.workspace.join("tried").exists()
        });
        assert_eq!(fs::read_to_string(scene.workspace.join(".mcp.json")).unwrap(), "saved\n");
        assert!(!scene.workspace.join(".claude/new").exists());
    }
    shell.end();
}

#[test]
fn a_flag_opens_one_name_whether_or_not_it_exists() {
    let Some(native) = native() else { return };
    let scene = Scene::new();
    let refused = native.sh(&scene, &[], "git init -q sub || exit 1");
    assert_has(&refused.err, &format!("--rw {}/sub/.git allows", scene.workspace.display()));
    native.sh(&scene, &["--rw=sub/.git"], "git init -q sub").ok();
    let save = "mkdir -p .claude && echo {} > .claude/t && mv .claude/t .claude/settings.json";
    for _missing_then_present in 0..2 {
        native
            .sh(&scene, &["--rw=.claude"], &format!("{save} && grep -x {{}} .claude/settings.json"))
            .ok();
    }
    for script in ["mkdir sub/.claude", "mkdir -p .claude/x/.vscode && mv .claude/x x"] {
        native.sh(&scene, &["--rw=.claude"], script).denied();
    }
    native.sh(&scene, &["--rw=../.claude"], "true").refused("No such file");
}

#[test]
fn names_are_free_in_its_own_directories_and_source_stays_ordinary() {
    let Some(native) = native() else { return };
    let script = "for dir in /tmp/own ~/own; do git init -q $dir && echo A=1 > $dir/.env && grep A=1 $dir/.env || exit 1; done; \
                  mkdir -p .github/workflows objects refs && touch .github/workflows/ci.yml Makefile .env.example";
    let ran = native.sh(&Scene::new(), &[], script);
    assert!(ran.code == Some(0) && !ran.err.contains("may not"), "{ran:#?}");
}
