//! Compressed replies.

use std::io::Write;

use flate2::Compression;
use flate2::write::{GzEncoder, ZlibEncoder};
use mecha_mcp::McpErrorKind::{Limit, Malformed, Unreachable};

use crate::mock::{Feed, Reply, event, soon};
use crate::play::*;

/// A response that has sent `text`, flushed, and is finished unless it is an event stream.
fn compressed(encoding: &str, kind: &str, text: &str) -> (Reply, Feed) {
    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    let mut zlib = ZlibEncoder::new(Vec::new(), Compression::fast());
    let encoder: &mut dyn Write = if encoding == "gzip" { &mut gzip } else { &mut zlib };
    encoder.write_all(text.as_bytes()).and_then(|()| encoder.flush()).unwrap();
    if kind == JSON {
        gzip.try_finish().and(zlib.try_finish()).unwrap();
    }
    let (reply, feed) = Reply::open(200, kind);
    feed.send(if encoding == "gzip" { gzip.get_ref() } else { zlib.get_ref() }.clone()).unwrap();
    (reply.with("content-encoding", encoding), feed)
}

const JSON: &str = "application/json";
const EVENTS: &str = "text/event-stream";

/// Calls a tool whose result has this many bytes. An event stream stays open.
async fn called(
    encoding: &'static str,
    kind: &'static str,
    bytes: usize,
) -> Result<String, mecha_mcp::McpError> {
    let mut open = Vec::new();
    let mock = usual_but("tools/call", move |seen| {
        assert!(seen.header("accept-encoding").unwrap().contains(encoding));
        let message = seen.text(&"x".repeat(bytes));
        let text = if kind == JSON { message.to_string() } else { event(&message) };
        let (reply, feed) = compressed(encoding, kind, &text);
        open.extend((kind == EVENTS).then_some(feed));
        reply
    })
    .await;
    let mut server = at(&mock.url());
    server.limits.message_bytes = 200_000;
    soon(call(&reach(&server).await.unwrap())).await
}

#[tokio::test]
async fn a_reply_is_inflated_as_it_arrives_and_the_limit_is_on_what_it_inflates_to() {
    for encoding in ["gzip", "deflate"] {
        for kind in [JSON, EVENTS] {
            for bytes in [4, 5_000, 40_000, 190_000] {
                assert_eq!(called(encoding, kind, bytes).await.unwrap().len(), bytes);
            }
            failed(called(encoding, kind, 400_000).await, Limit, "message_bytes");
        }
    }
}

#[tokio::test]
async fn a_reply_that_cannot_be_inflated_fails_with_the_cause() {
    for (encoding, kind, words) in [("br", Malformed, "encoding br"), ("gzip", Unreachable, "gzip")]
    {
        let reply =
            move |seen: &_| Reply::json(200, reply_to(seen)).with("content-encoding", encoding);
        let mock = usual_but("tools/call", reply).await;
        failed(call(&connect(&mock).await).await, kind, words);
    }
}
