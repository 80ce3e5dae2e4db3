//! Calls: their results, progress, timeouts and cancellation.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use mecha::mcp::McpErrorKind::{Arguments, Timeout};
use mecha::tool::{ContentBlock, ToolCtx};
use serde_json::json;
use serde_json::value::RawValue;
use tokio::task::JoinSet;

use crate::scripted::{Scripted, call, fails, until};

fn within(milliseconds: u64) -> ToolCtx {
    ToolCtx { timeout: Some(Duration::from_millis(milliseconds)), ..Default::default() }
}

#[tokio::test]
async fn concurrent_calls_each_get_their_own_reply() {
    let server = Scripted::new(
        r#"
        def on_call(request, arguments):
            for each in reversed([request] + [read() for _ in range(49)]):
                reply(each, **text(str(each["params"]["arguments"]["n"])))
        "#,
    );
    let (tool, _) = server.start().await;
    let calls = (0..50).map(|n| {
        let tool = tool.clone();
        async move { (n, call(&tool, json!({"n": n})).await.unwrap().content) }
    });
    for (n, content) in calls.collect::<JoinSet<_>>().join_all().await {
        assert_eq!(content, n.to_string());
    }
}

#[tokio::test]
async fn every_content_type_is_delivered_and_marked_external() {
    let server = Scripted::new(
        r#"
        on_call = lambda request, arguments: reply(request, isError=True, content=[
            {"type": "text", "text": "words"},
            {"type": "image", "data": "aQ==", "mimeType": "image/png"},
            {"type": "audio", "data": "YQ==", "mimeType": "audio/wav"},
            {"type": "resource_link", "uri": "file:///l", "name": "l"},
            {"type": "resource", "resource": {"uri": "file:///t", "text": "t"}},
            {"type": "resource", "resource": {"uri": "file:///b", "blob": "Yg=="}},
            {"type": "hologram"},
        ])
        "#,
    );
    let output = call(&server.start().await.0, json!({})).await.unwrap();
    assert_eq!((&*output.content, output.is_error, output.external), ("words", true, true));
    let describe = |block| match block {
        ContentBlock::Text { text, .. } => text,
        ContentBlock::Image { data, mime_type, .. } => format!("image {mime_type} {data}"),
        ContentBlock::Audio { data, mime_type, .. } => format!("audio {mime_type} {data}"),
        ContentBlock::ResourceLink { uri, name, .. } => format!("link {uri} {name:?}"),
        ContentBlock::Resource { uri, text, blob, .. } => format!("{uri} {text:?} {blob:?}"),
        ContentBlock::Other(raw) => raw.to_string(),
        block => panic!("{block:?}"),
    };
    let expected = [
        "words",
        "image image/png aQ==",
        "audio audio/wav YQ==",
        r#"link file:///l Some("l")"#,
        r#"file:///t Some("t") None"#,
        r#"file:///b None Some("Yg==")"#,
        r#"{"type": "hologram"}"#,
    ];
    assert_eq!(output.blocks().into_iter().map(describe).collect::<Vec<_>>(), expected);
}

#[tokio::test]
async fn big_numbers_and_unknown_fields_survive_both_ways() {
    let result = r#"{"z": 1e999, "structuredContent": {"n": 123456789012345678901234567890.10}}"#;
    let server = Scripted::new(&format!("on_call = lambda r, arguments: reply_raw(r, '{result}')"));
    let (tool, _) = server.start().await;
    let arguments = RawValue::from_string("{\r\n\"n\": 98765432109876543210987}".into()).unwrap();
    let output = tool.call_raw(&arguments, &ToolCtx::default()).await.unwrap();
    assert!(server.note("received").unwrap().contains("98765432109876543210987}"));
    assert_eq!(output.raw().get(), result);
    assert_eq!(output.content, r#"{"n": 123456789012345678901234567890.10}"#);
    assert_eq!(output.structured().unwrap().get(), output.content);
    assert!(!output.is_error);
}

#[tokio::test]
async fn arguments_that_are_not_an_object_are_not_sent() {
    let server = Scripted::plain();
    let (tool, _) = server.start().await;
    fails(call(&tool, json!([1])).await, Arguments, "JSON object");
    call(&tool, json!(null)).await.unwrap();
    let [only] = &server.received_of("tools/call")[..] else { panic!() };
    assert_eq!(only["params"]["arguments"], json!({}));
}

#[tokio::test]
async fn progress_reaches_the_caller_in_order_before_the_result() {
    let server = Scripted::new(
        r#"
        def on_call(request, arguments):
            token = request["params"]["_meta"]["progressToken"]
            for token, step in [(token, 1), ("another", 2), (token, 2.5)]:
                params = {"progressToken": token, "progress": step, "total": 3, "message": "on"}
                send(method="notifications/progress", params=params)
            reply(request)
        "#,
    );
    let heard = Arc::new(Mutex::new(Vec::new()));
    let ear = heard.clone();
    let progress = Arc::new(move |report| ear.lock().unwrap().push(report));
    let ctx = ToolCtx { progress: Some(progress), ..Default::default() };
    server.start().await.0.call(json!({}), &ctx).await.unwrap();
    let heard = heard.lock().unwrap();
    let heard: Vec<_> = heard.iter().map(|p| (p.progress, p.total, p.message.as_deref())).collect();
    assert_eq!(heard, [(1.0, Some(3.0), Some("on")), (2.5, Some(3.0), Some("on"))]);
}

#[tokio::test]
async fn progress_keeps_a_call_alive_until_the_ceiling() {
    let mut server = Scripted::new(
        r#"
        def on_call(request, arguments):
            for step in range(6000):
                params = {"progressToken": request["id"], "progress": step}
                send(method="notifications/progress", params=params)
                time.sleep(0.02)
        "#,
    );
    server.config.call_timeout = Duration::from_secs(2);
    server.config.call_ceiling = Some(Duration::from_secs(3));
    fails(call(&server.start().await.0, json!({})).await, Timeout, "ceiling of 3s");
}

#[tokio::test]
async fn a_timeout_cancels_the_call_and_the_connection_lives() {
    let server = Scripted::new("on_call = lambda request, arguments: None");
    let (tool, client) = server.start().await;
    fails(tool.call(json!({}), &within(500)).await, Timeout, "timed out after 500ms");
    client.ping().await.unwrap();
    let [.., call, cancellation, _ping] = &server.received()[..] else { panic!() };
    assert_eq!(cancellation["method"], "notifications/cancelled");
    assert_eq!(cancellation["params"]["requestId"], call["id"]);
}

#[tokio::test]
async fn dropping_a_call_cancels_it_even_just_before_a_close() {
    let server = Scripted::new("on_call = lambda request, arguments: None");
    let (tool, client) = server.start().await;
    tokio::select! {
        _ = call(&tool, json!({})) => panic!("the server does not answer"),
        () = until(|| !server.received_of("tools/call").is_empty()) => {}
    }
    client.close().await;
    let [.., call, cancellation] = &server.received()[..] else { panic!() };
    assert_eq!(cancellation["params"]["requestId"], call["id"]);
}

#[tokio::test]
async fn a_server_that_stops_reading_wedges_neither_timeouts_nor_the_close() {
    let server = Scripted::new("on_list = lambda request: (reply(request, tools=TOOLS), hang())");
    let (tool, client) = server.start().await;
    for _ in 0..2 {
        let overfills_the_pipe = json!({"data": "x".repeat(2 << 20)});
        fails(tool.call(overfills_the_pipe, &within(100)).await, Timeout, "timed out");
    }
    client.close().await;
    assert!(!server.is_running());
}
