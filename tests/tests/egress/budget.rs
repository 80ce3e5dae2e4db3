//! Servers share the launcher's descriptors.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::lab::Lab;

/// A call opens up to `count` connections, keeps them all, and tells how many were greeted.
const SERVER: &str = r#"
import json, select, socket, sys
held = []
def hold(count):
    held.extend(socket.create_connection(("93.184.216.34", 25)) for _ in range(count))
    greeted = 0
    # The first few are certain to come. The rest may have to wait for others to close.
    while greeted < count and select.select([held[greeted]], [], [], 60 if greeted < 4 else 1)[0]:
        greeted += 1
    return {"content": [{"type": "text", "text": str(greeted)}]}
for request in map(json.loads, sys.stdin):
    result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
              "tools": [{"name": "hold", "inputSchema": {"type": "object"}}]}
    if request["method"] == "tools/call":
        result = hold(request["params"]["arguments"]["count"])
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"#;

#[test]
fn greedy_servers_leave_descriptors_for_the_others() {
    let Some(lab) = Lab::new() else { return };
    let scene = &lab.world.scene;
    scene.write("server.py", SERVER);
    let entry = |name| {
        format!(
            "[servers.{name}]\ncommand = 'python3'\nargs = ['server.py']\nsandbox.allow_hosts = ['93.184.216.34:25']\n"
        )
    };
    scene.write(
        "../mecha.toml",
        format!("interlock = 'off'\n{}", ["a", "b", "c"].map(entry).concat()),
    );
    let mut serve = lab.command("prlimit");
    serve.arg("--nofile=1024:1024").arg(mecha_tests::mecha_run()).args([
        "serve",
        "--config",
        "../mecha.toml",
    ]);
    let mut serve = serve.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut input, mut lines) =
        (serve.stdin.take().unwrap(), BufReader::new(serve.stdout.take().unwrap()).lines());
    let mut ask = |method: &str, params: Value| {
        writeln!(
            input,
            "{}",
            json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        )
        .unwrap();
        let mut messages =
            lines.by_ref().map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
        messages.find(|message| message["id"] == 1).unwrap()
    };
    let client = json!({"name": "test", "version": "1"});
    ask(
        "initialize",
        json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}),
    );
    let greeted = [("a", 256), ("b", 256), ("c", 4)].map(|(server, count)| {
        let reply = ask(
            "tools/call",
            json!({"name": format!("{server}__hold"), "arguments": {"count": count}}),
        );
        let text = reply["result"]["content"][0]["text"].as_str().unwrap_or_default();
        text.parse::<u32>().map_err(|_| reply.to_string()).unwrap()
    });
    assert!(matches!(greeted, [4..=171, 4..=171, 4]), "{greeted:?}");
    drop(input);
    assert!(serve.wait().unwrap().success());
}
