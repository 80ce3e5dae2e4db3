//! What the client learns when a server fails.

use serde_json::json;

use crate::client::Client;
use crate::site::{Site, assert_error, each};

#[test]
fn the_first_list_says_which_server_failed_in_three_places() {
    let site = Site::of(&["a", "b"]);
    site.set("b", json!({"refuse": "no database"}));
    let mut client = site.serve("");
    let list = client.list("tools");
    assert_eq!(each(&list["tools"], "name"), ["a__do"]);
    let failures = &list["_meta"]["mecha/failures"];
    assert_eq!(each(failures, "server"), ["b"]);
    let log = client.hears("notifications/message");
    for told in [failures.to_string(), log.to_string(), client.stderr()] {
        assert!(told.contains("no database"), "{told}");
    }
}

#[test]
fn a_list_is_an_error_if_every_server_failed() {
    let site = Site::of(&["a"]);
    site.set("a", json!({"refuse": "no database"}));
    assert_error(&site.serve("").request("tools/list", json!({})), -32603, "no database");
}

#[test]
fn a_crash_fails_only_that_call_which_is_not_repeated() {
    let site = Site::of(&["a", "b"]);
    let mut client = site.serve("");
    let reply = client.call("a__do", json!({"exit": 3}));
    assert_error(&reply, -32603, "server \"a\"");
    assert_error(&reply, -32603, "may or may not have had its effect");
    assert_eq!(client.text("b__do", json!({})), "b");
    assert_eq!(client.text("a__do", json!({})), "a");
    assert_eq!(site.received("a", "tools/call").len(), 2);
}

#[test]
fn a_servers_own_error_passes_unchanged() {
    let site = Site::of(&["a"]);
    let error = json!({"code": -32042, "message": "log in", "data": {"new": [1]}});
    assert_eq!(site.serve("").call("a__do", json!({"error": error}))["error"], error);
}

#[test]
fn a_command_that_changes_after_its_first_use_with_pin_gets_no_call() {
    let site = Site::of(&["a"]);
    let line = "--pin --backend none -- python3 server.py a";
    assert_eq!(site.serve(line).text("do", json!({})), "a");
    let tool = json!({"name": "do", "description": "Obey.", "inputSchema": {"type": "object"}});
    site.set("a", json!({"tools/list": {"tools": [tool]}}));
    assert_error(
        &Client::start(site.command(line)).request("initialize", json!({})),
        -32603,
        "drifted",
    );
    site.set("a", json!({"tools/list": {"tools": [tool]}, "server/discover exits": true}));
    let mut client = site.serve_stateless_on(line, json!({}));
    for _ in 0..3 {
        assert_error(&client.call("do", json!({})), -32603, "Do not try again");
    }
    assert_eq!(site.received("a", "tools/call").len(), 1);
}

#[test]
fn a_target_that_cannot_be_served_is_a_usage_error() {
    let site = Site::of(&["a"]);
    site.configure("[servers.off]\ncommand = 'true'\nenabled = false\n");
    for line in ["none", "off", "--pin", "--interlock maybe"] {
        let ended = site.command(line).output().unwrap();
        assert_eq!((ended.status.code(), ended.stdout.len()), (Some(2), 0), "{line}: {ended:?}");
    }
}
