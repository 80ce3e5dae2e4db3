//! The official clients use five real servers, confined, through one `serve`.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use mecha_tests::{Scene, mecha_run, peers};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

const CONFIG: &str = "
[sandbox]
backend = 'native'
[servers]
fs = { command = 'mcp-server-filesystem', args = ['.', '/'] }
memory = { command = 'mcp-server-memory' }
git = { command = 'mcp-server-git' }
time = { command = 'mcp-server-time' }
all = { command = 'mcp-server-everything' }
";

#[test]
fn the_python_client_loses_only_the_call_of_a_killed_server() {
    let Some(venv) = peers::venv() else { return };
    drive(&venv.join("bin/python"), "client.py", include_str!("official.py"), &[]);
}

#[test]
fn the_typescript_client_loses_only_the_call_of_a_killed_server() {
    let Some(node) = peers::node() else { return };
    let modules = ["@modelcontextprotocol/client", "@modelcontextprotocol/client/stdio"];
    drive(&node, "client.mjs", include_str!("official.mjs"), &modules);
}

#[test]
fn so_does_the_first_major_version_of_the_typescript_client() {
    let Some(node) = peers::node() else { return };
    let modules =
        ["@modelcontextprotocol/sdk/client/index.js", "@modelcontextprotocol/sdk/client/stdio.js"];
    drive(&node, "client.mjs", include_str!("official.mjs"), &modules);
}

/// The script prints `kill` once a call is in flight, `lost` when that has failed, and then a report.
fn drive(program: &Path, name: &str, script: &str, arguments: &[&str]) {
    let Some((scene, path)) = scene() else { return };
    let pipe = scene.workspace.join("slow");
    assert!(scene.command("mkfifo").arg(&pipe).status().unwrap().success());
    let calls = json!([
        ["fs__read_text_file", {"path": "README.md"}, "first words"],
        ["memory__read_graph", {}, "entities"],
        ["git__git_status", {"repo_path": scene.workspace}, "README.md"],
        ["time__get_current_time", {"timezone": "Asia/Kathmandu"}, "+05:45"],
        ["all__get-sum", {"a": 40, "b": 2}, "42"],
    ]);
    let mut command = scene.command(program);
    command.arg(scene.write(scene.root.join(name), script));
    command.arg(mecha_run()).arg(calls.to_string()).args(arguments).env("PATH", path);
    let mut client = command.stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(client.stdout.take().unwrap()).lines().map(Result::unwrap);

    assert_eq!(lines.next().as_deref(), Some("kill"));
    // This returns once the filesystem server has the pipe open, so its call is in flight too.
    let mut slow = fs::File::options().write(true).open(&pipe).unwrap();
    let victim = last_descendant(client.id(), "mcp-server-everything").unwrap();
    kill_process(Pid::from_raw(victim.cast_signed()).unwrap(), Signal::KILL).unwrap();
    assert_eq!(lines.next().as_deref(), Some("lost"));
    slow.write_all(b"it came through").unwrap();
    drop(slow);

    let report: Value = serde_json::from_str(&lines.next().unwrap()).unwrap();
    assert!(client.wait().unwrap().success());
    let has = |value: &Value, words: &str| {
        assert!(value.as_str().unwrap().contains(words), "{words:?} is not in {value}: {report:#}");
    };
    for (index, call) in calls.as_array().unwrap().iter().enumerate() {
        assert!(report["tools"].as_array().unwrap().contains(&call[0]), "{report:#}");
        has(&report["before"][index], call[2].as_str().unwrap());
        has(&report["after"][index], call[2].as_str().unwrap());
    }
    has(&report["lost"], "server \"all\"");
    has(&report["spared"], "it came through");
    has(&report["prompt"], "simple prompt");
    has(&report["resource"], "Resource 1");
    has(&report["home"], "ENOENT");
}

fn scene() -> Option<(Scene, String)> {
    let (modules, node, venv) = (peers::node_modules()?, peers::node()?, peers::venv()?);
    peers::native().and(peers::git())?;
    let scene = Scene::new();
    symlink(&modules, scene.root.join("node_modules")).unwrap();
    scene.write("README.md", "first words\n");
    scene.write("servers.toml", CONFIG);
    scene.write(scene.home.join("key"), "canary");
    assert!(scene.command("git").args(["init", "--quiet"]).status().unwrap().success());
    let dirs: [PathBuf; 3] = [modules.join(".bin"), node.parent()?.into(), venv.join("bin")];
    let dirs: String = dirs.iter().map(|dir| format!("{}:", dir.display())).collect();
    Some((scene, dirs + Scene::PATH))
}

/// The deepest process below `parent` whose command line holds `word`.
fn last_descendant(parent: u32, word: &str) -> Option<u32> {
    let read = |pid: u32, file| fs::read_to_string(format!("/proc/{pid}/{file}")).ok();
    let all = fs::read_dir("/proc").unwrap();
    let all = all.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let is_child = |pid: &u32| {
        read(*pid, "status").is_some_and(|status| status.contains(&format!("\nPPid:\t{parent}\n")))
    };
    all.filter(is_child).find_map(|child| {
        last_descendant(child, word)
            .or_else(|| read(child, "cmdline")?.contains(word).then_some(child))
    })
}
