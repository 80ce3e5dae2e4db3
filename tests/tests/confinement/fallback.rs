//! Protected and secret names where no supervisor can run: mounts at launch, and a watcher after.

use std::fs;

use mecha_harness::assert_has;
use mecha_tests::{Passthrough, Scene};
use serde_json::Value;

use crate::backend::{Backend, eventually, ran};
use crate::shell::Shell;

const BARE: &str = "mkdir -p a/b/objects a/b/refs && touch a/b/HEAD";

fn host(scene: &Scene, script: &str) -> String {
    scene.write(scene.home.join(".gitconfig"), "[user]\nname = Test\nemail = test@example.com\n");
    ran(scene.command("sh").args(["-c", script])).ok()
}

fn key() -> String {
    format!("-----BEGIN OPENSSH PRIVATE KEY-----\nSECRET{}\n", "A".repeat(99))
}

/// Waits until the watcher has ended `shell`, and gives the launcher's standard error.
pub(crate) fn ended(mut shell: Shell) -> String {
    eventually("the server is ended", || shell.run("true").is_none());
    shell.end().1
}

#[test]
fn protected_names_are_read_only_at_any_depth() {
    let files = [
        "a/b/c/d/.claude/hook",
        "a/b/c/d/node_modules/p/index.js",
        "a/b/c/d/e/env/lib/module.py",
        "a/b/c/d/.github/hooks/h.json",
        "a/b/c/bare/hooks/post-update",
        "a/b/c/bare/config",
        "a/b/c/repo/.git/config",
        // Listed before the config that names it.
        "a/b/a-hook",
    ];
    for backend in Backend::watched() {
        let scene = Scene::new();
        host(&scene, "git init -q --bare a/b/c/bare && git init -q a/b/c/repo");
        host(&scene, "git -C a/b/c/repo config core.fsmonitor ../../a-hook");
        let others = ["a/b/c/d/e/env/pyvenv.cfg", "a/b/c/d/.github/workflows/ci.yml"];
        for file in files.iter().chain(&others).filter(|file| !file.ends_with("config")) {
            scene.write(file, "");
        }
        let mut shells = [&backend, &Backend::none()].map(|it| Shell::start(it, &scene, &[]));
        for file in files {
            assert_eq!(shells[0].run(&format!("echo >> {file}")), Some(false), "{file}");
            assert_eq!(shells[1].run(&format!("test -w {file}")), Some(true), "{file}");
        }
        assert_eq!(shells[0].run("mv a/b/c a/b/moved"), Some(false));
        assert_eq!(shells[0].run(&format!("echo >> {} && touch a/b/c/new", others[1])), Some(true));
        assert_eq!(shells[0].end(), (Some(0), String::new()));
    }
}

#[test]
fn secrets_read_as_one_comment_at_any_depth_and_in_read_only_grants() {
    for backend in Backend::watched() {
        let scene = Scene::new();
        for name in [".env", "a/b/c/.env.local", ".cursor/mcp.json", "a/deploy", "../other/.netrc"]
        {
            scene.write(name, key());
        }
        scene.write(".env.example", "SECRET=");
        let grep = "grep -rl SECRET . ../other | sort";
        assert_eq!(Backend::none().sh(&scene, &[], grep).ok().lines().count(), 6);
        assert_eq!(backend.sh(&scene, &["--ro=../other"], grep).ok(), "./.env.example");
        let flags = ["--read-only", "--ro=../other", "--ro=a/deploy"];
        assert_eq!(backend.sh(&scene, &flags, grep).ok(), "./.env.example\n./a/deploy");
        let script = "! echo >> .env && ! mv .env x && ! ln .env y && ! mv a/b a/z && cat .env";
        let line = backend.sh(&scene, &[], script).ok();
        let flag = format!("--ro {}/.env", scene.workspace.display());
        assert!(line.starts_with("# mecha") && line.ends_with(&flag), "{line}");
    }
}

#[test]
fn what_is_committed_stays_visible_and_git_adds_no_placeholder() {
    for backend in Backend::watched() {
        let scene = Scene::new();
        host(&scene, "git init -q && echo A=public > .env && git add . && git commit -qm1");
        let mut shell = Shell::start(&backend, &scene, &[]);
        let script = "grep public .env && ! test -w .env && test -z \"$(git status --short)\"";
        assert_eq!(shell.run(script), Some(true));
        scene.write(".env", "A=SECRET");
        assert_has(&ended(shell), ".env\" was changed");

        scene.write("new dir/.env", "B=SECRET");
        let git = |script| backend.sh(&scene, &["--git-write"], script);
        git("git commit -qam2 || git add 'new dir' || exit 1")
            .failed(1, &["mecha-hides-this-file"]);
        git("touch plain && git add plain && git commit -qm3").ok();
        assert_eq!(host(&scene, "git ls-files; git show :.env"), ".env\nplain\nA=public");
    }
}

#[test]
fn gits_config_has_no_credentials() {
    for backend in Backend::watched() {
        let scene = Scene::new();
        let set_up = "git init -q && git remote add origin https://u:SECRET@example.com/r.git";
        let linked = "git commit -q --allow-empty -m1 && git worktree add -q ../linked";
        host(&scene, &format!("{set_up} && {linked} && mkdir -p a/b/c && cd a/b/c && {set_up}"));
        let script = "git remote get-url origin; grep -r SECRET . || true";
        for flags in [&[][..], &["--git-write"], &["--rw=.git"]] {
            assert_eq!(backend.sh(&scene, flags, script).ok(), "https://example.com/r.git");
        }
        let mut linked = backend.command(&scene, &[]);
        linked.args(["sh", "-c", script]).current_dir(scene.root.join("linked"));
        assert_eq!(ran(&mut linked).ok(), "https://example.com/r.git");
        // As a server with --git-write could.
        host(&scene, "rm a/b/c/.git/HEAD");
        backend.sh(&scene, &[], "grep -r SECRET .").denied();
        assert_eq!(Backend::none().sh(&scene, &[], "grep -r SECRET . | wc -l").ok(), "2");
    }
}

#[test]
fn a_flag_opens_a_name_whether_or_not_it_exists() {
    for backend in Backend::watched() {
        let scene = Scene::new();
        scene.write(".claude/commands/old.md", "");
        let flags = ["--rw=node_modules", "--rw=.env", "--rw=.claude/commands"];
        let script = "mkdir -p node_modules/p/.vscode && echo A=1 >> .env && grep -q A=1 .env \
                      && touch .claude/commands/new.md && ! touch .claude/other 2>/dev/null";
        for _absent_then_present in 0..2 {
            let ran = backend.sh(&scene, &flags, script);
            assert_eq!((ran.code, ran.err.as_str()), (Some(0), ""));
        }
    }
}

#[test]
fn a_test_runners_cache_is_writable_and_thrown_away() {
    for backend in Backend::watched() {
        let scene = Scene::new();
        scene.write("app/node_modules/.vite/old", "");
        backend.sh(&scene, &[], "cd app/node_modules && touch .vite/new && ! touch other").ok();
        assert_eq!(
            host(&scene, "cd app/node_modules && find . -mindepth 1"),
            "./.vite\n./.vite/old"
        );
    }
}

#[test]
fn what_appears_ends_the_server_and_is_named_and_left_in_place() {
    let plants = [
        ("mkdir -p a/b/c && touch a/b/c/.mcp.json", "a/b/c/.mcp.json", "appeared"),
        ("mkdir -p x/hooks && mv x .github", ".github/hooks", "appeared"),
        ("ln -s elsewhere .vscode", ".vscode", "appeared"),
        (BARE, "a/b", "became a git repository"),
    ];
    for backend in Backend::watched() {
        for (script, path, how) in plants {
            let scene = Scene::new();
            let mut shell = Shell::start(&backend, &scene, &[]);
            assert_eq!(shell.run("mkdir -p plain/dir && touch plain/dir/HEAD"), Some(true));
            shell.run(script);
            let path = scene.workspace.join(path);
            assert_has(&ended(shell), &format!("{path:?} {how}"));
            assert!(path.symlink_metadata().is_ok());
        }
    }
}

#[test]
fn a_secret_that_the_user_creates_ends_the_server() {
    for backend in Backend::watched() {
        for name in ["new/dir/.env", "old/deploy", ".claude/settings.local.json"] {
            let scene = Scene::new();
            scene.write("old/deploy", "no key yet");
            scene.write(".claude/notes", "");
            let shell = Shell::start(&backend, &scene, &["--read-only"]);
            scene.write(name, key());
            assert_has(&ended(shell), &format!("{name}\" appeared"));
        }
    }
}

#[test]
fn a_server_that_exits_at_once_is_named_and_uncovers_nothing() {
    for backend in Backend::watched() {
        let scene = Scene::new();
        scene.write("app/deep/.env", "SECRET");
        let quick = backend.sh(&scene, &[], "touch app/pyvenv.cfg");
        assert_has(&quick.err, "app\" became a Python environment");
        backend.sh(&scene, &[], "grep SECRET app/deep/.env").denied();
        Backend::none().sh(&scene, &[], "grep SECRET app/deep/.env").ok();
    }
}

#[test]
fn a_lock_hides_nothing_from_the_search_or_the_watcher() {
    // Nothing is locked to root.
    for backend in Backend::watched().iter().filter(|_| !rustix::process::geteuid().is_root()) {
        let scene = Scene::new();
        scene.write("deploy", key());
        host(&scene, "chmod 0 deploy");
        backend.sh(&scene, &[], "chmod 600 deploy; grep SECRET deploy").denied();
        let locked = backend.sh(&scene, &[], "mkdir -p a/b/c/d/.claude && chmod 0 a/b/c");
        assert_has(&locked.err, "a/b/c");
        // The watcher may have been quicker than the lock.
        host(&scene, "chmod 0 a/b/c");
        backend.sh(&scene, &[], "true").refused("a/b/c cannot be read");
        host(&scene, "chmod 700 a/b/c");
    }
}

#[test]
fn more_mounts_than_the_limit_are_refused_with_a_way_on() {
    let Some(backend) = Backend::fallback() else { return };
    let scene = Scene::new();
    fs::create_dir(scene.workspace.join("many")).unwrap();
    for number in 0..2001 {
        scene.write(format!("many/.env.n{number}"), "");
    }
    backend.sh(&scene, &[], "true").failed(125, &["many/.env.n", "2000 is the limit", "--hide"]);
    backend.sh(&scene, &["--hide=many"], "true").ok();
}

#[test]
fn explain_says_what_enforces_the_names() {
    for backend in Backend::all() {
        let scene = Scene::new();
        let explain = |words| ran(backend.subcommand(&scene, words, &[]).arg("true")).ok();
        let by = if backend.is_watched() { "watcher" } else { "supervisor" };
        let json: Value = serde_json::from_str(&explain(&["explain", "--json"])).unwrap();
        assert_eq!(json["servers"][0]["protection"]["by"], by);
        let text = explain(&["explain"]);
        assert_has(&text, "At any depth");
        assert_eq!(text.contains("Enforced by mounts and a watcher"), backend.is_watched());
    }
}
