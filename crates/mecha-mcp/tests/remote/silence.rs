//! A server that does not answer `server/discover`.

use std::time::Duration;

use mecha_config::{McpServerConfig, Protocol};
use mecha_mcp::McpErrorKind::NoInitialize;
use serde_json::json;

use crate::mock::{Mock, Reply};
use crate::play::*;

fn mute() -> Reply {
    Reply::status(400).after(Duration::from_secs(3600))
}

fn in_a_hurry(mock: &Mock) -> McpServerConfig {
    McpServerConfig { startup_timeout: Duration::from_secs(6), ..at(&mock.url()) }
}

#[tokio::test]
async fn initialize_is_tried_after_any_kind_of_silence() {
    let check = async |reply: fn() -> Reply| {
        let mock = usual_but("server/discover", move |_| reply()).await;
        assert_eq!(call(&reach(&in_a_hurry(&mock)).await.unwrap()).await.unwrap(), "done");
        assert_eq!(mock.story()[..2], ["server/discover", "initialize"]);
    };
    tokio::join!(check(mute), check(Reply::nothing), check(|| Reply::held(": wait\n\n")));
}

#[tokio::test]
async fn a_stateless_server_that_was_only_slow_to_wake_is_asked_again() {
    let mut first = Some(mute());
    let about = json!({"supportedVersions": ["2026-07-28"], "capabilities": {}});
    let mock = Mock::start(move |seen| match seen.what() {
        "initialize" => Reply::error(400, -32022, "Unsupported protocol version"),
        _ => first.take().unwrap_or_else(|| Reply::json(200, seen.result(about.clone()))),
    })
    .await;
    assert!(reach(&in_a_hurry(&mock)).await.unwrap().server_info().is_stateless());
    assert_eq!(mock.story(), ["server/discover", "initialize", "server/discover"]);
}

#[tokio::test]
async fn a_server_that_is_said_to_be_stateless_gets_no_initialize() {
    let mock = usual_but("server/discover", |_| mute()).await;
    let (protocol, startup_timeout) = (Protocol::Modern, Duration::from_millis(900));
    let server = McpServerConfig { protocol, startup_timeout, ..at(&mock.url()) };
    failed(reach(&server).await, NoInitialize, "server/discover");
    assert!(mock.all("initialize").is_empty());
}
