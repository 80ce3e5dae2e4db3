//! Streamable HTTP in 2026-07-28.

use mecha_mcp::McpErrorKind::{Rejected, Unreachable};
use serde_json::json;

use crate::mock::{Mock, Reply, Seen, event, soon};
use crate::play::*;

async fn stateless(mut on_call: impl FnMut(&Seen) -> Reply + Send + 'static) -> Mock {
    let marked = |kind, name| json!({"type": kind, "x-mcp-header": name});
    let properties = json!({
        "region": marked("string", "Region"),
        "dry": marked("boolean", "Dry"),
        "page": {"properties": {"size": marked("integer", "Size")}},
        "query": {"type": "string"},
    });
    let tools = json!([
        {"name": "größe", "inputSchema": {"properties": properties}},
        {"name": "bad", "inputSchema": {"properties": {"a": marked("string", "A B")}}},
    ]);
    let about = json!({"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}});
    Mock::start(move |seen| match seen.what() {
        "server/discover" => {
            Reply::json(200, seen.result(about.clone())).with("mcp-session-id", "x")
        }
        "tools/list" => Reply::events(&event(&seen.result(json!({"tools": tools})))),
        _ => on_call(seen),
    })
    .await
}

#[tokio::test]
async fn a_request_is_mirrored_into_its_headers_and_has_no_session() {
    let mock = stateless(usual).await;
    let client = connect(&mock).await;
    let names: Vec<_> = client.definitions().await.unwrap().into_iter().map(|t| t.name).collect();
    assert_eq!(names, ["größe"]);
    let arguments = json!({"region": "a\r\nb", "dry": null, "page": {"size": 7}, "query": "q"});
    call_with(&client, "größe", arguments, None).await.unwrap();
    client.close().await;

    assert_eq!(mock.story(), ["server/discover", "tools/list", "tools/call"]);
    let mut headers = mock.all("tools/call").remove(0).headers;
    headers.retain(|(name, _)| name.starts_with("mcp-"));
    headers.sort();
    let wanted = [
        ("mcp-method", "tools/call"),
        ("mcp-name", "=?base64?Z3LDtsOfZQ==?="),
        ("mcp-param-region", "=?base64?YQ0KYg==?="),
        ("mcp-param-size", "7"),
        ("mcp-protocol-version", "2026-07-28"),
    ];
    assert_eq!(headers, wanted.map(|(name, value)| (name.to_owned(), value.to_owned())));
}

#[tokio::test]
async fn closing_the_stream_is_the_cancellation() {
    let mock = stateless(|_| Reply::held("")).await;
    let client = connect(&mock).await;
    tokio::select! {
        _ = call(&client) => panic!("the call ended"),
        _ = mock.until(|seen| seen.what() == "tools/call") => {}
    }
    mock.until(|seen| seen.what() == "tools/call" && seen.hung_up).await;
    client.close().await;
    assert_eq!(mock.story(), ["server/discover", "tools/call"]);
}

#[tokio::test]
async fn a_stream_is_never_resumed() {
    let mock = stateless(|_| Reply::events("id: a\nretry: 1\ndata:\n\n")).await;
    failed(call(&connect(&mock).await).await, Unreachable, "before the reply");
    assert_eq!(mock.story(), ["server/discover", "tools/call"]);
}

#[tokio::test]
async fn a_header_mismatch_has_the_tools_listed_again() {
    let mock = stateless(|_| Reply::error(400, -32020, "Mcp-Param-New is missing")).await;
    let client = connect(&mock).await;
    let before = client.epoch();
    assert_eq!(failed(call(&client).await, Rejected, "Mcp-Param-New").code(), Some(-32020));
    assert_ne!(client.epoch(), before);
}

#[tokio::test]
async fn a_subscription_stays_open_beside_other_requests() {
    let (stream, feed) = Reply::open(200, "text/event-stream");
    let (mut stream, own) = (Some(stream), feed.clone());
    let mock = Mock::start(move |seen| match seen.what() {
        "server/discover" => {
            let capabilities = json!({"tools": {"listChanged": true}});
            let about = json!({"supportedVersions": ["2026-07-28"], "capabilities": capabilities});
            Reply::json(200, seen.result(about))
        }
        "subscriptions/listen" => {
            let params = json!({
                "_meta": {"io.modelcontextprotocol/subscriptionId": seen.body["id"]},
                "notifications": {"toolsListChanged": true},
            });
            let method = "notifications/subscriptions/acknowledged";
            own.send(event(&json!({"jsonrpc": "2.0", "method": method, "params": params})).into())
                .unwrap();
            stream.take().unwrap()
        }
        _ => usual(seen),
    })
    .await;
    let client = connect(&mock).await;
    call(&client).await.unwrap();
    let mut changes = client.tool_changes();
    feed.send(CHANGED.into()).unwrap();
    assert!(soon(changes.changed()).await);
    client.close().await;
    mock.until(|seen| seen.what() == "subscriptions/listen" && seen.hung_up).await;
}
