//! Event streams that end early.

use std::time::Duration;

use mecha_mcp::McpErrorKind::Unreachable;
use serde_json::Value;

use crate::mock::{Mock, Reply, Seen, event, soon};
use crate::play::*;

/// A server whose calls end after `first`, and whose resumed streams are up to `script`.
async fn breaking(
    first: &'static str,
    mut script: impl FnMut(&str, &Value) -> Reply + Send + 'static,
) -> Mock {
    let mut reply = Value::Null;
    Mock::start(move |seen| match seen.header("last-event-id") {
        Some(id) => script(id, &reply),
        None if seen.what() == "tools/call" => {
            reply = reply_to(seen);
            Reply::events(first)
        }
        None => usual(seen),
    })
    .await
}

fn resumed(mock: &Mock) -> Vec<Seen> {
    mock.seen().into_iter().filter(|seen| seen.header("last-event-id").is_some()).collect()
}

#[tokio::test]
async fn a_reply_is_fetched_after_the_last_whole_event_and_the_wait_that_was_asked() {
    let mut failures = 0..1;
    let mock =
        breaking("id: a\nretry: 400\ndata:\n\nid: cut\ndata: {", move |id, reply| match id {
            "a" => Reply::events("id: b\nretry: 30\ndata:\n\n"),
            _ if failures.next().is_some() => Reply::status(503),
            _ => Reply::events(&event(reply)),
        })
        .await;
    assert_eq!(call(&connect(&mock).await).await.unwrap(), "done");
    let (calls, resumed) = (mock.all("tools/call"), resumed(&mock));
    let ids: Vec<_> = resumed.iter().map(|seen| seen.header("last-event-id").unwrap()).collect();
    assert_eq!((calls.len(), ids), (1, vec!["a", "b", "b"]));
    assert!(resumed[0].at >= calls[0].at + Duration::from_millis(400));
    assert_eq!((&*resumed[0].verb, resumed[0].header("mcp-session-id")), ("GET", Some(SESSION)));
}

#[tokio::test]
async fn a_call_whose_reply_is_lost_is_never_sent_again() {
    for (first, words) in [("", "before the reply"), ("id: a\ndata:\n\n", "could not be resumed")] {
        let mock = breaking(first, |_, _| Reply::status(404)).await;
        let client = connect(&mock).await;
        failed(call(&client).await, Unreachable, words);
        client.list_tools().await.unwrap();
        assert_eq!(mock.all("tools/call").len(), 1);
    }
    let mock = usual_but("tools/call", |_| Reply::nothing()).await;
    failed(call(&connect(&mock).await).await, Unreachable, "broke");
    assert_eq!(mock.all("tools/call").len(), 1);
}

#[tokio::test]
async fn the_standalone_stream_is_heard_and_taken_up_where_it_ended() {
    let mock = usual_but("GET", |seen| match seen.header("last-event-id") {
        None => Reply::events("id: a\nretry: 30\ndata:\n\n"),
        Some(_) => Reply::held(CHANGED),
    })
    .await;
    let client = connect(&mock).await;
    assert!(soon(client.tool_changes().changed()).await);
    assert_eq!(resumed(&mock)[0].header("last-event-id"), Some("a"));
}

#[tokio::test]
async fn after_a_gap_that_cannot_be_replayed_the_tools_count_as_changed() {
    let mut replies = vec![Reply::held(""), Reply::status(503), Reply::events("")];
    let mock = usual_but("GET", move |_| replies.pop().unwrap()).await;
    let client = connect(&mock).await;
    assert!(soon(client.tool_changes().changed()).await);
    let tries = mock.all("GET");
    assert_eq!(tries.len(), 3);
    assert!(tries[2].at >= tries[1].at + Duration::from_secs(1), "the waits grow");
}

#[tokio::test]
async fn the_tools_count_as_changed_when_the_standalone_stream_is_lost_for_good() {
    let (first, feed) = Reply::open(200, "text/event-stream");
    let mut replies = vec![Reply::status(401), first];
    let mock = usual_but("GET", move |_| replies.pop().unwrap()).await;
    let client = connect(&mock).await;
    let mut changes = client.tool_changes();
    drop(feed);
    assert!(soon(changes.changed()).await);
}
