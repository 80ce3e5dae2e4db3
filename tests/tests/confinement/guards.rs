//! Agents' and editors' config files, and keeping guards up while the host changes them.

use std::fs;
use std::os::unix::fs::symlink;

use mecha_harness::assert_has;
use mecha_tests::{Passthrough, Scene, ran};

use crate::backend::{Backend, eventually};
use crate::fallback::ended;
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
fn a_mecha_run_in_the_workspace_cannot_be_replaced() {
    let scene = Scene::new();
    let [real, link] = ["tools/mecha-run", "start"].map(|name| scene.workspace.join(name));
    scene.write("tools/other", "");
    // By another process, so that no fork of this one holds the copy open for writing.
    ran(scene.command("cp").arg(mecha_tests::mecha_run()).arg(&real)).ok();
    symlink("tools/mecha-run", &link).unwrap();
    let sh = |backend: &Backend, script| {
        let usual = backend.command(&scene, &[]);
        let mut command = scene.command(&link);
        command.envs(usual.get_envs().filter_map(|(name, value)| Some((name, value?))));
        ran(command.args(usual.get_args()).args(["sh", "-c", script]))
    };
    let replace = "mv tools/mecha-run old && mv old tools/mecha-run";
    let scripts = [replace, "mv tools old && mv old tools", "ln -sfn tools/mecha-run start"];
    for backend in Backend::native().into_iter().chain(Backend::docker()) {
        // No mount can protect a link, so without a supervisor its change ends the server.
        for script in &scripts[..if backend.is_watched() { 2 } else { 3 }] {
            sh(&backend, script).denied();
        }
        sh(&backend, "echo >> tools/other").ok();
    }
    for script in &scripts {
        sh(&Backend::none(), script).ok();
    }
}

#[test]
fn a_mecha_run_that_is_called_by_name_is_protected_where_path_found_it() {
    let Some(backend) = Backend::native() else { return };
    let scene = Scene::new();
    scene.write("mecha-run/notes", "");
    let tools = scene.write("tools/other", "").with_file_name("");
    symlink(mecha_tests::mecha_run(), tools.join("mecha-run")).unwrap();
    let sh = |backend: &Backend, script| {
        let mut command = scene.command("mecha-run");
        command.env("PATH", format!("{}:/usr/bin:/bin", tools.display()));
        ran(command.args(backend.command(&scene, &[]).get_args()).args(["sh", "-c", script]))
    };
    sh(&backend, "echo >> mecha-run/notes").ok();
    sh(&backend, "rm tools/mecha-run").denied();
    sh(&Backend::none(), "rm tools/mecha-run").ok();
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
    for native in Backend::native().into_iter().chain(Backend::fallback()) {
        let scene = Scene::new();
        scene.write("config/mcp.json", "kept");
        symlink("config/mcp.json", scene.workspace.join(".mcp.json")).unwrap();
        let scripts = [
            "echo >> config/mcp.json",
            "mv config away && mv away config",
            "ln -sf other .mcp.json",
        ];
        for script in scripts {
            native.sh(&scene, &[], script).denied();
        }
        Backend::none().sh(&scene, &[], &scripts.join(" && ")).ok();
    }
}

#[test]
fn a_protected_file_that_the_host_saves_by_rename_stays_so_or_ends_the_server() {
    for backend in Backend::all() {
        let scene = Scene::new();
        scene.write("mise.toml", "old");
        let mut shell = Shell::start(&backend, &scene, &[]);
        save_by_rename(&scene, "plain", "new");
        assert_eq!(shell.run("echo >> plain"), Some(true));
        save_by_rename(&scene, "mise.toml", "new");
        if backend.is_watched() {
            assert_has(&ended(shell), "mise.toml\" was replaced");
        } else {
            assert_eq!(shell.run("grep new mise.toml && ! echo >> mise.toml"), Some(true));
        }
    }
}

#[test]
fn a_secret_that_the_host_saves_by_rename_is_hidden_again() {
    for native in Backend::native().into_iter().chain(Backend::fallback()) {
        let scene = Scene::new();
        scene.write("notes", "old");
        scene.write(".env", "old");
        let mut shell = Shell::start(&native, &scene, &["--hide=notes", "--hide=later/key"]);
        for round in ["first", "second"] {
            for name in ["notes", ".env", "plain"] {
                save_by_rename(&scene, name, round);
            }
            let is_hidden = format!("! test -s notes && grep mecha .env && grep {round} plain");
            eventually("they are hidden again", || shell.run(&is_hidden) == Some(true));
        }
        scene.write("later/key", "secret");
        eventually("what appears is hidden", || shell.run("test -s later/key") == Some(false));
        assert_eq!(shell.end().0, Some(0));
    }
}

#[test]
fn files_can_be_renamed_into_a_directory_above_a_guard() {
    for native in Backend::native().into_iter().chain(Backend::fallback()) {
        let scene = Scene::new();
        scene.write("config/secret", "");
        let mut shell = Shell::start(&native, &scene, &["--hide=config/secret"]);
        let rename =
            |from: &str, to: &str| format!("perl -e 'rename q({from}), q({to}) or exit 1'");
        assert_eq!(shell.run(&format!("touch a && {}", rename("a", "config/a"))), Some(true));
        assert_eq!(shell.run(&rename("config", "away")), Some(false));
        // The host replaces the directory, and the new one is pinned in its turn.
        fs::rename(scene.workspace.join("config"), scene.workspace.join("old")).unwrap();
        scene.write("config/secret", "secret");
        eventually("it is hidden again", || shell.run("test -s config/secret") == Some(false));
        assert_eq!(shell.run(&rename("config", "away")), Some(false));
        assert_eq!(shell.run("ls /mecha/pins"), Some(false));
    }
}

#[test]
fn a_container_whose_hidden_path_is_uncovered_is_ended() {
    let Some(docker) = Backend::docker() else { return };
    for (name, how) in [(".env", "was replaced"), ("notes", "appeared")] {
        let scene = Scene::new();
        scene.write(".env", "old");
        let shell = Shell::start(&docker, &scene, &["--hide=notes"]);
        save_by_rename(&scene, name, "new");
        assert_has(&ended(shell), &format!("{name}\" {how}"));
    }
}

#[test]
fn a_link_that_a_container_replaces_or_removes_is_named() {
    let Some(docker) = Backend::docker() else { return };
    for script in ["ln -sf other .mcp.json", "rm .mcp.json"] {
        let scene = Scene::new();
        scene.write("config/mcp.json", "kept");
        symlink("config/mcp.json", scene.workspace.join(".mcp.json")).unwrap();
        docker.sh(&scene, &[], "echo >> .mcp.json").denied();
        assert_has(&docker.sh(&scene, &[], script).err, ".mcp.json\" was re");
    }
}
