//! Sessions that the server forgets.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use mecha_mcp::McpErrorKind::{Rejected, Stale, Unreachable};
use serde_json::json;

use crate::mock::{Mock, Reply, Seen, soon};
use crate::play::*;

/// Once the flag is set, the server refuses the first session like this, and opens a second.
async fn forgetful(refusal: fn() -> Reply) -> (Mock, Arc<AtomicBool>) {
    let forgot = Arc::new(AtomicBool::new(false));
    let flag = forgot.clone();
    let mock = Mock::start(move |seen| match seen.header("mcp-session-id") {
        _ if !forgot.load(SeqCst) => usual(seen),
        Some(SESSION) => refusal(),
        Some(_) => usual(seen),
        None => Reply::json(200, reply_to(seen)).with("mcp-session-id", "session-two"),
    });
    (mock.await, flag)
}

fn in_second_session(mock: &Mock) -> Vec<String> {
    let is_in = |seen: &Seen| seen.header("mcp-session-id") == Some("session-two");
    let posts = mock.seen().into_iter().filter(|seen| is_in(seen) && seen.verb == "POST");
    posts.map(|seen| seen.what().to_owned()).collect()
}

#[tokio::test]
async fn plain_callers_do_not_notice_and_share_one_new_session() {
    let (mock, forgot) = forgetful(|| Reply::error(404, -32001, "Session not found")).await;
    let client = connect(&mock).await;
    call(&client).await.unwrap();
    forgot.store(true, SeqCst);
    tokio::try_join!(call(&client), call(&client)).unwrap();
    assert_eq!(in_second_session(&mock), ["notifications/initialized", "tools/call", "tools/call"]);
    let [first, second] = mock.all("initialize").try_into().unwrap();
    assert_eq!(first.body["params"], second.body["params"]);
    assert_ne!(first.body["id"], second.body["id"]);
}

#[tokio::test]
async fn no_call_that_was_checked_in_the_old_session_enters_the_new() {
    let (mock, forgot) = forgetful(|| Reply::status(404)).await;
    let client = connect(&mock).await;
    let checked = |epoch| call_with(&client, "echo", json!({}), Some(epoch));
    let old = client.epoch();
    checked(old).await.unwrap();
    forgot.store(true, SeqCst);
    for _ in 0..2 {
        failed(checked(old).await, Stale, "");
    }
    let new = client.epoch();
    client.list_tools().await.unwrap();
    assert_eq!(in_second_session(&mock), ["notifications/initialized", "tools/list"]);
    assert_eq!(checked(new).await.unwrap(), "done");
}

#[tokio::test]
async fn a_400_about_the_session_opens_a_new_one_but_repeats_nothing() {
    let refusal = || Reply::error(400, -32000, "Bad Request: No valid session ID provided");
    let (mock, forgot) = forgetful(refusal).await;
    let client = connect(&mock).await;
    call(&client).await.unwrap();
    forgot.store(true, SeqCst);
    failed(call(&client).await, Rejected, "No valid session");
    call(&client).await.unwrap();
    assert_eq!(in_second_session(&mock), ["notifications/initialized", "tools/call"]);
}

#[tokio::test]
async fn a_404_that_names_its_request_is_not_repeated_even_if_it_speaks_of_a_session() {
    let mock = usual_but("tools/call", |seen| {
        let error = json!({"code": -32000, "message": "the session was removed"});
        Reply::json(404, json!({"jsonrpc": "2.0", "id": seen.body["id"], "error": error}))
    })
    .await;
    let client = connect(&mock).await;
    failed(call(&client).await, Rejected, "was removed");
    client.list_tools().await.unwrap();
    assert_eq!((mock.all("initialize").len(), mock.all("tools/call").len()), (2, 1));
}

#[tokio::test]
async fn a_404_from_a_handler_or_for_a_missing_route_is_no_expiry() {
    let mock = Mock::start(|seen| match seen.what() {
        "GET" => Reply::status(404),
        "tools/call" => {
            let error = json!({"code": -32602, "message": "no such row"});
            Reply::json(404, json!({"jsonrpc": "2.0", "id": seen.body["id"], "error": error}))
        }
        _ => usual(seen),
    })
    .await;
    let client = connect(&mock).await;
    failed(call(&client).await, Rejected, "no such row");
    client.list_tools().await.unwrap();
    assert_eq!((mock.all("initialize").len(), mock.all("tools/call").len()), (1, 1));
}

#[tokio::test]
async fn an_expiry_that_the_standalone_stream_finds_is_a_change_too() {
    let mut replies = vec![Reply::held(""), Reply::status(404), Reply::events("retry: 30\n\n")];
    let mock = usual_but("GET", move |_| replies.pop().unwrap()).await;
    let client = connect(&mock).await;
    assert!(soon(client.tool_changes().changed()).await);
    call(&client).await.unwrap();
    assert_eq!(mock.all("initialize").len(), 2);
}

#[tokio::test]
async fn a_server_that_forgets_every_session_is_given_up_on() {
    let mock = usual_but("tools/call", |_| Reply::status(404)).await;
    failed(soon(call(&connect(&mock).await)).await, Stale, "");
    assert_eq!(mock.all("tools/call").len(), 3);
}

#[tokio::test]
async fn the_connection_ends_when_no_new_session_opens() {
    let mut first = 0..1;
    let mock = Mock::start(move |seen| match seen.what() {
        "initialize" if first.next().is_none() => Reply::status(503),
        "tools/call" => Reply::status(404),
        _ => usual(seen),
    })
    .await;
    let client = connect(&mock).await;
    failed(call(&client).await, Unreachable, "no new one could be opened");
    assert_eq!(soon(client.ended()).await.http_status(), Some(503));
}
