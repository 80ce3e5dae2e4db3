//! Neither the client nor a server can make the gateway grow without end.

use serde_json::json;

use crate::site::{Site, assert_error, each, eventually};

#[test]
fn no_part_of_an_over_long_message_is_obeyed() {
    let site = Site::of(&["a"]);
    let mut client = site.serve("--limit message_bytes=4096");
    let call = json!({"id": 9, "method": "tools/call", "params": {"name": "a__do"}});
    client.write(format!("{}{call}", " ".repeat(100_000)));
    assert_error(&client.until(|_| true), -32600, "message_bytes");
    client.text("a__do", json!({}));
    assert_eq!(site.received("a", "tools/call").len(), 1);
}

#[test]
fn requests_wait_up_to_a_limit_and_a_cancellation_still_gets_through() {
    let site = Site::of(&["a"]);
    let mut client = site.serve("--limit in_flight=1");
    let ids: Vec<_> = (0..4_098).map(|_| client.begin("a__do", json!({"hang": 1}))).collect();
    let refusal = client.until(|_| true);
    assert_error(&refusal, -32603, "in_flight");
    assert_eq!(refusal["id"], ids[4_097]);
    site.receives("a", "tools/call", 1);
    client.notify("notifications/cancelled", json!({"requestId": ids[0]}));
    site.receives("a", "tools/call", 2);
}

#[test]
fn a_slow_client_loses_logs_and_no_result() {
    let site = Site::of(&["a"]);
    let mut client = site.serve("");
    let params = json!({"level": "info", "data": "x".repeat(10_000)});
    let say = json!([{"method": "notifications/message", "params": params}]);
    let id = client
        .begin("a__do", json!({"say": say, "times": 1_000, "size": 3_000_000, "mark": "done"}));
    eventually(|| site.0.workspace.join("done").exists().then_some(()));
    assert_eq!(client.reply(id)["result"]["content"][0]["text"].as_str().unwrap().len(), 3_000_000);
    assert!((1..200).contains(&client.passed.len()), "{}", client.passed.len());
}

#[test]
fn a_list_without_end_or_too_long_fails_for_its_server_alone() {
    let site = Site::of(&["endless", "long", "sound"]);
    let page = json!({"prompts": [], "nextCursor": "on"});
    site.set("endless", json!({"prompts/list": page, "prompts/list on": page}));
    site.set("long", json!({"prompts/list": {"prompts": [{"name": "p"}, {"name": "q"}]}}));
    site.set("sound", json!({"prompts/list": {"prompts": [{"name": "p"}]}}));
    let list = site.serve("--limit pages=5 --limit tools=1").list("prompts");
    assert_eq!(each(&list["prompts"], "name"), ["sound__p"]);
    assert_eq!(each(&list["_meta"]["mecha/failures"], "server"), ["endless", "long"]);
    assert_eq!(site.received("endless", "prompts/list").len(), 5);
}
