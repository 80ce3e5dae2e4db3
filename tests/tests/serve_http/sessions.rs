//! Streamable HTTP with sessions, HTTP+SSE, and the plain clients that use them.

use rustix::process::Signal;
use serde_json::json;

use crate::client::{hello, rpc, sampled, work};
use crate::gateway::{Gateway, entry, eventually};

#[test]
fn each_revision_gets_a_session_and_plain_json_without_saying_initialized() {
    let gateway = Gateway::start("");
    let mut ids = Vec::new();
    for revision in ["2025-03-26", "2025-06-18", "2025-11-25"] {
        let session = gateway.session_in(revision);
        let mut response = session.call(json!({"echo": revision})).send();
        assert!(!response.is_stream());
        assert_eq!(response.said(), revision);
        let mut response = session.call(json!({"progress": "half"})).send();
        // No priming event and no id: the first `data:` line is a message.
        assert!(response.event().unwrap().starts_with("event: message\ndata: {"));
        assert!(session.id.len() >= 32 && !ids.contains(&session.id));
        ids.push(session.id);
    }
}

#[test]
fn what_needs_no_reply_gets_202_and_a_batch_gets_one_array() {
    let gateway = Gateway::start("");
    let session = gateway.session_in("2025-03-26");
    let notice = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
    for body in [notice.clone(), json!([notice]), json!({"jsonrpc": "2.0", "id": 9, "result": {}})]
    {
        let mut response = session.post(body).send();
        assert_eq!((response.status, response.text().as_str()), (202, ""));
    }
    let batch = json!([notice, rpc("ping", json!({})), work("a", json!({}))]);
    assert_eq!(session.post(batch).send().json().as_array().unwrap().len(), 2);
}

#[test]
fn a_bad_request_gets_its_status_and_leaves_the_session_alone() {
    let gateway = Gateway::start("");
    let session = gateway.session();
    let ping = session.post(rpc("ping", json!({})));
    ping.clone().without("mcp-session-id").send().refuses(400, "initialize");
    ping.clone().with("mcp-session-id", "made-up").send().refuses(404, "session");
    ping.clone().also("mcp-session-id", "second").send().refuses(400, "once");
    session.post("{").send().refuses(400, "not JSON");
    for line in ["POST /mcp", "GET /mcp", "DELETE /mcp"] {
        let request = ping.clone().to(line).with("mcp-protocol-version", "1999-01-01");
        request.send().refuses(400, "MCP-Protocol-Version");
    }
    for (line, status) in [("GET /mcp", 405), ("PUT /mcp", 405), ("POST /sse", 405), ("GET /", 404)]
    {
        assert_eq!(gateway.request(line).send().status, status, "{line}");
    }
    // Here 404 would say that the session is lost.
    session.post(rpc("no/such", json!({}))).send().refuses(200, "not found");
    assert_eq!(ping.without("mcp-protocol-version").send().status, 200);
}

#[test]
fn a_failed_initialize_leaves_no_session() {
    let gateway = Gateway::start("");
    let response = gateway.request("POST /mcp").body(rpc("initialize", json!(7))).send();
    assert_eq!(response.header("mcp-session-id"), None);
    assert_eq!(gateway.status()["sessions"]["open"], 0);
}

#[test]
fn delete_ends_the_session_its_stream_and_its_calls() {
    let gateway = Gateway::start("");
    let session = gateway.session();
    let (mut stream, call) = (session.listen(), session.call(json!({"until": "never"})).begin());
    let sent = gateway.receives("a", "tools/call", 1);
    assert_eq!(session.delete().status, 200);
    assert_eq!((call.response().status, stream.message()), (404, None));
    assert_eq!(
        gateway.receives("a", "notifications/cancelled", 1)["params"]["requestId"],
        sent["id"]
    );
    assert_eq!((session.ping().status, session.delete().status), (404, 404));
}

#[test]
fn a_lost_connection_cancels_nothing_but_a_notification_does() {
    let gateway = Gateway::start("");
    let session = gateway.session();
    let mut lost = work("a", json!({"until": "never"}));
    lost["id"] = json!("lost");
    let connection = session.post(lost).begin();
    gateway.receives("a", "tools/call", 1);
    drop(connection);
    eventually(|| (gateway.status()["connections"]["open"] == 1).then_some(()));
    let call = session.call(json!({"until": "never"})).begin();
    let sent = gateway.receives("a", "tools/call", 2);
    let cancel = json!({"method": "notifications/cancelled", "params": {"requestId": 1}});
    assert_eq!(session.post(cancel).send().status, 202);
    assert_eq!(call.response().message(), None);
    assert_eq!(
        gateway.receives("a", "notifications/cancelled", 1)["params"]["requestId"],
        sent["id"]
    );
}

#[test]
fn changes_come_on_the_newest_stream_and_sighup_reloads() {
    let gateway = Gateway::start("--http-limit keep_alive=50ms");
    let session = gateway.session();
    let list = || session.post(rpc("tools/list", json!({}))).send().reply().to_string();
    assert!(!list().contains("b__work"));
    let (mut old, mut new) = (session.listen(), session.listen());
    while old.message().is_some() {}
    eventually(|| new.event().filter(|event| event == ":"));
    gateway.scene.write("servers.toml", entry("a") + &entry("b"));
    gateway.signal(Signal::HUP);
    assert_eq!(new.message().unwrap()["method"], "notifications/tools/list_changed");
    eventually(|| list().contains("b__work").then_some(()));
}

#[test]
fn a_narrow_accept_header_gets_the_form_that_it_names() {
    let gateway = Gateway::start("");
    let call = gateway.session().call(json!({"progress": "half", "ask": "?"}));
    let narrow = ["application/json", "*/*"].map(|accept| call.clone().with("accept", accept));
    for request in narrow.iter().chain([&call.without("accept")]) {
        let mut response = request.send();
        assert!(!response.is_stream());
        assert_eq!(response.said(), "refused");
    }
    let request = gateway.request("POST /mcp").with("accept", "text/event-stream");
    let mut response = request.body(hello("2025-06-18")).send();
    assert!(response.header("mcp-session-id").is_some());
    assert_eq!((&response.message().unwrap()["id"], response.message()), (&json!(1), None));
}

#[test]
fn the_older_transport_carries_everything_on_its_stream_and_ends_with_it() {
    let gateway = Gateway::start("");
    let (mut stream, post) = gateway.sse();
    let post = |message| post.clone().body(message).send().status;
    assert_eq!(post(work("a", json!({"progress": "half", "ask": "?"}))), 202);
    let mut before = [(); 2].map(|()| stream.message().unwrap());
    before.sort_by_key(|message| message["method"].to_string());
    assert_eq!(before[0]["params"]["message"], "half");
    assert_eq!(post(sampled(&before[1], "yes")), 202);
    assert_eq!(stream.said(), "yes");
    drop(stream);
    eventually(|| (post(rpc("ping", json!({}))) == 404).then_some(()));
}
