//! A stateless server's `input_required` results.

use std::collections::HashSet;
use std::sync::Arc;

use mecha_mcp::McpErrorKind::{Closed, Limit, Malformed, Other, Rejected, Timeout};
use mecha_mcp::tool::ToolCtx;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::played::{EchoHost, Played, SECOND, call, done, fails, object, request};

fn host() -> Arc<EchoHost> {
    EchoHost::offering(json!({"elicitation": {}, "roots": {}}))
}

fn asking(requests: Value) -> Value {
    json!({"resultType": "input_required", "inputRequests": requests})
}

fn question() -> Value {
    asking(json!({"q": {"method": "elicitation/create", "params": {"message": "?"}}}))
}

#[tokio::test(start_paused = true)]
async fn a_round_is_answered_at_once_and_carries_only_its_own_answers_and_state() {
    let (mut server, client) = Played::modern(Some(host())).await;
    let (began, output) = (Instant::now(), call(&client, ToolCtx::default(), None));
    let first = server.expect("tools/call").await;
    let state = r#""\u0041 \ud83d {\"n\": 1.0}""#;
    let requests = json!({
        "a": {"method": "elicitation/create", "params": {"n": 1}},
        "b": {"method": "roots/list", "params": {"n": 2}},
    });
    let result = format!(
        r#"{{"resultType":"input_required","requestState":{state},"inputRequests":{requests}}}"#
    );
    server.send(format!(r#"{{"id":{},"result":{result}}}"#, first["id"])).await;

    let line = server.line(60 * SECOND).await.unwrap();
    assert_eq!(began.elapsed().as_secs(), 10, "each answer takes that long");
    assert!(line.contains(&format!(r#""requestState":{state}"#)), "{line}");
    let second: Value = serde_json::from_str(&line.replace(state, "0")).unwrap();
    assert_eq!(second["params"]["inputResponses"], json!({"a": {"n": 1}, "b": {"n": 2}}));
    server.send(json!({"id": second["id"], "result": question()})).await;

    let wait = json!({"resultType": "input_required", "requestState": "later"});
    let third = server.answer("tools/call", wait).await;
    assert_eq!(third["params"]["inputResponses"], json!({"q": {"message": "?"}}));
    assert_eq!(third["params"].get("requestState"), None);

    let fourth = server.answer("tools/call", done()).await;
    assert_eq!(fourth["params"].get("inputResponses"), None);
    assert_eq!(fourth["params"]["requestState"], "later");
    assert_eq!(fourth["params"]["arguments"], first["params"]["arguments"]);
    let ids = HashSet::from([first, second, third, fourth].map(|sent| sent["id"].to_string()));
    assert_eq!((ids.len(), &*output.await.unwrap().unwrap().content), (4, "done"));
}

#[tokio::test(start_paused = true)]
async fn prompts_and_resources_have_rounds_and_nothing_else_does() {
    let (mut server, client) = Played::modern(Some(host())).await;
    for method in ["prompts/get", "resources/read"] {
        let result = request(&client, method, json!({}));
        server.answer(method, question()).await;
        server.answer(method, done()).await;
        assert_eq!(result.await.unwrap().unwrap(), done());
    }
    let (listed, _) = tokio::join!(client.list_tools(), server.answer("tools/list", question()));
    fails(listed, Malformed, "'input_required' where none may be");
}

#[tokio::test(start_paused = true)]
async fn a_calls_own_host_answers_in_place_of_the_clients() {
    let (shared, own) = (host(), host());
    let (mut server, client) = Played::modern(Some(shared.clone())).await;
    call(&client, ToolCtx { host: Some(own.clone()), ..Default::default() }, None);
    server.answer("tools/call", question()).await;
    server.expect("tools/call").await;
    assert_eq!(own.heard(), json!([["elicitation/create", {"message": "?"}]]));
    assert_eq!(shared.heard(), json!([]));
}

#[tokio::test(start_paused = true)]
async fn what_was_not_offered_is_put_to_nobody() {
    let host = EchoHost::offering(json!({"roots": {}}));
    for host in [None, Some(host)] {
        let (mut server, client) = Played::modern(host.clone()).await;
        let output = call(&client, ToolCtx::default(), None);
        server.answer("tools/call", question()).await;
        let outcome = output.await.unwrap();
        assert_eq!(outcome.as_ref().unwrap_err().code(), Some(-32021));
        fails(outcome, Rejected, "it needs elicitation, which this client does not offer");
        assert!(host.is_none_or(|host| host.heard() == json!([])));
    }
}

#[tokio::test(start_paused = true)]
async fn a_round_that_cannot_be_answered_ends_the_call() {
    let roots = json!({"method": "roots/list"});
    let many = (0..65).map(|n| (n.to_string(), roots.clone())).collect();
    let (mut server, client) = Played::modern(Some(host())).await;
    for (result, kind, words) in [
        (asking(json!({"r": roots})), Rejected, "refused its request for 'roots/list'"),
        (asking(json!({"r": {"method": "tools/call"}})), Malformed, "an unknown method"),
        (asking(json!({})), Malformed, "neither"),
        (asking(json!([])), Malformed, "no object"),
        (json!({"resultType": "input_required", "requestState": 1}), Malformed, "not a string"),
        (asking(Value::Object(many)), Limit, "64 inputs"),
    ] {
        let output = call(&client, ToolCtx::default(), None);
        server.answer("tools/call", result).await;
        fails(output.await.unwrap(), kind, words);
        server.expect_nothing().await;
    }
}

#[tokio::test(start_paused = true)]
async fn rounds_are_bounded() {
    let (mut server, client) = Played::modern(Some(host())).await;
    let output = call(&client, ToolCtx::default(), None);
    for _ in 0..32 {
        server.answer("tools/call", question()).await;
    }
    fails(output.await.unwrap(), Limit, "32 rounds");
}

#[tokio::test(start_paused = true)]
async fn the_wait_for_the_host_ends_at_the_ceiling_or_with_the_server() {
    let (mut server, client) = Played::modern(Some(host())).await;
    let output = call(&client, ToolCtx { timeout: Some(SECOND / 2), ..Default::default() }, None);
    server.answer("tools/call", question()).await;
    fails(output.await.unwrap(), Timeout, "5s of waiting");

    let (began, output) = (Instant::now(), call(&client, ToolCtx::default(), None));
    server.answer("tools/call", question()).await;
    drop(server);
    fails(output.await.unwrap(), Closed, "");
    assert!(began.elapsed() < 5 * SECOND);
}

#[tokio::test(start_paused = true)]
async fn no_round_follows_a_change_of_tools_and_the_call_does_not_pass_for_unsent() {
    let (mut server, client) = Played::modern(Some(host())).await;
    let control = call(&client, ToolCtx::default(), Some(client.epoch()));
    server.answer("tools/call", question()).await;
    server.answer("tools/call", done()).await;
    control.await.unwrap().unwrap();

    let output = call(&client, ToolCtx::default(), Some(client.epoch()));
    server.answer("tools/call", question()).await;
    server.send(json!({"method": "notifications/tools/list_changed"})).await;
    fails(output.await.unwrap(), Other, "its tools changed while it waited for input");
    server.expect_nothing().await;
}

#[tokio::test(start_paused = true)]
async fn a_relay_gets_the_question_and_brings_the_answer() {
    let host = host();
    let (mut server, client) = Played::modern(Some(host.clone())).await;
    let ctx = ToolCtx { relays_input: true, ..Default::default() };
    let output = call(&client, ctx.clone(), None);
    server.answer("tools/call", question()).await;
    let output = output.await.unwrap().unwrap();
    assert!(output.is_input_required());
    assert_eq!(output.raw().get(), question().to_string());

    let params = object(json!({"inputResponses": {"q": {}}, "requestState": "s"}));
    let output = call(&client, ToolCtx { params: Some(Arc::new(params)), ..ctx }, None);
    let sent = &server.answer("tools/call", done()).await["params"];
    assert_eq!((&sent["inputResponses"], &sent["requestState"]), (&json!({"q": {}}), &json!("s")));
    assert!(!output.await.unwrap().unwrap().is_input_required());
    assert_eq!(host.heard(), json!([]));
}

#[tokio::test(start_paused = true)]
async fn an_older_server_cannot_ask_in_a_result() {
    let (mut server, client) = Played::legacy().await;
    let output = call(&client, ToolCtx { relays_input: true, ..Default::default() }, None);
    server.answer("tools/call", question()).await;
    assert!(!output.await.unwrap().unwrap().is_input_required());
}
