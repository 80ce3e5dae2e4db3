//! A server that is busy.

use std::time::Duration;

use mecha_mcp::McpErrorKind::Unreachable;

use crate::mock::{Mock, Reply, soon};
use crate::play::*;

/// The usual server, which is busy the first time that it gets `what`.
async fn busy_once(what: &'static str, status: u16, wait: &str) -> Mock {
    let mut busy = Some(Reply::status(status).with("retry-after", wait));
    usual_but(what, move |seen| busy.take().unwrap_or_else(|| usual(seen))).await
}

#[tokio::test]
async fn a_request_is_sent_again_after_the_wait() {
    let check = async |what, status| {
        let mock = busy_once(what, status, "1").await;
        assert_eq!(call(&connect(&mock).await).await.unwrap(), "done");
        let tries = mock.all(what);
        assert!(tries.len() == 2 && tries[1].at >= tries[0].at + Duration::from_secs(1), "{what}");
    };
    tokio::join!(check("server/discover", 429), check("initialize", 503), check("tools/call", 429));
}

#[tokio::test]
async fn a_call_is_not_sent_again_after_a_503_or_a_wait_that_is_too_long() {
    for (status, wait) in [(503, "0"), (429, "120")] {
        let mock = busy_once("tools/call", status, wait).await;
        let client = connect(&mock).await;
        failed(call(&client).await, Unreachable, &format!("it asks to wait {wait} s"));
        assert_eq!(mock.all("tools/call").len(), 1);
        call(&client).await.expect("the connection lives");
    }
}

#[tokio::test]
async fn a_429_is_temporary_whatever_its_body() {
    let replies: [(fn() -> Reply, usize); 3] = [
        (|| Reply::status(429), 1),
        (|| Reply::error(429, -32000, "slow down"), 1),
        (|| Reply::status(429).with("retry-after", "0"), 4),
    ];
    for (reply, tries) in replies {
        for what in ["server/discover", "initialize", "tools/call"] {
            let mock = usual_but(what, move |_| reply()).await;
            let outcome = async { call(&reach(&at(&mock.url())).await?).await }.await;
            assert_eq!(failed(outcome, Unreachable, "HTTP 429").http_status(), Some(429));
            assert_eq!(mock.all(what).len(), tries);
        }
    }
}

#[tokio::test]
async fn the_standalone_stream_waits_longer_than_a_request_would() {
    let mut replies = vec![Reply::held(CHANGED), Reply::status(429).with("retry-after", "1")];
    let mock = usual_but("GET", move |_| replies.pop().unwrap()).await;
    let mut server = at(&mock.url());
    server.call_timeout = Duration::from_secs(1);
    assert!(soon(reach(&server).await.unwrap().tool_changes().changed()).await);
    let tries = mock.all("GET");
    assert!(tries[1].at >= tries[0].at + Duration::from_secs(1));
}
