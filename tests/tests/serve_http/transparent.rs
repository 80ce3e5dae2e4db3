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

fn slow(orders: Value) -> Value {
    json!({"name": "slow", "arguments": orders, "task": {}})
}

#[test]
fn a_task_ends_with_its_server_although_the_next_gives_its_id_to_another_session() {
    let gateway = start(include_str!("../serve/tasks.py"), "");
    let (first, second) = (gateway.session(), gateway.session());
    let create = |session| request(session, "tools/call", slow(json!({})))["result"]["task"].take();
    let task = json!({"taskId": create(&first)["taskId"]});
    assert!(request(&first, "tools/call", slow(json!({"exit": 1})))["error"].is_object());
    assert_eq!(create(&second)["taskId"], task["taskId"]);
    assert_eq!(request(&first, "tasks/result", task.clone())["error"]["code"], -32602);
    assert_eq!(request(&first, "tasks/list", json!({}))["result"]["tasks"], json!([]));
    assert!(request(&second, "tasks/result", task)["result"]["content"].is_array());
}

#[test]
fn the_task_of_a_closed_session_is_cancelled_and_no_other_hears_of_it() {
    let gateway = start(include_str!("../serve/tasks.py"), "");
    let (gone, other) = (gateway.session(), gateway.session());
    request(&gone, "tools/call", slow(json!({})));
    request(&other, "tools/call", slow(json!({})));
    gone.delete();
    assert_eq!(gateway.receives("a", "tasks/cancel", 1)["params"]["taskId"], "t0");
    let mut stream = other.post(rpc("tools/call", slow(json!({"tell of": ["t0", "t1"]})))).send();
    assert_eq!(stream.message().unwrap()["params"]["taskId"], "t1");
}

#[test]
fn a_task_that_mecha_runs_at_a_shared_server_asks_its_own_caller() {
    let gateway = {
        let scene = scene(&entry("a"));
        let script = include_str!("../serve/tasks.py");
        scene.write("server.py", script.replace("elicitation/create", "sampling/createMessage"));
        Gateway::in_scene(&scene, "--token-env ONE")
    };
    let (own, _other) = (gateway.session(), gateway.session());
    let call = json!({"name": "a__slow", "arguments": {"ask": 1}});
    let mut stream = own.post(rpc("tools/call", call)).send();
    assert!(
        std::iter::from_fn(|| stream.message()).any(|it| it["method"] == "sampling/createMessage")
    );
}
