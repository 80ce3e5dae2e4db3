//! HTTP+SSE, and falling back to it.

use mecha_config::Transport;
use mecha_mcp::McpErrorKind::{Closed, Malformed, Start, Unreachable};

use crate::mock::{Mock, Reply, event};
use crate::play::*;

/// A server that announces `endpoint`, and closes its stream at a call of `quit`.
async fn older(endpoint: String) -> Mock {
    let mut stream = None;
    Mock::start(move |seen| match (&*seen.verb, &*seen.path) {
        ("GET", _) => {
            let (reply, feed) = Reply::open(200, "text/event-stream");
            feed.send(format!("event: endpoint\ndata: {endpoint}\n\n").into()).unwrap();
            stream = Some(feed);
            reply
        }
        (_, "/mcp") => Reply::status(405),
        _ => {
            if seen.body["params"]["name"] == "quit" {
                stream = None;
            } else if let Some(feed) = stream.as_ref().filter(|_| !seen.body["id"].is_null()) {
                feed.send(event(&reply_to(seen)).into()).unwrap();
            }
            Reply::whole(202, "text/plain", "Accepted")
        }
    })
    .await
}

#[tokio::test]
async fn it_is_spoken_when_named_and_when_streamable_http_is_refused() {
    let talk = ["GET", "initialize", "notifications/initialized", "tools/call"];
    for (transport, tries) in
        [(Transport::Sse, &[][..]), (Transport::Auto, &["server/discover", "initialize"])]
    {
        let mock = older("messages?session=1".into()).await;
        let mut server = at(&mock.url());
        remote(&mut server).transport = transport;
        remote(&mut server).headers.insert("X-Key".into(), "k3y-value".into());
        let client = reach(&server).await.unwrap();
        assert_eq!(call(&client).await.unwrap(), "done");
        assert_eq!(mock.story(), [tries, &talk].concat());
        assert_eq!(mock.all("tools/call")[0].path, "/messages?session=1");
        for later in ["notifications/initialized", "tools/call"] {
            assert_eq!(mock.all(later)[0].header("mcp-protocol-version"), Some("2025-06-18"));
        }
        assert!(mock.seen().iter().all(|seen| seen.header("x-key") == Some("k3y-value")));
        client.close().await;
        mock.until(|seen| seen.verb == "GET" && seen.hung_up).await;
    }
}

#[tokio::test]
async fn it_is_not_tried_when_streamable_http_is_named() {
    let mock = older("/messages".into()).await;
    let mut server = at(&mock.url());
    remote(&mut server).transport = Transport::Http;
    assert_eq!(failed(reach(&server).await, Start, "405").http_status(), Some(405));
    assert!(mock.all("GET").is_empty());
}

#[tokio::test]
async fn a_server_with_neither_is_known_by_its_first_refusal() {
    let mock = Mock::start(|seen| match &*seen.verb {
        "GET" => Reply::whole(200, "text/html", "<html>"),
        _ => Reply::whole(404, "text/plain", "no such route"),
    })
    .await;
    failed(reach(&at(&mock.url())).await, Start, "404 Not Found: no such route");
    assert_eq!(mock.all("GET").len(), 1);
}

#[tokio::test]
async fn nothing_goes_to_an_endpoint_at_another_origin() {
    let other = Mock::start(usual).await;
    for endpoint in [other.url(), other.url().replace("http:", "")] {
        let mock = older(endpoint).await;
        failed(reach(&at(&mock.url())).await, Malformed, "another origin");
    }
    assert!(other.seen().is_empty());
    call(&connect(&other).await).await.expect("the control can be reached");
}

#[tokio::test]
async fn the_connection_ends_with_the_stream() {
    let mock = older("/messages".into()).await;
    let client = connect(&mock).await;
    let quit = call_with(&client, "quit", serde_json::json!({}), None);
    failed(quit.await, Closed, "its event stream ended");

    let mock = usual_but("GET", |_| Reply::events(": hello\n\n")).await;
    let mut server = at(&mock.url());
    remote(&mut server).transport = Transport::Sse;
    failed(reach(&server).await, Unreachable, "announced no endpoint");
}
