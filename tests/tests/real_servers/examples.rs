//! The examples, as a user would run them.

use std::process::Command;

use mecha_tests::{Scene, mecha_run, peers};

use crate::site::{Site, assert_has, printed};

fn example(scene: &Scene, name: &str) -> Command {
    scene.command(mecha_run().with_file_name(name))
}

#[test]
fn the_rmcp_client_calls_a_confined_server() {
    let Some(site) = Site::with_npm_servers() else { return };
    site.scene.write("README.md", "first words");
    site.scene.write(".env", "KEY=canary");
    let read = |path: &str| {
        let line =
            ["read_text_file", &format!(r#"{{"path": "{path}"}}"#), "mcp-server-filesystem", "."];
        printed(example(&site.scene, "rmcp-client").args(line).env("PATH", &site.path))
    };
    assert_has(&read("README.md"), "first words");
    assert_has(&read(".env"), "mecha hides this file");
}

#[test]
fn the_shell_tool_works_in_the_project_and_cannot_read_the_home() {
    let Some(()) = peers::native() else { return };
    let scene = Scene::new();
    let key = scene.write(scene.home.join(".ssh/id_ed25519"), "canary\n");
    let lines = format!("echo kept > ~/note; echo made > file\ncat ~/note file\ncat {key:?}\n");
    let turns = scene.write(scene.root.join("turns"), lines);
    assert_has(&printed(scene.command("sh").arg(&turns)), "canary");

    let said = printed(example(&scene, "shell-tool").stdin(std::fs::File::open(turns).unwrap()));
    assert_has(&said, "kept\nmade\n[exit status 0]");
    assert_has(&said, "No such file or directory\n[exit status 1]");
    assert!(!said.contains("canary"), "{said}");
}
