//! What each request to a stateless server carries, and what stands in for the removed ones.

use std::sync::Arc;

use mecha_mcp::McpErrorKind::{Malformed, Rejected};
use mecha_mcp::meta::{CLIENT_CAPABILITIES, CLIENT_INFO, LOG_LEVEL, PROTOCOL_VERSION};
use mecha_mcp::tool::ToolCtx;
use serde_json::json;

use crate::played::{EchoHost, MODERN, Played, call, done, fails, object, raw, request};

/// A caller that sets every key of the envelope itself.
fn meddling() -> ToolCtx {
    let tags = json!({
        PROTOCOL_VERSION: "2099-01-01", CLIENT_CAPABILITIES: {"sampling": {}}, CLIENT_INFO: {},
        LOG_LEVEL: "debug", "traceparent": "00",
    });
    ToolCtx { params: Some(Arc::new(object(json!({"_meta": tags})))), ..Default::default() }
}

#[tokio::test(start_paused = true)]
async fn a_caller_adds_to_the_envelope_and_cannot_override_it() {
    let (mut server, client) = Played::modern(Some(EchoHost::offering(json!({"roots": {}})))).await;
    let output = call(&client, meddling(), None);
    let sent = server.answer("tools/call", done()).await;
    let expected = json!({
        PROTOCOL_VERSION: MODERN, CLIENT_CAPABILITIES: {"roots": {}},
        CLIENT_INFO: {"name": "mecha", "version": env!("CARGO_PKG_VERSION")},
        LOG_LEVEL: "debug", "traceparent": "00", "progressToken": sent["id"],
    });
    assert_eq!(sent["params"]["_meta"], expected);
    assert_eq!(output.await.unwrap().unwrap().content, "done");
}

#[tokio::test(start_paused = true)]
async fn an_older_server_gets_no_key_of_the_envelope() {
    let (mut server, client) = Played::legacy().await;
    call(&client, meddling(), None);
    let sent = server.expect("tools/call").await;
    assert_eq!(sent["params"]["_meta"], json!({"traceparent": "00", "progressToken": sent["id"]}));
    client.notify("x/told", Some(&raw(json!({"a": 1, "_meta": {PROTOCOL_VERSION: MODERN}}))));
    assert_eq!(server.expect("x/told").await["params"], json!({"a": 1}));
}

#[tokio::test(start_paused = true)]
async fn a_calls_own_host_sets_its_capabilities_but_never_offers_tasks() {
    let (mut server, client) = Played::modern(Some(EchoHost::offering(json!({"roots": {}})))).await;
    let extensions = json!({"io.modelcontextprotocol/tasks": {}, "x/y": {}});
    let host = EchoHost::offering(json!({"extensions": extensions}));
    call(&client, ToolCtx { host: Some(host), ..Default::default() }, None);
    let offer = &server.expect("tools/call").await["params"]["_meta"][CLIENT_CAPABILITIES];
    assert_eq!(offer, &json!({"extensions": {"x/y": {}}}));
}

#[tokio::test(start_paused = true)]
async fn a_ping_becomes_a_discovery() {
    let (mut server, client) = Played::modern(None).await;
    let (pinged, sent) = tokio::join!(client.ping(), server.discovered(json!({})));
    pinged.unwrap();
    assert_eq!(sent["params"]["_meta"][CLIENT_CAPABILITIES], json!({}));
    let pong = request(&client, "ping", json!({}));
    server.discovered(json!({})).await;
    assert_eq!(pong.await.unwrap().unwrap(), json!({}));
}

#[tokio::test(start_paused = true)]
async fn a_set_level_goes_with_each_later_request_that_has_none_of_its_own() {
    let (mut server, client) = Played::modern(None).await;
    let mut level_of = async |ctx| {
        call(&client, ctx, None);
        server.answer("tools/call", done()).await["params"]["_meta"][LOG_LEVEL].clone()
    };
    let set = |level| request(&client, "logging/setLevel", json!({"level": level}));
    fails(set("loud").await.unwrap(), Rejected, "log level");
    assert_eq!(level_of(ToolCtx::default()).await, json!(null));
    assert_eq!(set("error").await.unwrap().unwrap(), json!({}));
    assert_eq!(level_of(ToolCtx::default()).await, "error");
    assert_eq!(level_of(meddling()).await, "debug");
}

#[tokio::test(start_paused = true)]
async fn it_is_sent_no_removed_notification_and_no_response() {
    let host = EchoHost::offering(json!({"roots": {}}));
    let (mut server, client) = Played::modern(Some(host.clone())).await;
    server.send(json!({"id": 1, "method": "roots/list"})).await;
    server.send(json!({"id": 2, "method": "ping"})).await;
    server.send(json!({"method": "notifications/message", "params": {"data": 1}})).await;
    client.notify("notifications/roots/list_changed", None);
    client.notify("x/told", None);
    server.expect("x/told").await;
    assert_eq!(host.heard(), json!([["notifications/message", {"data": 1}]]));
}

#[tokio::test(start_paused = true)]
async fn a_result_of_no_type_is_complete_and_one_of_an_unknown_type_is_malformed() {
    let (mut server, client) = Played::modern(None).await;
    let mut outcome = async |result| {
        let output = call(&client, ToolCtx::default(), None);
        server.answer("tools/call", result).await;
        output.await.unwrap()
    };
    outcome(json!({"content": []})).await.unwrap();
    fails(outcome(json!({"resultType": "task"})).await, Malformed, "unknown 'resultType'");
    fails(outcome(json!({"resultType": 1})).await, Malformed, "unknown 'resultType'");
}

#[tokio::test(start_paused = true)]
async fn a_relay_can_have_the_result_without_its_text() {
    let (mut server, client) = Played::legacy().await;
    let output = call(&client, ToolCtx { skips_content: true, ..Default::default() }, None);
    server.answer("tools/call", done()).await;
    let output = output.await.unwrap().unwrap();
    assert_eq!(output.content, "");
    assert_eq!(output.into_raw().get(), done().to_string());
}
