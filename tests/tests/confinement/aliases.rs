//! A grant is also where a program looks for it: under its home, and through the user's links.

use std::fs;
use std::os::unix::fs::symlink;

use mecha_harness::assert_has;
use mecha_tests::Scene;

use crate::backend::{Backend, ran, text};
use crate::shell::Shell;

/// Every script has the same command line, and so the same private home.
fn sh(backend: &Backend, scene: &Scene, flags: &[&str], script: &str) -> crate::backend::Ran {
    let script = format!("--env=SCRIPT={script}");
    backend.sh(scene, &[flags, &[&script]].concat(), "eval \"$SCRIPT\"")
}

#[test]
fn a_grant_in_the_home_is_under_the_servers_home_with_the_same_rules() {
    let script = "cat ~/.aws/config ~/.kube/config; touch ~/.kube/cache ~/notes/new && echo wrote
        for file in .aws/config notes/.mcp.json; do (echo >> ~/$file) 2>/dev/null && echo $file; done
        cat ~/notes/.env ~/notes/diary ~/.kube/other 2>/dev/null | grep private; true";
    for backend in Backend::all() {
        let scene = Scene::new();
        let at = |name: &str, content| scene.write(scene.home.join(name), content);
        let (aws, notes) = (at(".aws/config", "aws\n"), at("notes/.mcp.json", ""));
        // As a dotfile manager leaves it.
        let kube = scene.write(scene.root.join("dotfiles/config"), "kube\n");
        symlink(kube.parent().unwrap(), scene.home.join(".kube")).unwrap();
        let [diary, ..] =
            ["notes/diary", "notes/.env", ".kube/other"].map(|it| at(it, "private\n"));
        let (aws, notes) = (aws.parent().unwrap(), notes.parent().unwrap());
        let kube = scene.home.join(".kube/config");
        let flags =
            ["--ro", text(aws), "--ro", text(&kube), "--rw", text(notes), "--hide", text(&diary)];
        for more in [&[][..], &["--ephemeral"]] {
            let seen = backend.sh(&scene, &[&flags, more].concat(), script).ok();
            assert_eq!(seen, "aws\nkube\nwrote", "{backend:?} {more:?}");
            fs::remove_file(notes.join("new")).unwrap();
        }
        let control = Backend::none().sh(&scene, &[], script).ok();
        assert_has(&control, ".aws/config\nnotes/.mcp.json\nprivate\nprivate\nprivate");
    }
}

#[test]
fn what_the_private_home_had_there_comes_back_and_no_planted_link_is_followed() {
    let Some(backend) = Backend::native() else { return };
    let scene = Scene::new();
    let files = [".aws/config", ".kube/config", ".tool"];
    let [aws, kube, tool] = files.map(|name| scene.write(scene.home.join(name), "user\n"));
    let victim = scene.write(scene.root.join("victim/config"), "kept");
    let victims = text(victim.parent().unwrap());
    let own = format!("mkdir ~/.aws && echo own > ~/.aws/config && ln -s {victims} ~/.kube");
    sh(&backend, &scene, &[], &own).ok();
    let flags = ["--ro", text(aws.parent().unwrap()), "--ro", text(&kube), "--ro", text(&tool)];
    let granted = sh(&backend, &scene, &flags, "cd && cat .aws/config .kube/config .tool");
    assert_has(&granted.err, "gives way to a grant");
    assert_eq!(granted.ok(), "user\nuser\nuser");
    assert_eq!(fs::read_to_string(&victim).unwrap(), "kept");
    let after = "cd && cat .aws/config && readlink .kube && mkdir .tool";
    assert_eq!(sh(&backend, &scene, &[], after).ok(), format!("own\n{victims}"));
}

#[test]
fn a_launch_without_the_grant_leaves_a_running_one_its_link() {
    let Some(backend) = Backend::native() else { return };
    let scene = Scene::new();
    let tool = scene.write(scene.home.join(".tool"), "");
    let mut granted = Shell::start(&backend, &scene, &["--ro", text(&tool)]);
    assert_eq!(
        Shell::start(&backend, &scene, &[]).run("test -L ~/.tool && ! cat ~/.tool"),
        Some(true)
    );
    assert_eq!(granted.run("cat ~/.tool"), Some(true));
}

#[test]
fn a_grant_of_the_whole_home_leaves_the_server_its_own_dot_files() {
    let Some(backend) = Backend::native() else { return };
    let scene = Scene::new();
    scene.write(scene.home.join("Documents/a"), "found");
    scene.write(scene.home.join(".cache/other/a"), "");
    let script = "mkdir ~/.cache && cat ~/Documents/a";
    assert_eq!(backend.sh(&scene, &["--ro", text(&scene.home)], script).ok(), "found");
}

#[test]
fn the_workspace_is_also_where_pwd_says_with_the_same_rules() {
    for backend in Backend::all() {
        let scene = Scene::new();
        scene.write("a", "found");
        scene.write(".env", "private");
        scene.write(".mcp.json", "");
        scene.write("../beside", "private");
        symlink(&scene.root, scene.home.join("link")).unwrap();
        let pwd = scene.home.join("link").join(scene.workspace.file_name().unwrap());
        let script = "cd \"$AT\" && touch b && cat a && ! grep -s private .env ../beside && ! touch .mcp.json";
        let at = format!("--env=AT={}", pwd.display());
        for flags in [&[at.as_str()][..], &[&at, "--ephemeral"]] {
            let mut command = backend.command(&scene, flags);
            assert_eq!(ran(command.args(["sh", "-c", script]).env("PWD", &pwd)).ok(), "found");
        }
    }
}
