//! Neither the client nor a server can make the gateway grow without end.

use mecha_tests::mecha_run;
use serde_json::json;

use crate::client::Client;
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
    let mut client = site.serve("--limit in_flight=1").capped();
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
    assert_eq!(site.received("endless", "prompts/list").len(), 2);
}

#[test]
fn the_limit_on_open_files_is_raised_for_the_servers() {
    let names = ["a", "b", "c", "d", "e", "f", "g", "h"];
    // Without `-S` the hard limit is as low, which is the control.
    for (which, all_run) in [("-S", true), ("", false)] {
        let site = Site::of(&names);
        let mut command = site.0.command("sh");
        let line = format!("ulimit {which} -n 30 && exec \"$0\" serve --config servers.toml");
        command.args(["-c", &line]).arg(mecha_run());
        let mut client = Client::start(command);
        client.result("initialize", json!({}));
        let list = client.result("tools/list", json!({}));
        assert_eq!(list["_meta"]["mecha/failures"].is_null(), all_run, "{list}");
    }
}

#[test]
fn a_clients_message_may_have_64_mib() {
    let site = Site::of(&["a"]);
    let mut client = site.serve("").capped();
    let ping = json!({"jsonrpc": "2.0", "id": 9, "method": "ping"}).to_string();
    let padded = |size: usize| ping.clone() + &" ".repeat(size - ping.len());
    client.write(padded((64 << 20) + 1));
    assert_error(&client.until(|_| true), -32600, "message_bytes");
    client.write(padded(64 << 20));
    assert_eq!(client.reply(9)["result"], json!({}));
}

#[test]
fn a_batch_may_have_as_many_requests_as_may_be_in_flight() {
    let site = Site::of(&["a"]);
    let mut client = site.serve_batches().capped();
    let mut send = |count: usize| {
        let pings = (0..count).map(|id| json!({"jsonrpc": "2.0", "id": id, "method": "ping"}));
        client.write(json!(pings.collect::<Vec<_>>()));
        client.until(|_| true)
    };
    assert_error(&send(1_024 + 4_096 + 1), -32600, "5120");
    assert_eq!(send(1_024 + 4_096).as_array().unwrap().len(), 5_120);
}

#[test]
fn a_client_may_subscribe_to_4_096_uris() {
    let site = Site::of(&["a"]);
    let mut client = site.serve("a").capped();
    let uri = |n: usize| json!({"uri": format!("x://{n}")});
    (0..4_096).for_each(|n| _ = client.send("resources/subscribe", uri(n)));
    (0..4_096).for_each(|_| assert_eq!(client.until(|_| true).get("error"), None));
    assert_error(&client.request("resources/subscribe", uri(4_096)), -32602, "4096 subscriptions");
}

#[test]
fn a_capability_may_have_16_kib() {
    let site = Site::of(&["a"]);
    let sized = |size: usize| json!({"x": "x".repeat(size - r#"{"x":""}"#.len())});
    let offer = json!({"roots": sized(16 << 10), "sampling": sized((16 << 10) + 1)});
    site.serve_offering("", offer).capped().text("a__do", json!({}));
    let offered = &site.receives("a", "initialize", 1)["params"]["capabilities"];
    assert_eq!(*offered, json!({"roots": sized(16 << 10)}));
}
