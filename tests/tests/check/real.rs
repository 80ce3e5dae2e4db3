//! The published servers, confined.

use std::path::Path;

use mecha_harness::printed;
use mecha_tests::{Scene, peers, ran};

use crate::{assert_passed, check};

/// Each is a command line, the name that it gives itself, and a read call.
fn all_pass(dirs: &[&Path], servers: &[(&str, &str, &str)]) {
    let scene = Scene::new();
    printed(scene.command("git").args(["init", "--quiet"]));
    let dirs: String = dirs.iter().map(|dir| format!("{}:", dir.display())).collect();
    for (line, name, read) in servers {
        let flags = format!("--timeout 120 --expect-server {name} {read} -- {line}");
        assert_passed(ran(check(&scene, &flags).env("PATH", dirs.clone() + Scene::PATH)), name);
    }
}

#[test]
fn the_npm_servers_pass() {
    let Some(()) = peers::native().and(peers::git()) else { return };
    let Some((modules, node)) = peers::node_modules().zip(peers::node()) else { return };
    let list = r#"--read-tool list_directory --read-args {"path":"."}"#;
    let echo = r#"--read-tool echo --read-args {"message":"hello"}"#;
    let servers = [
        ("mcp-server-filesystem .", "secure-filesystem-server", list),
        ("mcp-server-memory", "memory-server", "--read-tool read_graph"),
        ("mcp-server-everything", "mcp-servers/everything", echo),
    ];
    all_pass(&[&modules.join(".bin"), node.parent().unwrap()], &servers);
}

#[test]
fn the_pypi_servers_pass() {
    let Some(venv) = peers::native().and(peers::git()).and(peers::venv()) else { return };
    let status = r#"--read-tool git_status --read-args {"repo_path":"."}"#;
    let time = r#"--read-tool get_current_time --read-args {"timezone":"UTC"}"#;
    let servers = [
        ("mcp-server-git", "mcp-git", status),
        ("mcp-server-time", "mcp-time", time),
        ("mcp-server-fetch", "mcp-fetch", "--exact-tools fetch"),
    ];
    all_pass(&[&venv.join("bin")], &servers);
}
