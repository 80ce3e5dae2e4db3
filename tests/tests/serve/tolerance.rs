//! Calls and lists end as they should, whatever is too long, oddly paged or suspended.

use std::time::Duration;

use rustix::process::Signal;
use serde_json::json;

use crate::site::{Site, assert_error, each, eventually};

#[test]
fn a_request_over_the_limit_fails_under_its_own_id_wherever_that_stands() {
    let site = Site::of(&["a"]);
    let mut client = site.serve("--limit message_bytes=4096");
    let params = json!({"name": "a__do", "arguments": {"id": 1, "bulk": "\"}".repeat(50_000)}});
    client.write(format!(r#"{{"id":"first","method":"tools/call","params":{params}}}"#));
    client.write(format!(r#"{{"method":"tools/call","params":{params},"id":"last"}}"#));
    for id in ["first", "last"] {
        assert_error(&client.until(|reply| reply["id"] == id), -32600, "message_bytes");
    }
    assert!(client.passed.is_empty() && site.received("a", "tools/call").is_empty());
}

#[test]
fn an_answer_over_the_limit_fails_the_servers_request() {
    let site = Site::of(&["a"]);
    let mut client = site.serve_offering("--limit message_bytes=4096", json!({"roots": {}}));
    client.make_say("a", json!([{"id": "r", "method": "roots/list"}]));
    let request = client.hears("roots/list");
    client.answer(&request, json!({"bulk": "x".repeat(5_000)}));
    assert_error(&site.reply_at("a", "r"), -32600, "message_bytes");
}

#[test]
fn an_empty_cursor_is_followed_once_in_any_list() {
    let site = Site::of(&["ends", "means"]);
    let page = |name| json!({"prompts": [{"name": name}], "nextCursor": ""});
    site.set("ends", json!({"prompts/list": page("p"), "prompts/list ": page("p")}));
    site.set("means", json!({"prompts/list": page("p"), "prompts/list ": page("q")}));
    let mut client = site.serve("");
    assert_eq!(
        each(&client.list("prompts")["prompts"], "name"),
        ["ends__p", "means__p", "means__q"]
    );
    assert_eq!(client.stderr(), "");
}

#[test]
fn a_reply_that_came_in_time_outlasts_a_suspension_and_silence_does_not() {
    let site = Site::of(&["a", "b"]);
    let mut client = site.serve("--call-timeout 1");
    client.list("tools");
    // The second reply is larger than a pipe, so most of it is written after the suspension.
    for (round, size) in [(1, 1), (2, 300_000)] {
        let mark = format!("go{round}");
        let silent = client.begin("b__do", json!({"hang": 1}));
        let answered = client.begin("a__do", json!({"await": mark, "size": size}));
        site.receives("a", "tools/call", round);
        client.signal(Signal::STOP);
        site.0.write(&mark, "");
        eventually(|| (!site.0.workspace.join(&mark).exists()).then_some(()));
        std::thread::sleep(Duration::from_millis(1_500));
        client.signal(Signal::CONT);
        let reply = client.reply(answered);
        assert_eq!(reply["result"]["content"][0]["text"], "a".repeat(size), "{}", reply["error"]);
        assert_error(&client.reply(silent), -32603, "timed out");
    }
}
