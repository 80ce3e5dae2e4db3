//! Cookies go back to where they came from, and nowhere else.

use mecha_mcp::McpErrorKind::Unreachable;

use crate::mock::{Mock, Reply};
use crate::play::*;

/// A balancer that finds the session only by its cookie.
async fn balancer(mut on_call: impl FnMut() -> Reply + Send + 'static) -> Mock {
    Mock::start(move |seen| match (seen.what(), seen.header("cookie").unwrap_or_default()) {
        ("initialize", _) => {
            usual(seen).with("set-cookie", "node=n0de-one; Path=/").with("set-cookie", "own=its")
        }
        (_, cookies) if !cookies.contains("node=n0de-one") => Reply::status(404),
        ("tools/call", _) => on_call(),
        _ => usual(seen),
    })
    .await
}

#[tokio::test]
async fn cookies_go_with_every_later_request_of_their_own_connection() {
    let mock = balancer(|| Reply::status(500)).await;
    let mut server = at(&mock.url());
    remote(&mut server).headers.insert("Cookie".into(), "own=ours".into());
    let client = reach(&server).await.unwrap();
    client.list_tools().await.unwrap();
    client.close().await;
    for what in ["notifications/initialized", "GET", "tools/list", "DELETE"] {
        assert_eq!(mock.all(what)[0].header("cookie"), Some("own=ours; node=n0de-one"), "{what}");
    }
    connect(&mock).await;
    assert_eq!(mock.all("initialize")[1].header("cookie"), None);
}

#[tokio::test]
async fn a_cookie_does_not_follow_a_redirect_to_another_port() {
    let other = Mock::start(usual).await;
    let there = other.url();
    let mock = balancer(move || Reply::status(307).with("location", &there)).await;
    failed(call(&connect(&mock).await).await, Unreachable, "another origin");
    assert!(other.seen().is_empty());
}

#[tokio::test]
async fn cookies_are_redacted_and_those_that_rotate_push_no_secret_out() {
    let mut serial = 0;
    let mock = balancer(move || {
        serial += 1;
        let words = format!("n0de-one r0tating-{serial:03} {SESSION} own=its its");
        Reply::whole(500, "text/plain", &words)
            .with("set-cookie", &format!("r=r0tating-{serial:03}"))
    })
    .await;
    let client = connect(&mock).await;
    for _ in 0..70 {
        failed(call(&client).await, Unreachable, &format!(": {}its", "[REDACTED] ".repeat(4)));
    }
}
