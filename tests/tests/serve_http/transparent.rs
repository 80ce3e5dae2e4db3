//! One server under its own names, with several clients.

use serde_json::{Value, json};

use crate::client::{Session, hello, rpc};
use crate::gateway::{Gateway, entry, scene};

fn start(script: &str, keys: &str) -> Gateway {
    let scene = scene(&(entry("a") + keys));
    scene.write("server.py", script);
    scene.write("a.json", "{}");
    Gateway::in_scene(&scene, "a --token-env ONE")
}

fn request(session: &Session, method: &str, params: Value) -> Value {
    let mut response = session.post(rpc(method, params)).send();
    if !response.is_stream() {
        return response.json();
    }
    std::iter::from_fn(|| response.message()).last().unwrap()
}

#[test]
fn a_server_gets_a_clients_handshake_only_if_it_has_no_other_client() {
    let theirs = hello("2025-11-25")["params"]["clientInfo"]["name"].take();
    for (keys, name) in [("", json!("mecha")), ("share = false", theirs)] {
        let gateway = start(include_str!("../serve/server.py"), keys);
        let session = gateway.session();
        assert_eq!(request(&session, "x/y", json!({}))["result"]["from"], "a");
        assert_eq!(gateway.receives("a", "initialize", 1)["params"]["clientInfo"]["name"], name);
    }
}

#[test]
fn a_handshake_that_fails_opens_no_session() {
    let gateway = start("raise SystemExit('no database')", "");
    let mut response = gateway.request("POST /mcp").body(hello("2025-11-25")).send();
    assert_eq!(response.header("mcp-session-id"), None);
    assert!(response.reply()["error"]["message"].as_str().unwrap().contains("no database"));
}

#[test]
fn a_session_reaches_only_its_own_tasks_at_a_shared_server() {
    let gateway = start(include_str!("../serve/tasks.py"), "");
    let (own, other) = (gateway.session(), gateway.session());
    let call = json!({"name": "slow", "arguments": {}, "task": {}});
    let task = json!({"taskId": request(&own, "tools/call", call)["result"]["task"]["taskId"]});
    assert_eq!(request(&other, "tasks/list", json!({}))["result"]["tasks"], json!([]));
    for method in ["tasks/get", "tasks/result", "tasks/cancel", "tasks/new", "Tasks/Get"] {
        assert!(request(&other, method, task.clone())["error"].is_object(), "{method}");
        assert_eq!(gateway.received("a", method).len(), 0);
    }
    assert_eq!(request(&own, "tasks/list", json!({}))["result"]["tasks"], json!([task]));
    assert!(request(&own, "tasks/result", task)["result"]["content"].is_array());
}
