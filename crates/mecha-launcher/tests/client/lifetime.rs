//! When a server ends, and what its callers hear of it.

use std::time::Duration;

use mecha::mcp::McpErrorKind::{Closed, Start};
use serde_json::json;

use crate::scripted::{Scripted, call, fails, until};

const STUBBORN: &str = r#"
    signal.signal(signal.SIGTERM, lambda *_: note("term", os.path.exists("eof")))
    on_eof = lambda: (note("eof"), hang(), note("outlived"))
"#;

#[tokio::test]
async fn a_death_fails_the_call_with_the_status_and_it_is_not_sent_again() {
    let server = Scripted::new("on_call = lambda request, arguments: os._exit(7)");
    let (tool, _) = server.start().await;
    for _ in 0..2 {
        fails(call(&tool, json!({})).await, Closed, "exit status 7");
    }
    assert_eq!(server.received_of("tools/call").len(), 1);
}

#[tokio::test]
async fn a_death_fails_waiting_calls_too() {
    let mut server = Scripted::new("on_call = lambda r, arguments: os.kill(os.getpid(), 9)");
    server.config.limits.in_flight = 1;
    let (tool, _) = server.start().await;
    let (sent, waiting) = tokio::join!(call(&tool, json!({})), call(&tool, json!({})));
    assert_eq!(sent.unwrap_err().exit().unwrap().signal, Some(9));
    fails(waiting, Closed, "signal 9");
}

#[tokio::test]
async fn a_death_is_seen_although_a_grandchild_keeps_the_streams_open() {
    let in_a_call = Scripted::new("on_call = lambda *_: (leave_a_grandchild(), os._exit(7))");
    fails(call(&in_a_call.start().await.0, json!({})).await, Closed, "exit status 7");
    let at_the_start = Scripted::new("leave_a_grandchild(); sys.exit('last words')");
    fails(at_the_start.connect().await, Start, "last words");
}

#[tokio::test]
async fn a_reply_just_before_the_end_is_delivered_even_without_its_newline() {
    let server = Scripted::new(
        r#"
        def on_call(request, arguments):
            write(line(id=request["id"], result=text("x" * 200_000))[:-1])
            os._exit(0)
        "#,
    );
    assert_eq!(call(&server.start().await.0, json!({})).await.unwrap().content.len(), 200_000);
}

#[tokio::test]
async fn a_server_that_closes_its_output_fails_the_call_and_is_ended() {
    let server = Scripted::new("on_call = lambda *_: (os.close(1), hang())");
    let (tool, _) = server.start().await;
    fails(call(&tool, json!({})).await, Closed, "closed its standard output");
    until(|| !server.is_running()).await;
}

#[tokio::test]
async fn a_server_that_closes_its_input_fails_the_next_call() {
    let server = Scripted::new("on_list = lambda r: (os.close(0), reply(r, tools=TOOLS), hang())");
    fails(call(&server.start().await.0, json!({})).await, Closed, "closed its standard input");
}

#[tokio::test]
async fn close_lets_a_server_finish_and_fails_its_calls() {
    let server = Scripted::new(
        r#"
        on_call = lambda request, arguments: None
        on_eof = lambda: (write(b"x" * 200_000), log("x" * 200_000), note("finished"))
        "#,
    );
    let (tool, client) = server.start().await;
    let close = async {
        until(|| !server.received_of("tools/call").is_empty()).await;
        client.close().await;
    };
    let (under_way, ()) = tokio::join!(call(&tool, json!({})), close);
    assert!(server.note("finished").is_some() && !server.is_running());
    fails(under_way, Closed, "was closed");
    fails(call(&tool, json!({})).await, Closed, "was closed");
    client.close().await;
}

#[tokio::test]
async fn a_server_that_ignores_eof_and_sigterm_is_killed_after_both() {
    let server = Scripted::new(STUBBORN);
    server.connect().await.unwrap().close().await;
    assert_eq!(server.note("term").as_deref(), Some("True"), "EOF comes before SIGTERM");
    assert!(!server.is_running() && server.note("outlived").is_none());
}

#[tokio::test]
async fn a_cancelled_close_goes_on_and_can_be_repeated() {
    let server = Scripted::new(STUBBORN);
    let client = server.connect().await.unwrap();
    tokio::time::timeout(Duration::ZERO, client.close()).await.unwrap_err();
    until(|| server.note("eof").is_some()).await;
    client.close().await;
    assert!(!server.is_running());
}

#[tokio::test]
async fn a_tool_keeps_its_server_alive_and_the_last_drop_ends_it_gracefully() {
    let server = Scripted::plain();
    let (tool, client) = server.start().await;
    drop(client);
    call(&tool, json!({})).await.unwrap();
    assert!(server.is_running() && server.note("eof").is_none());
    drop(tool);
    until(|| !server.is_running()).await;
    assert!(server.note("eof").is_some());
}

#[tokio::test]
async fn a_cancelled_connect_leaves_no_process_and_no_task() {
    let server = Scripted::new("hang()");
    tokio::select! {
        _ = server.connect() => panic!("the server does not answer"),
        () = until(|| server.note("pid").is_some()) => {}
    }
    let runtime = tokio::runtime::Handle::current();
    until(|| !server.is_running() && runtime.metrics().num_alive_tasks() == 0).await;
}
