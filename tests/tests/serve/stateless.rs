//! The revision without a handshake.

use serde_json::{Value, json};

use crate::client::Client;
use crate::site::{Site, assert_error, key};

const ACKNOWLEDGED: &str = "notifications/subscriptions/acknowledged";
const LISTEN: &str = "subscriptions/listen";
const PROMPTS_CHANGED: &str = "notifications/prompts/list_changed";
const UPDATED: &str = "notifications/resources/updated";

#[test]
fn discovery_names_both_eras_and_a_session_can_follow_it() {
    let site = Site::of(&["a"]);
    let mut client = site.serve_stateless(json!({}));
    let found = client.result("server/discover", json!({}));
    let all = json!(["2026-07-28", "2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"]);
    assert_eq!(found["supportedVersions"], all);
    assert_eq!(found["capabilities"]["tools"]["listChanged"], true);

    let meta = std::mem::take(&mut client.meta);
    client.result("initialize", json!({}));
    assert_eq!(client.call("a__do", json!({}))["result"].get("resultType"), None);
    client.meta = meta;
    assert_eq!(client.call("a__do", json!({}))["result"]["resultType"], "complete");
}

#[test]
fn a_request_with_bad_terms_reaches_no_server() {
    let site = Site::of(&["a"]);
    let mut client = site.serve_stateless(json!({}));
    let sound = client.meta.clone();
    for (name, value, code, words) in [
        ("protocolVersion", json!(7), -32602, "protocolVersion"),
        ("clientCapabilities", Value::Null, -32602, "clientCapabilities"),
        ("logLevel", json!("loud"), -32602, "debug"),
        ("protocolVersion", json!("2025-11-25"), -32022, "initialize"),
        ("protocolVersion", json!("2099-01-01"), -32022, "Unsupported"),
    ] {
        client.meta = sound.clone();
        client.meta.insert(key(name), value.clone());
        let reply = client.call("a__do", json!({}));
        assert_error(&reply, code, words);
        if code == -32022 {
            assert_eq!(reply["error"]["data"]["requested"], value);
            assert_eq!(reply["error"]["data"]["supported"][0], "2026-07-28");
        }
    }
    assert_eq!(site.record("a"), "");
    client.meta = sound;
    for removed in ["ping", "logging/setLevel", "resources/subscribe", "resources/unsubscribe"] {
        let params = json!({"level": "info", "uri": "x://a"});
        assert_error(&client.request(removed, params), -32601, "not found");
    }
    assert_eq!(client.text("a__do", json!({})), "a");
    assert!(!site.record("a").contains("io.modelcontextprotocol"));
    client.meta.clear();
    assert_error(&client.call("a__do", json!({})), -32602, "protocolVersion");
}

#[test]
fn every_result_has_its_type_and_the_gateways_name_and_some_say_how_to_cache() {
    let site = Site::of(&["a"]);
    site.set("a", json!({"resources/read": {"contents": [], "ttlMs": 5, "cacheScope": "public"}}));
    let mut client = site.serve_stateless(json!({}));
    let params = json!({"name": "a__do", "uri": "x://a"});
    for (method, ttl) in [
        ("server/discover", json!(0)),
        ("tools/list", json!(0)),
        ("prompts/list", json!(0)),
        ("resources/list", json!(0)),
        ("resources/templates/list", json!(0)),
        ("resources/read", json!(5)),
        ("tools/call", Value::Null),
    ] {
        let result = client.result(method, params.clone());
        assert_eq!(
            (&result["resultType"], &result["ttlMs"]),
            (&json!("complete"), &ttl),
            "{method}"
        );
        assert_eq!(result["cacheScope"] == "private", !ttl.is_null());
        assert_eq!(result["_meta"][key("serverInfo")]["name"], "mecha");
    }
    let id = client.begin("a__do", json!({"raw": r#"{"n":1e999,"_meta":{"own":1.10}}"#}));
    let line = client.line();
    assert!(line.contains(&format!(r#""id":{id},"result":{{"n":1e999,"#)), "{line}");
    assert!(line.contains(r#""own":1.10"#), "{line}");
}

#[test]
fn a_resource_that_is_not_found_has_the_code_of_the_clients_era() {
    let site = Site::of(&["old", "new"]);
    let has = |uri, code| json!({"resources/list": {"resources": [{"uri": uri}]}, "resources/read error": {"code": code, "message": "gone"}});
    site.set("old", has("x://old", -32002));
    let mut new = has("x://new", -32602);
    new["stateless"] = true.into();
    site.set("new", new);
    for (mut client, code) in [(site.serve(""), -32002), (site.serve_stateless(json!({})), -32602)]
    {
        for uri in ["x://old", "x://new"] {
            assert_error(&client.request("resources/read", json!({"uri": uri})), code, "gone");
        }
        let reply = client.request("resources/read", json!({"uri": "x://none"}));
        assert_error(&reply, code, "no server");
        assert_eq!(reply["error"]["data"]["uri"], "x://none");
    }
}

#[test]
fn a_request_gets_logs_only_at_its_own_level() {
    let site = Site::of(&["a"]);
    let mut client = site.serve_stateless(json!({}));
    let log = |level| json!({"method": "notifications/message", "params": {"level": level}});
    let logs = json!([log("info"), log("error")]);
    client.make_say("a", logs.clone());
    assert_eq!(client.passed, [] as [Value; 0]);
    client.meta.insert(key("logLevel"), "warning".into());
    client.make_say("a", logs.clone());
    assert_eq!(
        client.hears("notifications/message")["params"],
        json!({"level": "error", "logger": "a"})
    );
    assert_eq!(site.received("a", "logging/setLevel")[0]["params"]["level"], "debug");
    client.meta.remove(&key("logLevel"));
    client.make_say("a", logs);
    assert_eq!(client.passed, [] as [Value; 0]);
}

#[test]
fn each_listener_hears_what_it_asked_for_under_its_own_id() {
    let site = Site::of(&["a"]);
    let mut client = site.serve_stateless(json!({}));
    client.list("prompts");
    let mut listen = |filter: Value| {
        let id = client.send(LISTEN, json!({"notifications": filter}));
        let agreed = json!({"notifications": filter, "_meta": {key("subscriptionId"): id}});
        assert_eq!(client.hears(ACKNOWLEDGED)["params"], agreed);
        id
    };
    let prompts = listen(json!({"promptsListChanged": true}));
    let [first, second] = [(); 2].map(|()| listen(json!({"resourceSubscriptions": ["x://a"]})));
    let update = |uri| json!({"method": UPDATED, "params": {"uri": uri}});
    let news = json!([{"method": PROMPTS_CHANGED}, update("x://a/part"), update("x://ab")]);
    let heard = |client: &mut Client| -> Vec<_> {
        client.make_say("a", news.clone());
        let tag = |it: &Value| it["params"]["_meta"][key("subscriptionId")].as_u64().unwrap();
        client.passed.drain(..).map(|it| (it["method"].to_string(), tag(&it))).collect()
    };
    let tagged = |method: &str, id| (json!(method).to_string(), id);
    let all = [tagged(PROMPTS_CHANGED, prompts), tagged(UPDATED, first), tagged(UPDATED, second)];
    assert_eq!(heard(&mut client), all);

    client.notify("notifications/cancelled", json!({"requestId": second}));
    client.text("a__do", json!({}));
    assert_eq!(heard(&mut client), all[..2]);
    assert_eq!(site.received("a", "resources/unsubscribe").len(), 0);
    client.notify("notifications/cancelled", json!({"requestId": first}));
    site.receives("a", "resources/unsubscribe", 1);

    client.close_input();
    assert_eq!(client.reply(prompts)["result"]["_meta"][key("subscriptionId")], prompts);
    assert_eq!(client.exit_code(), Some(0));
}
