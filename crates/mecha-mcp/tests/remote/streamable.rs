//! Streamable HTTP with a session.

use std::time::Duration;

use mecha_mcp::McpErrorKind::Limit;
use serde_json::json;

use crate::mock::{Mock, Reply, event, soon};
use crate::play::*;

#[tokio::test]
async fn a_session_is_named_in_every_request_and_deleted_at_the_close() {
    let mock = Mock::start(usual).await;
    let client = connect(&mock).await;
    let tools = client.list_tools().await.unwrap();
    let reach = tools[0].capabilities;
    assert!(reach.untrusted_input && reach.external_send && !reach.private_data);
    assert_eq!(call(&client).await.unwrap(), "done");
    client.close().await;

    let story: Vec<_> = mock.story().into_iter().filter(|what| what != "GET").collect();
    let opening = ["server/discover", "initialize", "notifications/initialized"];
    assert_eq!(story, [opening, ["tools/list", "tools/call", "DELETE"]].concat());
    let seen = mock.seen();
    assert_eq!(seen[1].header("accept"), Some("application/json, text/event-stream"));
    assert_eq!([seen[1].header("mcp-session-id"), seen[1].header("mcp-method")], [None, None]);
    for seen in &seen[2..] {
        assert_eq!(seen.header("mcp-session-id"), Some(SESSION));
        assert_eq!(seen.header("mcp-protocol-version"), Some("2025-06-18"));
    }
}

#[tokio::test]
async fn no_request_overtakes_initialized() {
    let slow = Duration::from_millis(300);
    let mock =
        usual_but("notifications/initialized", move |_| Reply::status(202).after(slow)).await;
    call(&connect(&mock).await).await.unwrap();
    assert!(mock.all("tools/call")[0].at >= mock.all("notifications/initialized")[0].at + slow);
}

#[tokio::test]
async fn requests_run_side_by_side() {
    let mut open = Vec::new();
    let mock = usual_but("tools/call", move |seen| {
        let (reply, feed) = Reply::open(200, "text/event-stream");
        open.push((feed, seen.text(&seen.body["params"]["arguments"]["n"].to_string())));
        if open.len() == 3 {
            open.drain(..).rev().for_each(|(feed, reply)| feed.send(event(&reply).into()).unwrap());
        }
        reply
    })
    .await;
    let client = connect(&mock).await;
    let one = |n| call_with(&client, "echo", json!({"n": n}), None);
    let replies = soon(async { tokio::try_join!(one(1), one(2), one(3)) }).await.unwrap();
    assert_eq!(replies, ("1".into(), "2".into(), "3".into()));
}

#[tokio::test]
async fn a_request_of_the_server_is_answered_and_a_stream_that_stays_open_is_closed() {
    let mock = usual_but("tools/call", |seen| {
        let ping = event(&json!({"jsonrpc": "2.0", "id": 0, "method": "ping"}));
        Reply::held(&format!(": hello\n\nid: 1\ndata:\n\n{ping}{}", event(&reply_to(seen))))
    })
    .await;
    let client = connect(&mock).await;
    assert_eq!(call(&client).await.unwrap(), "done");
    let answer = mock.until(|seen| seen.body["id"] == 0).await;
    assert_eq!(answer.header("mcp-session-id"), Some(SESSION));
    assert_eq!(answer.body["result"], json!({}));
    mock.until(|seen| seen.what() == "tools/call" && seen.hung_up).await;
}

#[tokio::test]
async fn a_reply_may_come_in_a_batch() {
    let mock = usual_but("tools/call", |seen| {
        let changed = json!({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"});
        Reply::json(200, json!([changed, reply_to(seen)]))
    })
    .await;
    let client = connect(&mock).await;
    let before = client.epoch();
    assert_eq!(call(&client).await.unwrap(), "done");
    assert_ne!(client.epoch(), before);
}

#[tokio::test]
async fn a_dropped_call_is_cancelled_in_words_before_the_session_ends() {
    let mock = usual_but("tools/call", |_| Reply::held("")).await;
    let client = connect(&mock).await;
    let sent = tokio::select! {
        _ = call(&client) => panic!("the call ended"),
        sent = mock.until(|seen| seen.what() == "tools/call") => sent,
    };
    client.close().await;
    assert_eq!(mock.all("notifications/cancelled")[0].body["params"]["requestId"], sent.body["id"]);
    assert_eq!(mock.story().last().unwrap(), "DELETE");
}

#[tokio::test]
async fn a_reply_over_the_limit_fails_its_own_call_only() {
    for (kind, start) in [("application/json", ""), ("text/event-stream", "data: ")] {
        let mock = usual_but("tools/call", move |seen| {
            if seen.body["params"]["name"] == "echo" {
                return Reply::json(200, seen.text(&"x".repeat(9_000)));
            }
            let (reply, feed) = Reply::open(200, kind);
            feed.send(format!("{start}{}", "x".repeat(20_000)).into()).unwrap();
            tokio::spawn(async move { feed.closed().await });
            reply
        })
        .await;
        let mut server = at(&mock.url());
        server.limits.message_bytes = 10_000;
        let client = reach(&server).await.unwrap();
        let (endless, fitting) =
            tokio::join!(call_with(&client, "endless", json!({}), None), call(&client));
        failed(endless, Limit, "message_bytes");
        assert_eq!(fitting.unwrap().len(), 9_000);
        mock.until(|seen| seen.body["params"]["name"] == "endless" && seen.hung_up).await;
    }
}
