//! 2026-07-28: no sessions, and headers that must agree with the body.

use rustix::process::Signal;
use serde_json::json;

use crate::client::{rpc, work};
use crate::gateway::{Gateway, entry, scene};
use crate::wire::Request;

#[test]
fn a_request_needs_no_session_and_gets_none() {
    let gateway = Gateway::start("");
    let call = gateway.stateless(work("a", json!({"echo": "hi"})));
    let mut response = call.clone().with("mcp-session-id", "ignored").send();
    assert_eq!((response.header("mcp-session-id"), response.is_stream()), (None, false));
    assert_eq!(response.said(), "hi");
    assert_eq!(call.begin_on(response.connection).response().said(), "hi");
    assert_eq!(gateway.status()["sessions"]["open"], 0);
}

#[test]
fn a_header_that_disagrees_with_the_body_stops_the_call() {
    let gateway = Gateway::start("");
    let call = gateway.stateless(work("a", json!({"region": "é", "shard": 42})));
    let call = call.with("mcp-param-region", "=?base64?w6k=?=").with("mcp-param-shard", "42");
    let faults = [
        ("mcp-protocol-version", "2025-11-25"),
        ("mcp-method", "TOOLS/CALL"),
        ("mcp-name", "b__work"),
        ("mcp-param-region", "e"),
        ("mcp-param-region", "é"),
        ("mcp-param-region", "=?base64?w6k?="),
        ("mcp-param-shard", "42.5"),
    ];
    for (name, value) in faults {
        let with = || call.clone();
        for request in [with().with(name, value), with().without(name), with().also(name, value)] {
            let reply = request.send().refuses(400, name);
            assert_eq!((&reply["error"]["code"], &reply["id"]), (&json!(-32020), &json!(1)));
        }
    }
    let unasked = gateway.stateless(work("a", json!({"region": null})));
    unasked.clone().with("mcp-param-region", "north").send().refuses(400, "mcp-param-region");
    let hiding = |request: &Request, member: &str| {
        let body = request.body.replace(r#""region":"#, &format!(r#"{member},"region":"#));
        request.clone().body(body).send()
    };
    hiding(&call, r#""region":"south""#).refuses(400, "comes twice");
    hiding(&unasked, r#""\ud800":0,"shard":7"#).refuses(400, "'arguments' must be");
    assert!(gateway.received("a", "tools/call").is_empty());
    let respelt = call.clone().with("mcp-param-shard", "42.0");
    for request in [call, unasked, respelt.with("mcp-name", "=?base64?YV9fd29yaw==?=")] {
        assert_eq!(request.send().said(), "");
    }
}

#[test]
fn each_error_has_its_status() {
    let gateway = Gateway::start("");
    let list = || gateway.stateless(rpc("tools/list", json!({})));
    let future = json!({"_meta": {
        "io.modelcontextprotocol/protocolVersion": "2099-01-01",
        "io.modelcontextprotocol/clientCapabilities": {},
    }});
    let future = list().body(rpc("tools/list", future)).with("mcp-protocol-version", "2099-01-01");
    let cases = [
        (gateway.stateless(rpc("no/such", json!({}))), 404, -32601),
        (gateway.stateless(rpc("initialize", json!({}))), 404, -32601),
        (gateway.stateless(work("none", json!({}))), 200, -32602),
        (list().body(rpc("tools/list", json!({}))), 400, -32602),
        (list().body("{"), 400, -32700),
        (list().body(json!([rpc("tools/list", json!({}))])), 400, -32600),
        (future, 400, -32022),
    ];
    for (request, status, code) in cases {
        assert_eq!(request.send().refuses(status, "")["error"]["code"], code);
    }
}

#[test]
fn closing_the_connection_cancels_and_a_notification_does_not() {
    let gateway = Gateway::start("");
    let bystander = gateway.stateless(work("a", json!({"until": "go", "echo": "kept"}))).begin();
    gateway.receives("a", "tools/call", 1);
    let cancel = json!({"method": "notifications/cancelled", "params": {"requestId": 1}});
    assert_eq!(gateway.stateless(cancel).send().status, 202);

    let silent = gateway.stateless(work("a", json!({"until": "never"}))).begin();
    gateway.receives("a", "tools/call", 2);
    let streaming = gateway.stateless(work("a", json!({"progress": "", "until": "never"}))).send();
    for (count, connection) in [(1, silent), (2, streaming.connection)] {
        drop(connection);
        let cancelled = gateway.receives("a", "notifications/cancelled", count);
        let sent = gateway.receives("a", "tools/call", count + 1);
        assert_eq!(cancelled["params"]["requestId"], sent["id"]);
    }
    gateway.release("go");
    assert_eq!(bystander.response().said(), "kept");
}

#[test]
fn a_subscription_hears_of_changes_and_is_ended_by_the_drain() {
    let gateway = Gateway::start("");
    let listen = rpc("subscriptions/listen", json!({"notifications": {"toolsListChanged": true}}));
    let mut stream = gateway.stateless(listen).without("accept").send();
    assert_eq!(stream.header("x-accel-buffering"), Some("no"));
    assert_eq!(stream.message().unwrap()["method"], "notifications/subscriptions/acknowledged");
    gateway.scene.write("servers.toml", entry("a") + &entry("b"));
    gateway.signal(Signal::HUP);
    assert_eq!(stream.message().unwrap()["method"], "notifications/tools/list_changed");
    gateway.signal(Signal::TERM);
    let last = std::iter::from_fn(|| stream.message()).last().unwrap();
    assert!(last["id"] == 1 && last.get("result").is_some(), "{last}");
}

#[test]
fn a_sessions_headers_do_not_carry_a_stateless_request_past_the_checks() {
    let gateway = Gateway::start("");
    let session = gateway.session();
    let call = gateway.stateless(work("a", json!({}))).with("mcp-session-id", &session.id);
    let misnamed = call.clone().with("mcp-name", "b__work");
    let version = "mcp-protocol-version";
    for request in [misnamed.clone().with(version, "2025-11-25"), misnamed.without(version)] {
        assert_eq!(request.send().refuses(400, version)["error"]["code"], -32020);
    }
    assert!(gateway.received("a", "tools/call").is_empty());
    assert_eq!(call.send().said(), "");
}

#[test]
fn the_headers_of_a_tool_that_was_never_listed_are_checked_too() {
    let scene = scene(&entry("a"));
    scene.write("server.py", include_str!("../serve/server.py"));
    scene.write("a.json", "{}");
    let gateway = Gateway::in_scene(&scene, "--token-env ONE");
    gateway.stateless(rpc("tools/call", json!({"name": "a__do", "arguments": {}}))).send().said();
    let marked = json!({"properties": {"region": {"type": "string", "x-mcp-header": "Region"}}});
    let tools = json!({"tools/list": {"tools": [{"name": "work", "inputSchema": marked}]}});
    scene.write("a.json", tools.to_string());
    let call = gateway.stateless(work("a", json!({"region": "north"})));
    call.clone().with("mcp-param-region", "south").send().refuses(400, "mcp-param-region");
    assert_eq!(gateway.received("a", "tools/call").len(), 1);
    assert_eq!(call.with("mcp-param-region", "north").send().said(), "a");
}

#[test]
fn a_server_that_never_answers_holds_up_no_call_to_another() {
    let mute = "[servers.mute]\ncommand = 'python3'\nargs = ['-c', 'import sys; sys.stdin.read()']\n\
                startup_timeout = '1h'\nsandbox.backend = 'none'\n";
    let gateway = Gateway::of(&(entry("a") + mute), "");
    assert_eq!(gateway.stateless(work("a", json!({"echo": "served"}))).send().said(), "served");
}
