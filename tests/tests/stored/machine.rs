//! `machine.py`, with fixtures unpacked on it.

use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::{Child, Command, Stdio};

use base64::prelude::{BASE64_STANDARD, Engine};
use mecha_harness::or_skip;
use mecha_tests::{Ran, Scene, mecha_run, peers, ran};
use serde_json::{Map, Value, json};

pub(crate) struct Machine {
    scene: Scene,
    path: String,
    process: Child,
}

impl Machine {
    pub(crate) fn with(fixtures: &[&str]) -> Option<Self> {
        Self::start(fixtures, &[])
    }

    pub(crate) fn with_keyring(fixtures: &[&str]) -> Option<Self> {
        let has = "command -v dbus-send && command -v dbus-daemon && command -v secret-tool && \
                   command -v gnome-keyring-daemon && ls /usr/lib/*/libnss_wrapper.so";
        let found = ran(Scene::new().command("sh").args(["-c", has])).code;
        or_skip(found.filter(|code| *code == 0), "GNOME Keyring or nss_wrapper is not installed")?;
        Self::start(fixtures, &["keyring"])
    }

    fn start(fixtures: &[&str], options: &[&str]) -> Option<Self> {
        peers::native()?;
        // The stored venv links to it.
        let python = Some("/usr/bin/python3.11").filter(|it| fs::exists(it).unwrap());
        let python = or_skip(python, "the system has no Python 3.11")?;
        let (uv, node) = (peers::venv()?.join("bin/uv"), peers::node()?);
        let scene = Scene::new();
        scene.write("../server.py", include_str!("server.py"));
        let script = scene.write("../machine.py", include_str!("machine.py"));
        let mut unshare = scene.command("unshare");
        unshare.args(["--map-current-user", "--keep-caps"].iter().filter(|_| !is_root()));
        unshare.args(["--net", "--mount", python]).args([&script, &scene.root, &mecha_run(), &uv]);
        unshare.args(options).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = unshare.spawn().unwrap();
        let ready = BufReader::new(process.stdout.take().unwrap()).lines().next();
        assert_eq!(ready.unwrap().unwrap(), "ready");
        let path = format!("/srv/bin:{}:/usr/bin:/bin", node.parent().unwrap().display());
        let machine = Self { scene, path, process };
        for fixture in fixtures {
            machine.unpack(fixture);
        }
        Some(machine)
    }

    pub(crate) fn unpack(&self, fixture: &str) {
        for (name, file) in serde_json::from_str::<Map<String, Value>>(fixture).unwrap() {
            let (path, field) = (self.scene.root.join(name), |key| file.get(key)?.as_str());
            match (field("link"), field("text"), field("base64")) {
                (Some(target), ..) => symlink(target, &path).unwrap(),
                (_, Some(text), _) => _ = self.scene.write(&path, text),
                (.., Some(it)) => _ = self.scene.write(&path, BASE64_STANDARD.decode(it).unwrap()),
                _ => fs::create_dir_all(&path).unwrap(),
            }
            if let Some(mode) = field("mode").map(|mode| u32::from_str_radix(mode, 8).unwrap()) {
                fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
            }
        }
    }

    /// Paths here and below start at `/srv`. A file that is missing is empty.
    pub(crate) fn read(&self, path: &str) -> String {
        fs::read_to_string(self.scene.root.join(path)).unwrap_or_default()
    }

    pub(crate) fn write(&self, path: &str, text: &str) {
        self.scene.write(self.scene.root.join(path), text);
    }

    pub(crate) fn command(&self) -> Command {
        let mut enter = self.scene.command("nsenter");
        enter.args(["--user", "--preserve-credentials"].iter().filter(|_| !is_root()));
        enter.args(["--net", "--mount", "--target", &self.process.id().to_string()]);
        enter.args(["env", "-C", "/srv/workspace", "HOME=/srv/home", "NOTES_KEY=key-0123456789"]);
        enter.arg(format!("PATH={}", self.path)).stdin(Stdio::null());
        enter
    }

    /// The line is split at spaces.
    pub(crate) fn run(&self, line: &str) -> Ran {
        ran(self.command().args(line.split_whitespace()))
    }

    /// What the tool answers: its server's version, and the notes in its home.
    pub(crate) fn call(&self, tool: &str, target: &str) -> Ran {
        self.run(&format!("mecha-run call {tool} {target}"))
    }

    /// The same, as a client calls it through an entry. An error is given whole.
    pub(crate) fn call_as_client(&self, words: &[String]) -> String {
        let mut command = self.command();
        command.args(words).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut serve = command.spawn().unwrap();
        let mut lines = BufReader::new(serve.stdout.take().unwrap()).lines();
        let mut ask = |method, params| {
            let request =
                json!({"jsonrpc": "2.0", "id": method, "method": method, "params": params});
            writeln!(serve.stdin.as_ref().unwrap(), "{request}").unwrap();
            let mut messages = lines.by_ref().map(|it| it.unwrap().parse::<Value>().unwrap());
            messages.find(|message| message["id"] == method).unwrap()
        };
        let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {}});
        let mut reply = ask("initialize", hello);
        if reply.get("result").is_some() {
            reply = ask("tools/call", json!({"name": "note"}));
        }
        serve.wait().unwrap();
        reply["result"]["content"][0]["text"].as_str().map_or(reply.to_string(), str::to_owned)
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        let _ends_with_its_input = self.process.wait();
    }
}

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}
