//! After the host replaces a granted path, no call meets the old one.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::{Child, ChildStdout, Stdio};

use mecha::config::McpServerConfig;
use mecha::mcp::McpClient;
use mecha::sandbox::{self, Sandbox, SandboxConfig};
use mecha_harness::assert_has;
use mecha_tests::Scene;
use serde_json::{Value, json};

use crate::backend::{Backend, eventually, text};
use crate::shell::Shell;

/// A server for any image. Its tool gives the output of a script, in which `$calls` counts its calls.
/// If there is a file `hold`, its start waits until `held` is removed.
const SERVER: &str = r#"
field() { printf '%s' "$line" | sed -n "s/.*\"$1\":\"\([^\"]*\)\".*/\1/p"; }
if test -e hold; then touch held; while test -e held; do sleep 0.01; done; fi
while read -r line; do
    case $(field method) in
    initialize) result='{"protocolVersion":"2025-06-18","capabilities":{"tools":{}}}' ;;
    tools/list) result='{"tools":[{"name":"sh","inputSchema":{"type":"object"}}]}' ;;
    tools/call)
        calls=$((calls + 1))
        result='{"content":[{"type":"text","text":"'$(eval "$(field script)")'"}]}' ;;
    notifications/*) continue ;;
    *) result='{}' ;;
    esac
    id=${line#*'"id":'}
    printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "${id%%,*}" "$result"
done"#;

/// `mecha-run serve` in front of that server.
struct Gateway {
    process: Child,
    replies: BufReader<ChildStdout>,
    last_id: u64,
}

impl Gateway {
    fn start(backend: &Backend, scene: &Scene, flags: &[&str]) -> Self {
        let mut gateway = Self::spawn(backend, scene, flags);
        gateway.initialize();
        gateway
    }

    fn spawn(backend: &Backend, scene: &Scene, flags: &[&str]) -> Self {
        Self::of(SERVER, backend, scene, flags)
    }

    fn of(server: &str, backend: &Backend, scene: &Scene, flags: &[&str]) -> Self {
        let mut command = backend.subcommand(scene, &["serve"], flags);
        command.args(["sh", "-c", server]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = command.stderr(Stdio::null()).spawn().unwrap();
        let replies = BufReader::new(process.stdout.take().unwrap());
        Self { process, replies, last_id: 0 }
    }

    fn initialize(&mut self) -> String {
        self.send("initialize", json!({"capabilities": {}}));
        self.reply()
    }

    fn send(&mut self, method: &str, params: Value) {
        self.last_id += 1;
        let request =
            json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params});
        writeln!(self.process.stdin.as_ref().unwrap(), "{request}").unwrap();
    }

    fn begin(&mut self, script: &str) {
        self.send("tools/call", json!({"name": "sh", "arguments": {"script": script}}));
    }

    /// The text of the next reply, or all of one that has none.
    fn reply(&mut self) -> String {
        let lines = self.replies.by_ref().lines();
        let mut messages = lines.map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
        let reply = messages.find(|message| message.get("id").is_some()).unwrap();
        reply["result"]["content"][0]["text"].as_str().map_or(reply.to_string(), str::to_owned)
    }

    fn call(&mut self, script: &str) -> String {
        self.begin(script);
        self.reply()
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        let _ended = self.process.wait();
    }
}

fn save_by_rename(file: &Path, content: &str) {
    fs::write(file.with_extension("new"), content).unwrap();
    fs::rename(file.with_extension("new"), file).unwrap();
}

#[test]
fn the_call_after_a_save_reads_and_writes_the_new_file() {
    for backend in Backend::all() {
        let scene = Scene::new();
        let file = scene.write(scene.root.join("data"), "0");
        let mut gateway = Gateway::start(&backend, &scene, &["--rw", text(&file)]);
        let script = format!("cat {0}; printf +$calls >> {0}", text(&file));
        assert_eq!([gateway.call(&script), gateway.call(&script)], ["0", "0+1"], "no restart yet");
        // More often than a server may crash. Removing it first offers its inode number for reuse.
        for version in ["1", "2", "3", "4"] {
            fs::remove_file(&file).unwrap();
            fs::write(&file, version).unwrap();
            assert_eq!(gateway.call(&script), version);
            assert_eq!(fs::read_to_string(&file).unwrap(), format!("{version}+1"));
        }
    }
}

#[test]
fn a_replaced_workspace_is_the_one_that_is_used() {
    for backend in Backend::all() {
        let scene = Scene::new();
        scene.write("note", "old");
        let mut gateway = Gateway::start(&backend, &scene, &[]);
        assert_eq!(gateway.call("cat note"), "old");
        let old = scene.root.join("old");
        fs::rename(&scene.workspace, &old).unwrap();
        scene.write("note", "new");
        assert_eq!(gateway.call("cat note; touch made"), "new");
        assert!(scene.workspace.join("made").exists() && !old.join("made").exists());
    }
}

#[test]
fn a_grant_follows_its_link_and_one_that_is_gone_is_named() {
    let Some(native) = Backend::native() else { return };
    let scene = Scene::new();
    let [one, two] = ["one", "two"].map(|name| scene.write(scene.root.join(name), name));
    let link = scene.root.join("current");
    symlink(one, &link).unwrap();
    let mut gateway = Gateway::start(&native, &scene, &["--ro", text(&link)]);
    let script = format!("cat {}", text(&link));
    assert_eq!(gateway.call(&script), "one");
    fs::remove_file(&link).and_then(|()| symlink(&two, &link)).unwrap();
    assert_eq!(gateway.call(&script), "two");
    fs::remove_file(&two).unwrap();
    assert_has(&gateway.call(&script), &format!("{}: No such file", text(&link)));
    fs::write(&two, "back").unwrap();
    assert_eq!(gateway.call(&script), "back");
}

#[test]
fn a_call_in_flight_finishes_and_one_during_a_save_waits_for_it() {
    let Some(native) = Backend::native() else { return };
    let scene = Scene::new();
    let file = scene.write(scene.root.join("data"), "old");
    let mut gateway = Gateway::start(&native, &scene, &["--ro", text(&file)]);
    gateway.begin("touch busy; until test -e go; do sleep 0.01; done; echo finished");
    eventually("the call is in flight", || scene.workspace.join("busy").exists());
    fs::rename(&file, file.with_extension("bak")).unwrap();
    gateway.begin(&format!("cat {}", text(&file)));
    // Requests are read in order, so the call has met the missing file once this is refused.
    assert_has(&gateway.initialize(), "already initialized");
    save_by_rename(&file, "new");
    scene.write("go", "");
    assert_eq!([gateway.reply(), gateway.reply()], ["finished", "new"]);
}

#[test]
fn a_path_that_is_replaced_during_every_start_fails_the_handshake() {
    let Some(native) = Backend::native() else { return };
    let scene = Scene::new();
    let (file, hold) = (scene.write(scene.root.join("data"), ""), scene.write("hold", ""));
    let mut gateway = Gateway::spawn(&native, &scene, &["--ro", text(&file)]);
    let reply = std::thread::scope(|scope| {
        let call = scope.spawn(|| gateway.initialize());
        let held = hold.with_file_name("held");
        eventually("the call ends", || {
            if held.exists() {
                save_by_rename(&file, "");
                fs::remove_file(&held).unwrap();
            }
            call.is_finished()
        });
        call.join().unwrap()
    });
    assert_has(&reply, "during each of 3 starts");
}

#[test]
fn a_server_that_nobody_can_restart_is_ended_and_the_path_is_named() {
    for backend in Backend::all() {
        let scene = Scene::new();
        let file = scene.write(scene.root.join("data"), "old");
        let mut shell = Shell::start(&backend, &scene, &["--ro", text(&file)]);
        fs::write(&file, "in-place").unwrap();
        assert_eq!(shell.run(&format!("grep -q in-place {}", text(&file))), Some(true));
        save_by_rename(&file, "new");
        eventually("it is ended", || shell.run("true").is_none());
        let (code, error) = shell.end();
        assert_eq!(code, Some(137));
        assert_has(&error, &format!("{file:?} was replaced on the host"));
    }
}

#[tokio::test]
async fn a_bare_client_sends_nothing_to_a_stale_server() {
    let Some(_native) = Backend::native() else { return };
    let scene = Scene::new();
    let file = scene.write(scene.root.join("data"), "old");
    let (kind, ro) = (sandbox::Backend::Native, vec![file.clone()]);
    let host = [("HOME", text(&scene.home)), ("PATH", Scene::PATH)].into_iter().collect();
    let sandbox =
        Sandbox::new(SandboxConfig { kind, ro, ..Default::default() }).with_host_env(host);
    let args = vec!["-c".into(), SERVER.into()];
    let server = McpServerConfig { command: "sh".into(), args, ..Default::default() };
    let client = McpClient::connect(&server, &sandbox, &scene.workspace).await.unwrap();
    client.ping().await.unwrap();
    save_by_rename(&file, "new");
    assert_has(&client.ping().await.unwrap_err().to_string(), "was replaced on the host");
}

#[test]
fn a_clients_root_that_leads_through_a_link_works_for_the_next_call() {
    let asks = r#"notifications/initialized) echo '{"jsonrpc":"2.0","id":1,"method":"roots/list"}'; continue ;;
    "" | notifications/*)"#;
    for backend in Backend::all() {
        let scene = Scene::new();
        scene.write("a", "found");
        let root = scene.home.join("my link");
        symlink(&scene.workspace, &root).unwrap();
        let server = SERVER.replace("notifications/*)", asks);
        let mut gateway = Gateway::of(&server, &backend, &scene, &[]);
        gateway.send(
            "initialize",
            json!({"protocolVersion": "2025-06-18", "capabilities": {"roots": {}}}),
        );
        let mut input = gateway.process.stdin.take().unwrap();
        let mut tell = |message: Value| writeln!(input, "{message}").unwrap();
        let uri = format!("file://{}", text(&root).replace(' ', "%20"));
        let arguments = json!({"script": format!("cat '{}/a'", root.display())});
        let params = json!({"name": "sh", "arguments": arguments});
        let mut has_called = false;
        for line in gateway.replies.by_ref().lines() {
            let message: Value = serde_json::from_str(&line.unwrap()).unwrap();
            if message["method"] == "roots/list" {
                tell(
                    json!({"jsonrpc": "2.0", "id": message["id"], "result": {"roots": [{"uri": uri}]}}),
                );
                if !std::mem::replace(&mut has_called, true) {
                    tell(json!({"jsonrpc": "2.0", "id": "list", "method": "tools/list"}));
                }
            } else if message["id"] == 1 {
                tell(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
            } else if message["id"] == "list" {
                tell(
                    json!({"jsonrpc": "2.0", "id": "call", "method": "tools/call", "params": params}),
                );
            } else if message["id"] == "call" {
                assert_eq!(message["result"]["content"][0]["text"], "found", "{message}");
                break;
            }
        }
        assert!(has_called);
    }
}
