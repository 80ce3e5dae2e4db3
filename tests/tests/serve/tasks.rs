//! Tasks and MCP Apps among several servers, and tasks that mecha runs for a caller who has none.

use mecha_tests::ran;
use serde_json::{Value, json};

use crate::client::Client;
use crate::site::{Site, assert_error, each, entry, eventually, key, question};

const ELICIT: &str = "elicitation/create";

/// The older servers `a` and `b`, and the stateless `c`.
fn site() -> Site {
    let site = Site::of(&[]);
    site.0.write("server.py", include_str!("tasks.py"));
    site.configure(&(entry("a") + &entry("b") + &entry("c").replace("'c']", "'c', 'stateless']")));
    site
}

fn text(result: &Value) -> &str {
    result["content"][0]["text"].as_str().unwrap_or_else(|| panic!("{result}"))
}

fn ada() -> Value {
    json!({"action": "accept", "content": {"name": "Ada"}})
}

fn create(client: &mut Client, tool: &str, orders: Value) -> Value {
    let mut result =
        client.result("tools/call", json!({"name": tool, "arguments": orders, "task": {}}));
    result["task"]["taskId"].take()
}

#[test]
fn tasks_with_one_id_at_two_servers_stay_apart() {
    let site = site();
    let mut client = Client::start(site.command(""));
    let hello = client.result("initialize", json!({"capabilities": {"elicitation": {}}}));
    assert!(hello["capabilities"]["tasks"]["requests"]["tools"]["call"].is_object());
    let a = create(&mut client, "a__slow", json!({}));
    let b = create(&mut client, "b__slow", json!({"ask": 1}));
    for id in [&a, &b] {
        assert_eq!(client.hears("notifications/tasks/status")["params"]["taskId"], *id);
    }
    assert_eq!(each(&client.list("tasks")["tasks"], "taskId"), ["a:t0", "b:t0"]);
    assert_eq!(client.result("tasks/get", json!({"taskId": b}))["taskId"], b);
    assert_eq!(
        text(&client.result("tasks/result", json!({"taskId": a}))),
        "a: [mecha] a finished t0 for None"
    );

    let (id, related) = (client.send("tasks/result", json!({"taskId": b})), key("related-task"));
    let asked = client.hears(ELICIT);
    assert_eq!(asked["params"]["message"], "[server \"b\"] Who?");
    let mut answer = ada();
    answer["_meta"] = asked["params"]["_meta"].clone();
    assert_eq!(answer["_meta"][&related]["taskId"], b);
    client.answer(&asked, answer);
    let result = &client.reply(id)["result"];
    assert!(
        text(result).ends_with("b finished t0 for Ada") && result["_meta"][&related]["taskId"] == b
    );
    assert_eq!(site.reply_at("b", "t0")["result"]["_meta"][&related]["taskId"], "t0");
    assert_error(&client.request("tasks/cancel", json!({"taskId": "t0"})), -32602, "no such task");
}

#[test]
fn a_stateless_client_follows_a_stateless_servers_task() {
    let site = site();
    let offer = json!({"elicitation": {}, "extensions": {key("tasks"): {}}});
    for (line, tool) in [("", "c__slow"), ("c", "slow")] {
        let mut client = site.serve_stateless_on(line, offer.clone());
        let hello = client.result("server/discover", json!({}));
        assert!(hello["capabilities"]["extensions"][key("tasks")].is_object());
        let created = client.call(tool, json!({"ask": 1}))["result"].take();
        assert_eq!(created["resultType"], "task");
        let mut about = json!({"taskId": created["taskId"]});
        let asked = client.result("tasks/get", about.clone());
        assert_eq!(asked["inputRequests"]["q"]["params"]["message"], "[server \"c\"] Who?");
        about["inputResponses"] = json!({"q": ada()});
        client.result("tasks/update", about.clone());
        let done = client.result("tasks/get", about);
        assert_eq!(
            (&done["taskId"], &done["resultType"]),
            (&created["taskId"], &json!("complete"))
        );
        assert_eq!(text(&done["result"]), "c: [mecha] c finished t0 for Ada");
    }
}

#[test]
fn a_task_is_run_for_a_client_that_asks_for_none_and_is_cancelled_with_its_call() {
    let site = site();
    let mut client = site.serve_offering("", json!({"elicitation": {}}));
    let mut stateless = site.serve_stateless(json!({"elicitation": {}}));
    for (server, waits_in) in [("a", "tasks/result"), ("c", "tasks/get")] {
        let (tool, orders) = (format!("{server}__slow"), json!({"ask": 1}));
        let id = client.begin(&tool, json!({"hang": 1}));
        site.receives(server, waits_in, 1);
        client.notify("notifications/cancelled", json!({"requestId": id}));
        assert_eq!(site.receives(server, "tasks/cancel", 1)["params"]["taskId"], "t0");

        let id = client.begin(&tool, orders.clone());
        let asked = client.hears(ELICIT);
        client.answer(&asked, ada());
        assert!(text(&client.reply(id)["result"]).ends_with("finished t1 for Ada"));
        assert_error(&client.call(&tool, json!({"fail": 1})), 7, "out of ideas");

        let asked = stateless.call(&tool, orders.clone());
        assert_eq!(question(&asked)["method"], ELICIT);
        let done = stateless.retry(&tool, &orders, &asked, ada());
        assert!(text(&done["result"]).ends_with("finished t0 for Ada"));
    }
}

#[test]
fn call_runs_a_task_in_either_era() {
    let site = site();
    for server in ["a", "c"] {
        let line = ["call", &format!("{server}__slow"), "{}", "--config", "servers.toml"];
        let printed = ran(site.0.mecha_run().args(line)).ok();
        assert_eq!(printed.trim(), format!("{server}: [mecha] {server} finished t0 for None"));
    }
}

#[test]
fn a_task_of_a_group_is_followed_up_at_the_member_that_has_it() {
    let site = site();
    site.configure(&(entry("a") + &entry("b") + "[groups.g]\nmembers = ['a', 'b']\n"));
    let mut client = site.serve("");
    let id = create(&mut client, "g__slow", json!({}));
    for _ in 0..4 {
        client.result("tasks/get", json!({"taskId": id}));
    }
    let mut polls = ["a", "b"].map(|member| site.received(member, "tasks/get").len());
    polls.sort_unstable();
    assert_eq!(polls, [0, 4]);
}

#[test]
fn an_app_is_read_from_the_server_whose_tool_names_it() {
    let site = site();
    let apps = json!({key("ui"): {"mimeTypes": ["text/html;profile=mcp-app"]}});
    let mut client = Client::start(site.command(""));
    let hello = client.result("initialize", json!({"capabilities": {"extensions": apps}}));
    assert!(hello["capabilities"]["extensions"][key("ui")].is_object());
    for server in ["b", "c", "a"] {
        let read = client.result("resources/read", json!({"uri": format!("ui://{server}/view")}));
        assert_eq!(read["contents"][0]["text"], server);
        assert_eq!(site.received(server, "resources/read").len(), 1);
    }
    assert_eq!(site.receives("b", "initialize", 1)["params"]["capabilities"]["extensions"], apps);
    assert_error(
        &client.request("resources/read", json!({"uri": "ui://d/view"})),
        -32002,
        "no server",
    );
}

#[test]
fn a_task_that_is_required_in_a_later_round_does_not_repeat_the_first() {
    let site = site();
    assert!(site.serve("").text("c__slow", json!({"first": 1})).contains("finished t0"));
    let calls = site.received("c", "tools/call");
    let states: Vec<_> = calls.iter().map(|call| call["params"]["requestState"].as_str()).collect();
    assert_eq!(states, [None, Some("second"), Some("second")]);
}

#[test]
fn a_server_is_idle_only_once_its_task_has_ended() {
    let site = site();
    site.configure(&(entry("a") + "idle_timeout = 1\n" + &entry("b") + "idle_timeout = 2\n"));
    site.0.write("server.py", include_str!("tasks.py").to_owned() + "Path(NAME).touch()\n");
    let ends = |name: &str| eventually(|| site.0.workspace.join(name).exists().then_some(()));
    let mut client = site.serve("");
    let task = json!({"taskId": create(&mut client, "a__slow", json!({"hang": 1}))});
    client.text("b__slow", json!({}));
    ends("b");
    assert_eq!(client.result("tasks/get", task.clone())["status"], "working");
    client.result("tasks/cancel", task);
    ends("a");
}
