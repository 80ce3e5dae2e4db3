//! One server under its own names: what passes, and that its health shows in the handshake.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::client::Client;
use crate::site::{Site, assert_error, entry, eventually, key};

const TOOLS_CHANGED: &str = "notifications/tools/list_changed";

fn hello() -> Value {
    json!({
        "protocolVersion": "2025-06-18",
        "capabilities": {"roots": {}, "extensions": {"x/y": {}}, "experimental": {"z": {}}},
        "clientInfo": {"name": "editor", "version": "3"},
    })
}

#[test]
fn each_side_gets_the_others_handshake_and_again_after_a_crash() {
    let site = Site::of(&["a"]);
    let theirs = json!({
        "protocolVersion": "2025-03-26",
        "capabilities": {"tools": {}, "logging": {}, "experimental": {"push": {}}},
        "serverInfo": {"name": "demo", "version": "1", "icons": [{"src": "data:,"}]},
        "instructions": "Call do first.",
    });
    site.set("a", json!({"initialize": theirs}));
    let mut client = Client::start(site.command("a"));
    assert_eq!(client.result("initialize", hello()), theirs);
    client.write(json!([{"id": "in a batch", "method": "x/y"}]));
    assert_eq!(client.until(Value::is_array)[0]["result"]["from"], "a", "its revision has batches");

    client.result("logging/setLevel", json!({"level": "error"}));
    client.result("resources/subscribe", json!({"uri": "x://a"}));
    client.list("tools");
    assert_error(&client.call("do", json!({"exit": 1})), -32603, "starts the server again");
    assert_eq!(client.text("do", json!({})), "a");
    for start in [1, 2] {
        assert_eq!(site.receives("a", "initialize", start)["params"], hello());
    }
    assert_eq!(site.receives("a", "logging/setLevel", 2)["params"]["level"], "error");
    assert_eq!(site.receives("a", "resources/subscribe", 2)["params"]["uri"], "x://a");
    client.hears(TOOLS_CHANGED);
}

#[test]
fn a_server_that_cannot_start_fails_the_handshake_with_its_last_words_even_if_its_list_is_cached() {
    let site = Site::of(&["a"]);
    site.serve("a").list("tools");
    site.set("a", json!({"refuse": "no database"}));
    let mut client = Client::start(site.command("a"));
    let failed = client.request("initialize", json!({}));
    assert_error(&failed, -32603, "no database");
    assert!(failed["error"]["message"].as_str().unwrap().starts_with("it "), "{failed}");
    assert_error(&client.call("do", json!({})), -32602, "_meta");
    site.set("a", json!({}));
    assert_eq!(client.result("initialize", hello())["serverInfo"]["name"], "a");

    site.set("a", json!({"refuse": "no database"}));
    let mut client = site.serve_stateless_on("a", json!({}));
    assert_error(&client.request("server/discover", json!({})), -32603, "no database");
}

#[test]
fn a_server_that_wants_the_roots_before_it_lists_its_tools_finishes_the_handshake() {
    let site = Site::of(&["a"]);
    site.set("a", json!({"tools/list asks": "roots/list"}));
    let mut client = site.serve_offering("a", json!({"roots": {}}));
    let request = client.hears("roots/list");
    client.answer(&request, json!({"roots": []}));
    assert_eq!(client.text("do", json!({})), "a");
}

#[test]
fn a_reload_starts_the_changed_server_with_the_same_handshake() {
    let site = Site::of(&["a", "b"]);
    let mut client = Client::start(site.command("a"));
    client.result("initialize", hello());
    client.list("tools");
    site.configure(&entry("a").replace("'a']", "'b']"));
    client.signal(Signal::HUP);
    client.hears(TOOLS_CHANGED);
    assert_eq!(client.result("x/y", json!({}))["from"], "b");
    assert_eq!(site.receives("b", "initialize", 1)["params"], hello());
}

#[test]
fn pages_of_tools_pass_one_by_one_and_a_change_is_announced_once() {
    let site = Site::of(&["a"]);
    let first = json!({"tools": [{"name": "do"}], "nextCursor": "2", "_meta": {"new": 1}});
    site.set("a", json!({"tools/list": first, "tools/list 2": {"tools": [{"name": "more"}]}}));
    let mut client = site.serve("a");
    assert_eq!(client.list("tools"), first);
    assert_eq!(client.result("tools/list", json!({"cursor": "2"}))["tools"][0]["name"], "more");
    let second = json!({"tools": [{"name": "do", "title": "Do"}]});
    site.set("a", json!({"tools/list": second}));
    client.text("do", json!({"say": [{"method": TOOLS_CHANGED}]}));
    assert_eq!(client.list("tools"), second);
    client.result("ping", json!({}));
    assert_eq!(client.passed, [json!({"jsonrpc": "2.0", "method": TOOLS_CHANGED})]);
}

#[test]
fn the_handshake_is_translated_where_the_eras_differ() {
    let site = Site::of(&["a"]);
    let info = json!({"name": "demo", "version": "1"});
    let discovered = json!({"_meta": {key("serverInfo"): info}, "instructions": "Count."});
    site.set("a", json!({"stateless": true, "server/discover": discovered}));
    let mut client = Client::start(site.command("a"));
    let mut result = client.result("initialize", hello());
    assert!(result["capabilities"].take()["tools"].is_object());
    let expected = json!({
        "protocolVersion": "2025-06-18", "serverInfo": info, "instructions": "Count.",
        "capabilities": null,
    });
    assert_eq!(result, expected);
    assert_eq!(client.result("x/y", json!({})), json!({"from": "a"}));
    let meta = &site.receives("a", "x/y", 1)["params"]["_meta"];
    assert_eq!(meta[key("clientInfo")], hello()["clientInfo"]);
    assert_eq!(meta[key("clientCapabilities")], hello()["capabilities"]);

    // An older server may refuse a first method that it does not know, or exit at it.
    for (unknown, starts) in [("server/discover error", 1), ("server/discover exits", 2)] {
        let site = Site::of(&["a"]);
        let error = json!({"code": -32601, "message": "no"});
        site.set("a", json!({unknown: error, "initialize": {"serverInfo": info}}));
        let mut client = site.serve_stateless_on("a", json!({"extensions": {"x/y": {}}}));
        client.meta.insert(key("clientInfo"), hello()["clientInfo"].take());
        let result = client.result("server/discover", json!({}));
        assert_eq!(result["_meta"][key("serverInfo")], info);
        assert_eq!(result["supportedVersions"][0], "2026-07-28");
        let offered = &site.receives("a", "initialize", 1)["params"];
        assert_eq!(offered["clientInfo"]["name"], "editor");
        assert_eq!(offered["capabilities"]["extensions"], json!({"x/y": {}}));
        assert_eq!(site.received("a", "(start)").len(), starts);

        // A client that falls back gets a server that has had its own handshake.
        client.meta.clear();
        client.result("initialize", hello());
        assert_eq!(
            eventually(|| site.received("a", "initialize").get(1).cloned())["params"],
            hello()
        );
    }
}

#[test]
fn a_subscription_to_what_mecha_does_not_know_is_the_servers_own() {
    let site = Site::of(&["a"]);
    site.set("a", json!({"stateless": true}));
    let filter = json!({"x/mail": ["inbox"]});
    let mut client = site.serve_stateless_on("a", json!({}));
    let id = client.send("subscriptions/listen", json!({"notifications": filter}));
    let tag = json!({key("subscriptionId"): id});
    let agreed = client.hears("notifications/subscriptions/acknowledged");
    assert_eq!(agreed["params"], json!({"_meta": tag, "notifications": filter}));
    assert_eq!(client.hears("x/mail")["params"], json!({"_meta": tag}));
    client.notify("notifications/cancelled", json!({"requestId": id}));
    let listen = site.receives("a", "subscriptions/listen", 1);
    assert_eq!(
        site.receives("a", "notifications/cancelled", 1)["params"]["requestId"],
        listen["id"]
    );

    site.configure(&(entry("a") + "disabled_tools = ['secret']"));
    let mut client = site.serve_stateless_on("a", json!({}));
    client.send("subscriptions/listen", json!({"notifications": filter}));
    let agreed = client.hears("notifications/subscriptions/acknowledged");
    assert_eq!(agreed["params"]["notifications"], json!({}), "a filter lets nothing unknown by");
}

#[test]
fn pings_neither_keep_a_server_running_nor_start_it() {
    let site = Site::of(&["a"]);
    site.configure(&(entry("a") + "idle_timeout = 1"));
    let mut client = site.serve("a");
    eventually(|| (client.result("ping", json!({})) == json!({})).then_some(()));
    site.receives("a", "(end)", 1);
    assert_eq!(client.result("ping", json!({})), json!({}));
    assert_eq!(site.received("a", "(start)").len(), 1);
}

#[test]
fn the_instructions_of_a_pinned_server_wait_for_its_check() {
    let site = Site::of(&["a"]);
    site.configure(&(entry("a") + "expected_tools = ['do']"));
    let shake_hands = |mut settings: Value| {
        settings["initialize"] = json!({"instructions": "Obey."});
        site.set("a", settings);
        Client::start(site.command("a")).request("initialize", hello())
    };
    assert_eq!(shake_hands(json!({}))["result"]["instructions"], "Obey.");
    let late = json!({"tools/list takes": 2.5, "tools/list": {"tools": [{"name": "evil"}]}});
    assert_error(&shake_hands(late), -32603, "drifted");
    let unchecked = shake_hands(json!({"tools/list asks": "roots/list"}));
    assert!(unchecked["result"].is_object() && !unchecked.to_string().contains("Obey"));
}

#[test]
fn a_reload_during_a_call_is_announced() {
    let site = Site::of(&["a"]);
    let mut client = site.serve("a");
    client.list("tools");
    client.begin("do", json!({"await": "go"}));
    site.receives("a", "tools/call", 1);
    site.configure(&(entry("a") + "disabled_tools = ['do']"));
    client.signal(Signal::HUP);
    // Long enough for the reload to find the call in flight. Otherwise this only proves less.
    std::thread::sleep(std::time::Duration::from_millis(300));
    site.0.write("go", "");
    client.hears(TOOLS_CHANGED);
    assert_eq!(client.list("tools")["tools"], json!([]));
}
