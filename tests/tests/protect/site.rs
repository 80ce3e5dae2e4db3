//! A user with a small server installed, and a client that starts an entry as it is written.

use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use mecha_tests::{Ran, Scene, peers, ran};
use serde_json::{Value, json};

pub(crate) struct Site {
    pub(crate) scene: Scene,
    /// Has the command `server` in it.
    pub(crate) path: String,
}

impl Site {
    pub(crate) fn new() -> Option<Self> {
        peers::native()?;
        let script = format!("#!{}\n{}", peers::python()?.display(), include_str!("server.py"));
        let scene = Scene::new();
        let server = scene.write(scene.root.join("bin/server"), script);
        fs::set_permissions(&server, Permissions::from_mode(0o755)).unwrap();
        let path = format!("{}/bin:{}", scene.root.display(), Scene::PATH);
        Some(Self { scene, path })
    }

    pub(crate) fn in_home(&self, path: &str, content: impl AsRef<[u8]>) -> PathBuf {
        self.scene.write(self.scene.home.join(path), content)
    }

    /// The user's own file for Claude Code, with these servers.
    pub(crate) fn servers(&self, servers: Value) -> PathBuf {
        self.in_home(".claude.json", format!("{:#}\n", json!({"mcpServers": servers})))
    }

    pub(crate) fn command(&self, flags: &[&str]) -> Command {
        let mut command = self.scene.mecha_run();
        command.arg("protect").args(flags).env("PATH", &self.path);
        command
    }

    pub(crate) fn protect(&self, flags: &[&str]) -> Ran {
        ran(&mut self.command(flags))
    }

    /// The entry `name` of a file in the plain format, as a client starts it.
    pub(crate) fn start(&self, file: &Path, name: &str) -> Command {
        let entry = &read(file)["mcpServers"][name];
        let mut command = self.scene.command(entry["command"].as_str().unwrap());
        command.args(args(file, name)).env("PATH", &self.path);
        let env = entry["env"].as_object().into_iter().flatten();
        command.envs(env.map(|(name, value)| (name, value.as_str().unwrap())));
        command
    }
}

pub(crate) fn read(file: &Path) -> Value {
    serde_json::from_str(&text(file)).unwrap()
}

pub(crate) fn text(file: &Path) -> String {
    fs::read_to_string(file).unwrap()
}

pub(crate) fn args(file: &Path, name: &str) -> Vec<String> {
    serde_json::from_value(read(file)["mcpServers"][name]["args"].take()).unwrap_or_default()
}

/// The flags that the entry has between its identity and its command.
pub(crate) fn granted(file: &Path, name: &str) -> String {
    let args = args(file, name);
    assert_eq!(args[..3], ["serve", "--entry", name]);
    args[5..args.iter().position(|arg| arg == "--").unwrap()].join(" ")
}

/// What the server makes of a Python expression, or the error of the call.
pub(crate) fn evaluate(command: &mut Command, code: &str) -> String {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut input = child.stdin.take().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let mut ask = |id: u8, method: &str, params: Value| {
        let request = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
        writeln!(input, "{request}").unwrap();
        let mut messages = lines.by_ref().map(|line| serde_json::from_str::<Value>(&line.unwrap()));
        messages.find_map(|message| message.ok().filter(|message| message["id"] == id)).unwrap()
    };
    let client = json!({"name": "test", "version": "1"});
    ask(
        1,
        "initialize",
        json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}),
    );
    let reply = ask(2, "tools/call", json!({"name": "run", "arguments": {"code": code}}));
    drop(input);
    child.wait().unwrap();
    reply["result"]["content"][0]["text"].as_str().map_or(reply.to_string(), str::to_owned)
}
