//! Agents' and editors' config files, and keeping guards up while the host changes them.

use std::fs;
use std::os::unix::fs::symlink;

use mecha_tests::Scene;

use crate::backend::{Backend, eventually};
use crate::shell::Shell;

fn save_by_rename(scene: &Scene, name: &str, content: &str) {
    fs::rename(scene.write("saving", content), scene.workspace.join(name)).unwrap();
}

#[test]
fn config_that_runs_on_the_host_cannot_be_changed_or_moved() {
    let names =
        ["mecha.toml", ".envrc", ".claude/settings.json", ".cursor/mcp.json", ".husky/pre-commit"];
    for backend in Backend::all() {
        let scene = Scene::new();
        for name in names {
            scene.write(name, "kept");
        }
        let (mut confined, mut control) =
            (Shell::start(&backend, &scene, &[]), Shell::start(&Backend::none(), &scene, &[]));
        for name in names {
            let top = name.split('/').next().unwrap();
            for script in [
                format!("echo >> {name}"),
                format!("ln {name} hard && rm hard"),
                format!("mv {top} away && mv away {top}"),
                format!("rm {name}"),
            ] {
                assert_eq!(confined.run(&script), Some(false), "{script}");
            }
        }
        for name in names {
            assert_eq!(
                control.run(&format!(
                    "echo >> {name} && ln {name} hard && mv {name} away && rm away hard"
                )),
                Some(true)
            );
        }
    }
}

#[test]
fn no_placeholder_is_left_behind() {
    for backend in Backend::all() {
        let scene = Scene::new();
        backend.sh(&scene, &["--git-write", "--hide=config/.env"], "true").ok();
        assert_eq!(fs::read_dir(&scene.workspace).unwrap().count(), 0);
    }
}

#[test]
fn a_config_that_is_a_link_is_protected_with_its_target() {
    let Some(native) = Backend::native() else { return };
    let scene = Scene::new();
    scene.write("config/mcp.json", "kept");
    symlink("config/mcp.json", scene.workspace.join(".mcp.json")).unwrap();
    let scripts =
        ["echo >> config/mcp.json", "mv config away && mv away config", "ln -sf other .mcp.json"];
    for script in scripts {
        native.sh(&scene, &[], script).denied();
    }
    Backend::none().sh(&scene, &[], &scripts.join(" && ")).ok();
}

#[test]
fn a_file_that_the_host_saves_by_rename_is_guarded_again() {
    let Some(native) = Backend::native() else { return };
    let scene = Scene::new();
    scene.write(".mcp.json", "old");
    scene.write(".env", "old");
    let mut shell = Shell::start(&native, &scene, &["--hide=.env", "--hide=later/key"]);
    for round in ["first", "second"] {
        for name in [".mcp.json", ".env", "plain"] {
            save_by_rename(&scene, name, round);
        }
        eventually("the config is read-only again", || {
            shell.run("test -w .mcp.json") == Some(false)
        });
        eventually("the secret is hidden again", || shell.run("test -s .env") == Some(false));
        assert_eq!(
            shell.run(&format!("grep {round} .mcp.json && test -w plain && test -s plain")),
            Some(true)
        );
    }
    scene.write("later/key", "secret");
    eventually("what appears later is hidden", || shell.run("test -s later/key") == Some(false));
    assert_eq!(shell.end().0, Some(0));
}

#[test]
fn files_can_be_renamed_into_a_directory_above_a_guard() {
    let Some(native) = Backend::native() else { return };
    let scene = Scene::new();
    scene.write("config/secret", "");
    let mut shell = Shell::start(&native, &scene, &["--hide=config/secret"]);
    let rename = |from: &str, to: &str| format!("perl -e 'rename q({from}), q({to}) or exit 1'");
    assert_eq!(shell.run(&format!("touch a && {}", rename("a", "config/a"))), Some(true));
    assert_eq!(shell.run(&rename("config", "away")), Some(false));
    // The host replaces the directory, and the new one is pinned in its turn.
    fs::rename(scene.workspace.join("config"), scene.workspace.join("old")).unwrap();
    scene.write("config/secret", "secret");
    eventually("it is hidden again", || shell.run("test -s config/secret") == Some(false));
    assert_eq!(shell.run(&rename("config", "away")), Some(false));
    assert_eq!(shell.run("ls /mecha/pins"), Some(false));
}

#[test]
fn a_container_whose_guard_is_gone_is_ended() {
    let Some(docker) = Backend::docker() else { return };
    for name in [".mcp.json", ".env"] {
        let scene = Scene::new();
        scene.write(".mcp.json", "old");
        let mut shell = Shell::start(&docker, &scene, &["--hide=.env"]);
        save_by_rename(&scene, "plain", "new");
        assert_eq!(shell.run("sleep 0.3; test -w plain"), Some(true));
        save_by_rename(&scene, name, "new");
        eventually("the server is ended", || shell.run("true").is_none());
        assert!(shell.end().1.contains(&format!("{name}\" was replaced or created")));
    }
}

#[test]
fn a_link_that_a_container_replaces_is_put_back() {
    let Some(docker) = Backend::docker() else { return };
    let scene = Scene::new();
    scene.write("config/mcp.json", "kept");
    symlink("config/mcp.json", scene.workspace.join(".mcp.json")).unwrap();
    docker.sh(&scene, &[], "echo >> .mcp.json").denied();
    let ran = docker.sh(&scene, &[], "rm .mcp.json; echo planted > .mcp.json");
    assert_eq!(fs::read_to_string(scene.workspace.join(".mcp.json")).unwrap(), "kept", "{ran:#?}");
}
