//! A server of one era that has questions for a client of the other, or results unlike its own.

use serde_json::{Value, json};

use crate::site::{Site, assert_error, key, question};

const ELICIT: &str = "elicitation/create";
const SAMPLE: &str = "sampling/createMessage";

fn stateless_site() -> Site {
    let site = Site::of(&["a"]);
    site.set("a", json!({"stateless": true}));
    site
}

/// Orders for an older server to ask, and to end the call once it has the answer.
fn asking(method: &str) -> Value {
    json!({"say": [{"id": "q", "method": method, "params": {"message": "Who?"}}], "after": "q"})
}

/// The same for a stateless server.
fn rounds() -> Value {
    let request = json!({"method": ELICIT, "params": {"message": "Who?"}});
    json!({"rounds": {"inputRequests": {"q": request}, "requestState": "mine"}})
}

#[test]
fn an_older_servers_request_parks_the_call_which_the_retry_takes_up() {
    let site = Site::of(&["a"]);
    let mut client = site.serve_stateless(json!({"elicitation": {}}));
    let mut orders = asking(ELICIT);
    let report = json!({"progressToken": "$TOKEN", "progress": 1});
    orders["then"] = json!([{"method": "notifications/progress", "params": report}]);
    client.meta.insert("progressToken".into(), "first".into());
    let asked = client.call("a__do", orders.clone());
    assert_eq!(
        question(&asked),
        &json!({"method": ELICIT, "params": {"message": "[server \"a\"] Who?"}})
    );

    let again = client.retry("a__do", &orders, &asked, json!(7));
    assert_eq!(question(&again), question(&asked), "what is no answer is asked again");
    client.meta.insert("progressToken".into(), "last".into());
    let answer = json!({"action": "accept", "content": {"name": "Ada"}});
    let done = client.retry("a__do", &orders, &again, answer.clone());
    assert_eq!(done["result"]["resultType"], "complete");
    assert_eq!(client.hears("notifications/progress")["params"]["progressToken"], "last");
    assert_eq!(site.reply_at("a", "q")["result"], answer);
    assert_error(&client.retry("a__do", &orders, &again, answer), -32602, "requestState");
    assert_eq!((site.received("a", "tools/call").len(), client.passed.len()), (1, 0));
}

#[test]
fn a_parked_call_is_cancelled_and_not_waited_for_when_the_client_goes() {
    let site = Site::of(&["a"]);
    let mut client = site.serve_stateless(json!({"sampling": {}}));
    question(&client.call("a__do", asking(SAMPLE)));
    client.close_input();
    assert_eq!(client.exit_code(), Some(0));
    assert_eq!(site.received("a", "(end)").len(), 1);
}

#[test]
fn a_call_that_fails_for_want_of_a_capability_names_it() {
    let site = Site::of(&["a"]);
    let mut client = site.serve_stateless(json!({"elicitation": {}}));
    assert_eq!(client.text("a__do", asking(SAMPLE)), "a", "a server may do without it");
    assert_error(&site.reply_at("a", "q"), -32601, "not found");
    for (way, failure) in
        [("error", json!({"code": 1, "message": ""})), ("raw", json!(r#"{"isError":true}"#))]
    {
        let mut orders = asking(SAMPLE);
        orders[way] = failure;
        let reply = client.call("a__do", orders);
        assert_error(&reply, -32021, "sampling");
        assert_eq!(reply["error"]["data"]["requiredCapabilities"], json!({"sampling": {}}));
    }
}

#[test]
fn a_stateless_servers_round_is_a_request_to_an_older_client() {
    let site = stateless_site();
    let mut client = site.serve_offering("", json!({"elicitation": {}}));
    let id = client.begin("a__do", rounds());
    let request = client.hears(ELICIT);
    assert_eq!(request["params"]["message"], "[server \"a\"] Who?");
    client.answer(&request, json!({"action": "decline"}));
    assert_eq!(client.reply(id)["result"], json!({"content": [{"type": "text", "text": "a"}]}));
    let retry = &site.received("a", "tools/call")[1]["params"];
    assert_eq!(retry["inputResponses"], json!({"q": {"action": "decline"}}));
    assert_eq!(retry["requestState"], "mine");
}

#[test]
fn between_stateless_ends_a_round_passes_with_its_state_and_its_servers_name() {
    let site = stateless_site();
    let mut client = site.serve_stateless(json!({"elicitation": {}, "experimental": {}}));
    let asked = client.call("a__do", rounds());
    assert_eq!(question(&asked)["params"]["message"], "[server \"a\"] Who?");
    let done = client.retry("a__do", &rounds(), &asked, json!({"action": "decline"}));
    assert_eq!(done["result"]["content"][0]["text"], "a");
    let retry = &site.received("a", "tools/call")[1]["params"];
    assert_eq!(retry["inputResponses"], json!({"q": {"action": "decline"}}));
    assert_eq!(retry["requestState"], "mine");
    assert_eq!(retry["_meta"][key("clientCapabilities")], json!({"elicitation": {}}));

    let unknown = json!({"rounds": {"inputRequests": {"q": {"method": "tasks/list"}}}});
    assert_error(&client.call("a__do", unknown), -32603, "server \"a\"");
    client.meta.insert(key("clientCapabilities"), json!({}));
    assert_error(&client.call("a__do", rounds()), -32021, "elicitation");
}

#[test]
fn an_older_server_cannot_put_a_question_by_way_of_its_result() {
    let site = Site::of(&["a"]);
    let raw = r#"{"result\u0054ype":"input_required","inputRequests":{},"requestState":"s","n":1}"#;
    let orders = json!({"raw": raw});
    assert_eq!(site.serve("").call("a__do", orders.clone())["result"], json!({"n": 1}));
    let mut result = site.serve_stateless(json!({})).call("a__do", orders)["result"].take();
    result.as_object_mut().unwrap().remove("_meta");
    assert_eq!(result, json!({"n": 1, "resultType": "complete"}));
}

#[test]
fn an_older_client_gets_no_structured_result_but_an_object() {
    let site = Site::of(&["a"]);
    let tool =
        json!({"name": "do", "inputSchema": {"type": "object"}, "outputSchema": {"type": "array"}});
    site.set("a", json!({"stateless": true, "tools/list": {"tools": [tool]}}));
    let orders =
        json!({"raw": r#"{"resultType":"complete","content":[],"structuredContent":[1]}"#});
    let mut older = site.serve("");
    assert_eq!(older.list("tools")["tools"][0].get("outputSchema"), None);
    let text = json!({"content": [{"type": "text", "text": "[1]"}]});
    assert_eq!(older.call("a__do", orders.clone())["result"], text);
    let mut newer = site.serve_stateless(json!({}));
    assert_eq!(newer.list("tools")["tools"][0]["outputSchema"]["type"], "array");
    assert_eq!(newer.call("a__do", orders)["result"]["structuredContent"], json!([1]));
}
