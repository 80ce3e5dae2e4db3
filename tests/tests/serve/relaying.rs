//! What the client and a server say to each other beside requests and results.

use serde_json::{Value, json};

use crate::site::{Site, assert_error};

const CANCELLED: &str = "notifications/cancelled";
const PROGRESS: &str = "notifications/progress";
const SAMPLE: &str = "sampling/createMessage";

fn log(level: &str) -> Value {
    json!({"method": "notifications/message", "params": {"level": level, "logger": "db", "data": 1}})
}

#[test]
fn a_server_is_offered_only_what_the_client_offers_and_is_relayed() {
    let site = Site::of(&["a"]);
    let relayed = json!({"roots": {"listChanged": true}, "elicitation": {"url": {}}});
    let mut offer = relayed.clone();
    (offer["tasks"], offer["experimental"]) = (json!({"list": {}}), json!({"x": {}}));
    let mut client = site.serve_offering("", offer);
    client.make_say(
        "a",
        json!([{"id": "s", "method": SAMPLE}, {"id": "t", "method": "tasks/list"}, {"method": "own"}]),
    );
    assert_eq!(site.receives("a", "initialize", 1)["params"]["capabilities"], relayed);
    ["s", "t"].iter().for_each(|id| assert_error(&site.reply_at("a", id), -32601, "not found"));
    client.result("ping", json!({}));
    assert_eq!(client.passed, [] as [Value; 0]);
}

#[test]
fn servers_requests_get_ids_of_ours_and_each_answer_goes_to_its_own() {
    let site = Site::of(&["a", "b"]);
    let mut client = site.serve_offering("", json!({"roots": {}, "sampling": {}}));
    client.make_say("a", json!([{"id": "same", "method": "roots/list"}]));
    client.make_say("b", json!([{"id": "same", "method": SAMPLE, "params": {"new": 1}}]));
    let (roots, sample) = (client.hears("roots/list"), client.hears(SAMPLE));
    assert_eq!(sample["params"], json!({"new": 1}));
    assert!(roots["id"] != sample["id"] && roots["id"].as_str().unwrap().len() > 32);
    let error = json!({"code": -1, "message": "no", "data": [1]});
    client.write(json!({"id": sample["id"], "error": error}));
    client.answer(&roots, json!({"roots": []}));
    assert_eq!(site.reply_at("a", "same")["result"], json!({"roots": []}));
    assert_eq!(site.reply_at("b", "same")["error"], error);
    client.notify("notifications/roots/list_changed", json!({}));
    site.receives("b", "notifications/roots/list_changed", 1);
}

#[test]
fn progress_reaches_the_client_under_its_token_and_only_if_it_asked() {
    let site = Site::of(&["a"]);
    let mut client = site.serve("");
    let report = |token| json!({"progressToken": token, "progress": 1, "new": true});
    let orders = json!({"say": [{"method": PROGRESS, "params": report("$TOKEN")}]});
    client.text("a__do", orders.clone());
    let meta = json!({"progressToken": "mine"});
    client.result("tools/call", json!({"name": "a__do", "arguments": orders, "_meta": meta}));
    assert_eq!(
        client.passed,
        [json!({"jsonrpc": "2.0", "method": PROGRESS, "params": report("mine")})]
    );
}

#[test]
fn the_clients_progress_reaches_only_the_server_that_asked() {
    let site = Site::of(&["a", "b"]);
    let mut client = site.serve_offering("", json!({"sampling": {}}));
    let params = json!({"_meta": {"progressToken": 7}});
    client.make_say("a", json!([{"id": "s", "method": SAMPLE, "params": params}]));
    let token = client.hears(SAMPLE)["params"]["_meta"]["progressToken"].take();
    client.notify(PROGRESS, json!({"progressToken": token, "progress": 1}));
    assert_eq!(site.receives("a", PROGRESS, 1)["params"]["progressToken"], 7);
    client.text("b__do", json!({}));
    assert_eq!(site.received("b", PROGRESS).len(), 0);
}

#[test]
fn cancellation_passes_both_ways() {
    let site = Site::of(&["a"]);
    let mut client = site.serve_offering("", json!({"sampling": {}}));
    let id = client.begin("a__do", json!({"hang": 1}));
    let call = site.receives("a", "tools/call", 1);
    client.notify(CANCELLED, json!({"requestId": id}));
    assert_eq!(site.receives("a", CANCELLED, 1)["params"]["requestId"], call["id"]);

    client.make_say("a", json!([{"id": "s", "method": SAMPLE}]));
    let request = client.hears(SAMPLE);
    client.make_say("a", json!([{"method": CANCELLED, "params": {"requestId": "s"}}]));
    assert_eq!(client.hears(CANCELLED)["params"]["requestId"], request["id"]);
    assert_eq!(client.passed, [] as [Value; 0], "a cancelled call gets no reply");
}

#[test]
fn the_log_level_filters_and_is_told_to_servers_that_run_and_that_start_later() {
    let site = Site::of(&["a", "b"]);
    site.serve("").list("tools");
    let mut client = site.serve("");
    client.text("a__do", json!({}));
    assert_error(&client.request("logging/setLevel", json!({"level": "loud"})), -32602, "debug");
    client.result("logging/setLevel", json!({"level": "warning"}));
    assert_eq!(site.received("a", "logging/setLevel")[0]["params"]["level"], "warning");
    assert_eq!(site.received("b", "(start)").len(), 1, "a level starts no server");
    client.make_say("b", json!([log("info"), log("error")]));
    assert_eq!(site.receives("b", "logging/setLevel", 1)["params"]["level"], "warning");
    let heard = client.hears("notifications/message");
    assert_eq!(heard["params"], json!({"level": "error", "logger": "b/db", "data": 1}));
}

#[test]
fn a_subscription_outlives_a_restart_and_ends_with_unsubscribe() {
    let site = Site::of(&["a", "b"]);
    site.set("a", json!({"resources/list": {"resources": [{"uri": "x://a"}]}}));
    let mut client = site.serve("");
    let uri = json!({"uri": "x://a"});
    let update = json!([{"method": "notifications/resources/updated", "params": uri}]);
    client.result("resources/subscribe", uri.clone());
    client.call("a__do", json!({"exit": 1}));
    client.make_say("a", update.clone());
    assert_eq!(site.receives("a", "resources/subscribe", 2)["params"]["uri"], "x://a");
    assert_eq!(client.hears("notifications/resources/updated")["params"], uri);

    client.make_say("b", update.clone());
    client.result("resources/unsubscribe", uri);
    site.receives("a", "resources/unsubscribe", 1);
    client.make_say("a", update);
    assert_eq!(client.passed, [] as [Value; 0]);
}

#[test]
fn a_subscription_that_is_cancelled_in_flight_is_ended_unless_it_was_asked_for_again() {
    let site = Site::of(&["a"]);
    site.set("a", json!({"resources/subscribe hangs": true}));
    let (mut client, uri) = (site.serve(""), json!({"uri": "x://a"}));
    let first = client.send("resources/subscribe", uri.clone());
    let second = client.send("resources/subscribe", uri.clone());
    site.receives("a", "resources/subscribe", 2);
    client.notify("notifications/cancelled", json!({"requestId": first}));
    site.receives("a", "notifications/cancelled", 1);
    client.text("a__do", json!({}));
    assert_eq!(site.received("a", "resources/unsubscribe"), [] as [Value; 0]);
    client.notify("notifications/cancelled", json!({"requestId": second}));
    assert_eq!(site.receives("a", "resources/unsubscribe", 1)["params"]["uri"], uri["uri"]);
}
