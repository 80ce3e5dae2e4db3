//! Which era is spoken with a server on a stream.

use mecha_config::Protocol::{Auto, Legacy, Modern};
use mecha_mcp::McpErrorKind::{Malformed, NoInitialize, Start};
use mecha_mcp::meta;
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::played::{MODERN, Played, SECOND, config, fails};

#[tokio::test(start_paused = true)]
async fn a_server_that_refuses_initialize_with_any_code_is_discovered() {
    for code in [-32601, -32602, -32022, 1] {
        let (mut server, client) = Played::connect(config(Auto), None);
        server.refuse("initialize", code, json!(null)).await;
        server.discovered(json!({"tools": {}})).await;
        let client = client.await.unwrap().unwrap();
        server.expect_nothing().await;
        let cached = mecha_proto::parse_server_info(client.server_info().raw().to_owned()).unwrap();
        for info in [client.server_info(), &cached] {
            assert!(info.is_stateless() && info.declares("tools"));
            assert_eq!(info.revision, Some(mecha_proto::revision::V2026_07_28));
            let words = [&info.name, &info.version, &info.instructions].map(Option::as_deref);
            assert_eq!(words, [Some("played"), Some("2"), Some("Be brief.")]);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_that_takes_initialize_is_asked_nothing_else() {
    let (mut server, client) = Played::legacy().await;
    server.expect_nothing().await;
    assert!(!client.server_info().is_stateless());
}

#[tokio::test(start_paused = true)]
async fn a_configured_era_never_falls_back() {
    for (protocol, method) in [(Legacy, "initialize"), (Modern, "server/discover")] {
        let (mut server, client) = Played::connect(config(protocol), None);
        server.refuse(method, -32601, json!(null)).await;
        fails(client.await.unwrap(), Start, &format!("no {method}"));
        server.expect_nothing().await;
    }
    let (mut server, client) = Played::connect(config(Modern), None);
    server.answer("server/discover", json!({})).await;
    fails(client.await.unwrap(), Malformed, "no 'supportedVersions'");
}

#[tokio::test(start_paused = true)]
async fn an_older_servers_refusal_is_the_one_reported_and_soon() {
    for is_silent in [false, true] {
        let (began, (mut server, client)) = (Instant::now(), Played::connect(config(Auto), None));
        server.refuse("initialize", 1, json!(null)).await;
        if !is_silent {
            server.refuse("server/discover", -32601, json!(null)).await;
        }
        fails(client.await.unwrap(), Start, "error 1: no initialize");
        assert!(began.elapsed() < 4 * SECOND);
    }
}

#[tokio::test(start_paused = true)]
async fn a_refused_revision_is_asked_again_once_if_the_server_names_one_of_ours() {
    let ours = json!({"supported": ["2099-01-01", MODERN]});
    let (mut server, client) = Played::connect(config(Modern), None);
    let first = server.refuse("server/discover", -32022, ours.clone()).await;
    let second = server.discovered(json!({})).await;
    assert_ne!(first["id"], second["id"]);
    assert_eq!(second["params"]["_meta"][meta::PROTOCOL_VERSION], MODERN);
    client.await.unwrap().unwrap();

    let (mut server, client) = Played::connect(config(Modern), None);
    server.refuse("server/discover", -32022, ours.clone()).await;
    server.refuse("server/discover", -32022, ours).await;
    fails(client.await.unwrap(), Start, "-32022");
}

#[tokio::test(start_paused = true)]
async fn without_a_shared_revision_the_error_names_the_servers() {
    for refuses in [true, false] {
        let (mut server, client) = Played::connect(config(Auto), None);
        server.refuse("initialize", -32601, json!(null)).await;
        let theirs = json!(["2099-01-01"]);
        match refuses {
            true => server.refuse("server/discover", -32022, json!({"supported": theirs})).await,
            false => server.answer("server/discover", json!({"supportedVersions": theirs})).await,
        };
        fails(
            client.await.unwrap(),
            Malformed,
            "'server/discover': it does not support protocol revision 2026-07-28, only [2099-01-01]",
        );
    }
}

#[tokio::test(start_paused = true)]
async fn every_attempt_falls_within_one_startup_timeout() {
    let (began, (mut server, client)) = (Instant::now(), Played::connect(config(Modern), None));
    sleep(20 * SECOND).await;
    server.refuse("server/discover", -32022, json!({"supported": [MODERN]})).await;
    fails(client.await.unwrap(), NoInitialize, "'server/discover' (no 'initialize' response)");
    assert_eq!(began.elapsed().as_secs(), 30);
}
