//! Secrets in the workspace.

use std::fs;

use mecha_harness::assert_has;
use mecha_tests::{Passthrough, Scene};

use super::{host, native, python, stopped};
use crate::backend::{Backend, ran, text};
use crate::shell::Shell;

fn key() -> String {
    format!("-----BEGIN OPENSSH PRIVATE KEY-----\nSECRET{}\n", "A".repeat(99))
}

#[test]
fn a_secret_reads_as_one_comment_until_a_flag_shows_it() {
    let Some(native) = native() else { return };
    let scene = Scene::new();
    let names = [".env", "a/b/c/.env.local", ".netrc", ".cursor/mcp.json", "deploy"];
    for name in names {
        scene.write(name, key());
    }
    scene.write(".env.example", "SECRET=");
    assert_eq!(native.sh(&scene, &[], "grep -rl SECRET .").ok(), "./.env.example");
    assert_eq!(Backend::none().sh(&scene, &[], "grep -rl SECRET . | wc -l").ok(), "6");
    for name in names {
        let flag = format!("--ro {}", scene.workspace.join(name).display());
        let hidden = native.sh(&scene, &[], &format!("cat {name}"));
        assert_has(&hidden.err, &flag);
        let line = hidden.ok();
        assert!(
            line.starts_with("# mecha") && line.ends_with(&flag) && !line.contains('\n'),
            "{line}"
        );
        assert_eq!(
            native.sh(&scene, &["--ro", name], "grep -rl SECRETA .").ok(),
            format!("./{name}")
        );
    }
}

#[test]
fn a_secret_cannot_be_written_renamed_or_linked() {
    let Some(native) = native() else { return };
    let set_up = format!("mkdir dir && echo SECRET > dir/.env && echo '{}' > deploy", key());
    let scripts = [
        "echo x >> dir/.env",
        "mv dir/.env shown",
        "ln dir/.env shown",
        "mv dir shown",
        "rm dir/.env",
        "echo x > .env",
        "ln -s dir/.env link && grep SECRET link",
        "printf x 1<> deploy",
        "chmod 644 deploy",
        "mv deploy shown",
    ];
    stopped(&native, &set_up, &[], &scripts);
}

#[test]
fn a_secret_that_the_user_saves_while_it_runs_is_hidden_at_once() {
    let Some(native) = native() else { return };
    let scene = Scene::new();
    let mut shells = [&native, &Backend::none()].map(|backend| Shell::start(backend, &scene, &[]));
    for save in ["mkdir new && echo SECRET > new/.env", "echo SECRET2 > t && mv t new/.env"] {
        host(&scene, save);
        assert_eq!(
            shells.each_mut().map(|shell| shell.run("grep SECRET new/.env")),
            [Some(false), Some(true)]
        );
    }
}

#[test]
fn a_handle_on_a_secret_opens_nothing_even_once_that_is_replaced() {
    let Some(native) = native() else { return };
    let code = "import os, time\nfd = os.open('.env', os.O_PATH)\nopen('ready', 'w')\n\
                while os.fstat(fd).st_nlink: time.sleep(.01)\nprint(open(f'/proc/self/fd/{fd}').read())";
    for (backend, is_shown) in [(&native, false), (&Backend::none(), true)] {
        let scene = Scene::new();
        scene.write(".env", "SECRET");
        std::thread::scope(|scope| {
            let server = scope.spawn(|| python(backend, &scene, &[], code, &[]).ok());
            crate::backend::eventually("it has a handle", || {
                scene.workspace.join("ready").exists()
            });
            fs::rename(scene.write("t", ""), scene.workspace.join(".env")).unwrap();
            assert_eq!(server.join().unwrap() == "SECRET", is_shown);
        });
    }
}

#[test]
fn what_is_committed_stays_visible_and_no_placeholder_is_ever_committed() {
    let Some(native) = native() else { return };
    let scene = Scene::new();
    host(
        &scene,
        "git init -q && echo A=public > .env && echo {} > .mcp.json && git add . && git commit -qm1 && touch -d 2001-01-01 .env",
    );
    for _loose_then_packed in 0..2 {
        assert_eq!(native.sh(&scene, &[], "cat .env; git status --short").ok(), "A=public");
        host(&scene, "git gc -q");
    }
    scene.write(".env", "A=SECRET");
    assert_eq!(native.sh(&scene, &[], "grep SECRET .env; git status --short").ok(), " M .env");
    native.sh(&scene, &["--git-write"], "git commit -qam2 || exit 1").denied();
    assert_eq!(host(&scene, "git show :.env"), "A=public");
}

#[test]
fn a_secret_is_hidden_behind_a_link_and_in_the_repository_too() {
    let Some(native) = native() else { return };
    let set_up = format!(
        "git init -q && mkdir -p a/b/c far/away keys && echo SECRET | tee far/away/vars far/settings.json \
         && ln -s ../../../far/away/vars a/b/c/.env && ln -s far .claude && echo '{}' > keys/tls",
        key()
    );
    let scripts = [
        "grep SECRET a/b/c/.env",
        "grep SECRET far/settings.json",
        "mv keys .git/logs && grep SECRET .git/logs/tls",
        "mkdir .git/node_modules && mv keys .git/node_modules && grep SECRET .git/node_modules/keys/tls",
    ];
    stopped(&native, &set_up, &["--git-write"], &scripts);
}

#[test]
fn a_key_that_the_server_makes_is_its_own() {
    let Some(native) = native() else { return };
    let script = format!("echo '{}' > test.pem && grep SECRET test.pem && rm test.pem", key());
    native.sh(&Scene::new(), &[], &script).ok();
}

#[test]
fn gits_config_has_no_credentials() {
    let Some(native) = native() else { return };
    let scene = Scene::new();
    let set_up = "git init -q && git remote add origin https://u:SECRET@example.com/r.git && git config http.extraheader 'Authorization: SECRET'";
    host(
        &scene,
        &format!(
            "{set_up} && git commit -q --allow-empty -m1 && git worktree add -q ../linked && mkdir -p a/b/c && cd a/b/c && {set_up}"
        ),
    );
    let script =
        "git remote get-url origin; git config --list | grep SECRET; grep -r SECRET . || true";
    let flags = ["--git-write", "--read-only", "--rw=.git"].map(|flag| (flag, "."));
    for (flag, dir) in flags.into_iter().chain([("--ephemeral", "../linked")]) {
        let mut command = native.command(&scene, &[flag]);
        command.args(["sh", "-c", script]).current_dir(scene.workspace.join(dir));
        assert_eq!(ran(&mut command).ok(), "https://example.com/r.git", "{flag}");
    }
    assert_eq!(Backend::none().sh(&scene, &[], "grep -r SECRET . | wc -l").ok(), "4");
}

#[test]
fn a_url_in_the_reflog_has_none_either() {
    for backend in Backend::all() {
        let scene = Scene::new();
        let pull =
            "GIT_REFLOG_ACTION='pull https://SECRET@example.com/r' git commit -q --allow-empty -m1";
        host(&scene, &format!("git init -q && {pull} && git reflog | grep SECRET"));
        let script = "git reflog --format=%gs; grep -r SECRET .git || true";
        assert_eq!(backend.sh(&scene, &[], script).ok(), "pull https://example.com/r: 1");
    }
}

#[test]
fn a_directory_of_keys_is_not_the_default_workspace() {
    for backend in Backend::all() {
        let scene = Scene::new();
        for dir in [".ssh", ".config", ".config/gh", ".claude"].map(|dir| scene.home.join(dir)) {
            scene.write(dir.join("token"), "SECRET");
            let read = |flags: &[&str]| {
                ran(backend
                    .command(&scene, flags)
                    .arg("cat")
                    .arg(dir.join("token"))
                    .current_dir(&dir))
            };
            read(&[]).failed(1, &["not taken as a workspace", "--workspace"]);
            assert_eq!(read(&["--workspace", text(&dir)]).ok(), "SECRET");
        }
        let project = scene.home.join(".config/editor");
        host(&scene, "git init -q ~/.config/editor");
        assert_eq!(
            ran(backend.command(&scene, &[]).arg("pwd").current_dir(&project)).ok(),
            text(&project)
        );
    }
}
