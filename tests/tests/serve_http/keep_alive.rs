//! A request that takes long gets bytes meanwhile. Each server here waits until they were read.

use serde_json::json;

use crate::client::{hello, work};
use crate::gateway::{Gateway, entry};

const FLAGS: &str = "--http-limit keep_alive=20ms";

#[test]
fn a_quiet_call_is_kept_alive_in_the_form_that_its_client_accepts() {
    let gateway = Gateway::start(FLAGS);
    let session = gateway.session();
    for (accept, filler) in [("application/json, text/event-stream", ":\n\n"), ("*/*", "\n")] {
        for era in ["session", "stateless"] {
            let name = format!("{era}{}", filler.len());
            let call = work("a", json!({"until": name, "echo": "late"}));
            let call = if era == "session" { session.post(call) } else { gateway.stateless(call) };
            let mut response = call.with("accept", accept).send();
            assert_eq!(response.status, 200);
            for _ in 0..3 {
                assert_eq!(response.chunk().unwrap(), filler);
            }
            gateway.release(&name);
            assert_eq!(response.said(), "late");
        }
    }
}

#[test]
fn what_follows_the_silence_is_still_streamed_and_a_closed_stream_still_cancels() {
    let gateway = Gateway::start(FLAGS);
    let mut response = gateway.session().call(json!({"until": "go", "ask": "?"})).send();
    assert_eq!(response.event().unwrap(), ":");
    gateway.release("go");
    assert_eq!(response.message().unwrap()["method"], "sampling/createMessage");

    let response = gateway.stateless(work("a", json!({"until": "never"}))).send();
    let sent = gateway.receives("a", "tools/call", 2);
    drop(response);
    let cancelled = gateway.receives("a", "notifications/cancelled", 1);
    assert_eq!(cancelled["params"]["requestId"], sent["id"]);
}

#[test]
fn the_wait_for_a_server_to_start_is_not_silent_either() {
    let slow = "'-c', 'until [ -e go ]; do sleep 0.02; done; exec python3 server.py a'";
    let config = entry("a").replace("'python3'", "'sh'").replace("'server.py', 'a'", slow);
    let gateway = Gateway::of(&config, FLAGS);
    let mut opening = gateway.request("POST /mcp").body(hello("2025-11-25")).send();
    let call = gateway.stateless(work("a", json!({"echo": "up"})));
    let (mut right, mut wrong) = (call.send(), call.with("mcp-param-region", "x").send());
    assert_eq!(right.event().unwrap(), ":");
    gateway.release("go");
    assert_eq!(right.said(), "up");
    wrong.refuses(200, "does not match the body");
    assert_eq!(opening.reply()["result"]["protocolVersion"], "2025-11-25");
    while opening.is_stream() && opening.event().is_some() {}
    let id = opening.header("mcp-session-id").unwrap();
    let call = gateway.request("POST /mcp").body(work("a", json!({"echo": "in"})));
    assert_eq!(call.with("mcp-session-id", id).send().said(), "in");
}
