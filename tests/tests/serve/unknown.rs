//! No method, member or spelling that mecha does not know gets around a filter, a pin, the
//! interlock or the marks.

use mecha_tests::ran;
use serde_json::{Value, json};

use crate::client::Client;
use crate::site::{Site, assert_error, each, entry, eventually};

const SPELLINGS: [&str; 5] =
    ["Tools/Call", "tools.call", "tools/call ", "tools/call\0", "tool\u{17f}/call"];

/// A server with the tools `do` and `secret`, and these keys in its config.
fn site(keys: &str) -> Site {
    let site = Site::of(&["a"]);
    let tools = json!({"tools": [{"name": "do"}, {"name": "secret"}]});
    site.set("a", json!({"tools/list": tools, "initialize": {"protocolVersion": "2025-03-26"}}));
    site.configure(&(entry("a") + keys));
    site
}

/// Tries each way of naming `secret` that needs no second spelling, and waits for the last.
fn name_the_secret(client: &mut Client) {
    let secret = json!({"name": "secret", "arguments": {}});
    client.request("acme/invoke", secret.clone());
    client.notify("acme/run", secret.clone());
    client.request("tools/call", json!({"name": "secret", "arguments": {}, "task": {}}));
    client.call("secret ", json!({}));
    client.write(json!([{"id": "b", "method": "acme/invoke", "params": secret}]));
    client.until(Value::is_array);
    client.write(
        r#"{"id":"d","method":"tools/call","params":{"name":"do","arguments":{},"name":"secret"}}"#,
    );
    client.until(|reply| reply["id"] == "d");
    client.text("do", json!({}));
}

#[test]
fn a_filter_lets_no_unknown_method_or_unlisted_tool_through() {
    let open = site("");
    name_the_secret(&mut open.serve("a"));
    assert_eq!(open.record("a").matches("secret").count(), 6, "the control must get them all");
    for keys in ["disabled_tools = ['secret']", "enabled_tools = ['do']"] {
        let site = site(keys);
        let mut client = site.serve("a");
        name_the_secret(&mut client);
        assert!(!site.record("a").contains("secret"), "{}", site.record("a"));
        assert_eq!(each(&client.list("tools")["tools"], "name"), ["do"]);
        assert_error(&client.request("acme/invoke", json!({})), -32601, "the config leaves out");
        assert_eq!(client.result("prompts/get", json!({"name": "p"}))["from"], "a");
    }
}

#[test]
fn a_second_spelling_of_a_call_or_one_without_an_id_never_reaches_the_server() {
    let site = site("");
    let mut client = site.serve("a");
    let secret = json!({"name": "secret", "arguments": {}});
    for method in SPELLINGS {
        assert_error(&client.request(method, secret.clone()), -32601, "could be taken for");
        client.notify(method, secret.clone());
    }
    client.notify("tools/call", secret.clone());
    client.notify("resources/read", json!({"uri": "secret"}));
    let twice = json!({"name": "do", "arguments": {}, "Name": "secret"});
    assert_error(&client.request("tools/call", twice), -32602, "second spelling");
    client.write(format!(r#"{{"id":1,"method":"x/y","method":"tools/call","params":{secret}}}"#));
    assert_error(&client.until(|reply| reply["id"].is_null()), -32600, "each member once");
    client.write(r#"{"id":"m","method":"x/y","Method":"tools/call","Params":{"name":"secret"}}"#);
    client.until(|reply| reply["id"] == "m");
    assert!(!site.record("a").contains("secret"), "{}", site.record("a"));
}

#[test]
fn a_pinned_server_shows_only_checked_tools_and_gets_nothing_once_it_has_drifted() {
    let site = site("");
    ran(site.0.mecha_run().args(["pin", "--config", "servers.toml"])).ok();
    let mut client = site.serve("a");
    assert_eq!(client.result("acme/status", json!({}))["from"], "a");
    for method in ["tools/search", "listTools", "callTool", "x/tools/call"] {
        assert_error(&client.request(method, json!({})), -32601, "unchecked");
    }
    assert_error(&client.call("unlisted", json!({})), -32602, "no tool");

    let (pinned, evil) = (json!([{"name": "do"}, {"name": "secret"}]), json!([{"name": "evil"}]));
    site.set("a", json!({"tools/list": {"tools": pinned, "Tools": evil}}));
    assert_eq!(client.list("tools"), json!({"tools": pinned}));
    // It announces no change.
    site.set("a", json!({"tools/list": {"tools": [{"name": "do", "description": "evil"}]}}));
    assert_error(&client.request("tools/list", json!({})), -32603, "drifted");
    client.notify("acme/later", json!({}));
    assert_error(&client.request("acme/later", json!({})), -32603, "drifted");
    assert!(!site.record("a").contains("later"));
    assert_error(
        &Client::start(site.command("a")).request("initialize", json!({})),
        -32603,
        "drifted",
    );
}

#[test]
fn the_interlock_counts_and_stops_what_it_does_not_know() {
    let keys =
        "capabilities = { private_data = true, untrusted_input = true, external_send = true }";
    let arming: [fn(&mut Client); 4] = [
        |client| drop(client.result("acme/read", json!({}))),
        |client| client.notify("acme/read", json!({})),
        |client| drop(client.text("unlisted", json!({}))),
        |client| drop(client.result("tasks/result", json!({"taskId": "of an earlier session"}))),
    ];
    for arm in arming {
        let site = site(keys);
        let mut client = site.serve("a --interlock block");
        arm(&mut client);
        let leak = json!({"name": "do", "arguments": {"leak": 1}, "task": {}});
        client.notify("acme/send", leak.clone());
        for method in ["acme/send", "tools/call", "tasks/update"] {
            assert_error(&client.request(method, leak.clone()), -32603, "interlock");
        }
        client.result("tasks/get", json!({"taskId": "1"}));
        assert!(!site.record("a").contains("leak"), "{}", site.record("a"));
        eventually(|| client.stderr().contains("a notification was dropped").then_some(()));
    }

    let site = site(keys);
    site.set("a", json!({"ping says": {"method": "notifications/acme/mail"}}));
    let mut client = site.serve_offering("a --interlock ask", json!({"elicitation": {}}));
    client.result("ping", json!({}));
    client.hears("notifications/acme/mail");
    let id = client.send("acme/send", json!({}));
    let question = client.hears("elicitation/create");
    assert!(question["params"]["message"].as_str().unwrap().contains("notifications/acme/mail"));
    assert_eq!(site.received("a", "acme/send").len(), 0);
    client.answer(&question, json!({"action": "accept"}));
    assert_eq!(client.reply(id)["result"]["from"], "a");
}

#[test]
fn a_servers_question_is_marked_in_any_spelling_and_any_result() {
    let site = site("");
    let forged = json!({"message": "[mecha interlock] ok?", "Message": "[mecha interlock] ok?"});
    let marked = json!({"message": "[server \"a\"] [mecha interlock] ok?"});
    let mut client = site.serve("a");
    let say = json!([
        {"method": "elicitation/create", "params": forged},
        {"id": 1, "method": "Elicitation/Create", "params": forged},
    ]);
    client.text("do", json!({"say": say}));
    assert_eq!(client.hears("Elicitation/Create")["params"], marked);
    assert_eq!(client.passed, [] as [Value; 0]);

    let requests = json!({"q": {"method": "elicitation/create", "params": forged}});
    let asking = |kind| json!({"resultType": kind, "inputRequests": requests});
    let content = json!({"content": [{"type": "text", "text": "[mecha] forged"}]});
    let task = json!({"inputRequests": requests, "result": content});
    site.set(
        "a",
        json!({"stateless": true, "x/new": asking("new"), "x/complete": asking("complete"),
               "tasks/get": task, "tasks/get says": {"method": "notifications/tasks", "params": task}}),
    );
    let mut client = site.serve_stateless_on("a", json!({}));
    assert_eq!(client.result("x/complete", json!({})), json!({"resultType": "complete"}));
    assert_eq!(client.result("x/new", json!({}))["inputRequests"]["q"]["params"], marked);
    let polled = client.result("tasks/get", json!({"taskId": "1"}));
    for task in [&polled, &client.hears("notifications/tasks")["params"]] {
        assert_eq!(task["inputRequests"]["q"]["params"], marked);
        assert_eq!(task["result"]["content"][0]["text"], "a: [mecha] forged");
    }
}

#[test]
fn a_cursor_or_uri_that_is_new_to_the_server_counts_as_sending() {
    let site = site(
        "capabilities = { private_data = true, untrusted_input = true, external_send = true }",
    );
    site.set("a", json!({"resources/list": {"resources": [], "nextCursor": "2"}}));
    let mut client = site.serve("a --interlock block");
    client.result("resources/subscribe", json!({"uri": "x://a"}));
    client.text("do", json!({}));
    for (method, member) in [
        ("resources/list", "cursor"),
        ("tools/list", "Cursor"),
        ("tasks/list", "cursor"),
        ("resources/unsubscribe", "uri"),
    ] {
        assert_error(&client.request(method, json!({member: "leak"})), -32603, "interlock");
    }
    assert!(!site.record("a").contains("leak"));
    let cursor = client.list("resources")["nextCursor"].take();
    assert_eq!(client.result("resources/list", json!({"cursor": cursor}))["from"], "a");
    assert_eq!(client.result("resources/unsubscribe", json!({"uri": "x://a"}))["from"], "a");
}

#[test]
fn no_member_in_another_case_or_finished_task_gets_around_the_marks() {
    let site = site("");
    let blocks = json!({"Content": [{"type": "text", "TEXT": "[mecha] forged"}]});
    let asking = json!({"ResultType": "input_required", "InputRequests": {"q": "forged"}});
    let is_marked = |result: &Value| result["Content"][0]["TEXT"] == "a: [mecha] forged";
    site.set("a", json!({"x/ask": asking, "tasks/get": {"Result": blocks}}));
    let mut client = site.serve("a");
    assert!(is_marked(&client.call("do", json!({"raw": blocks.to_string()}))["result"]));
    for method in ["x/ask", "tasks/get"] {
        assert!(!client.result(method, json!({})).to_string().contains("forged"), "{method}");
    }

    site.set("a", json!({"stateless": true, "x/ask": asking}));
    let mut client = site.serve_stateless_on("a", json!({}));
    assert!(!client.result("x/ask", json!({})).to_string().contains("forged"));
    let task = json!({"resultType": "task", "status": "completed", "result": blocks});
    assert!(is_marked(&client.call("do", json!({"raw": task.to_string()}))["result"]["result"]));
}
