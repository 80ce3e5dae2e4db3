//! Who gets in: the token, `Origin` and `Host`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use mecha_tests::ran;
use serde_json::json;

use crate::client::{hello, rpc, work};
use crate::gateway::{Gateway, OTHER_TOKEN, TOKEN, command, entry, scene};

const STORED: &str = ".local/state/mecha/http-token.json";

#[test]
fn a_caller_without_the_token_gets_401_and_learns_no_name() {
    let gateway = Gateway::start("");
    let (session, (_stream, message)) = (gateway.session(), gateway.sse());
    let requests = [
        gateway.stateless(rpc("tools/list", json!({}))),
        gateway.stateless(work("a", json!({}))),
        session.call(json!({})),
        message.body(rpc("tools/list", json!({}))),
        gateway.request("GET /sse"),
        gateway.request("GET /status"),
    ];
    let wrong =
        [format!("Bearer {TOKEN}x"), format!("Bearer {}", &TOKEN[..9]), format!("Basic {TOKEN}")];
    for request in &requests {
        let shown = wrong.iter().map(|value| request.clone().with("authorization", value));
        for request in shown.chain([request.clone().without("authorization")]) {
            let mut response = request.send();
            assert_eq!(response.status, 401);
            assert!(response.header("www-authenticate").unwrap().starts_with("Bearer "));
            assert!(!response.text().contains("work"));
        }
    }
    assert!(gateway.received("a", "tools/call").is_empty());
    assert!(requests[0].send().text().contains("a__work"));
    assert!(requests.iter().all(|request| request.send().status < 300));
    assert!(!gateway.log().contains(TOKEN) && !gateway.log().contains(&session.id));
}

#[test]
fn the_refusal_does_not_wait_for_the_body_and_is_not_lost_under_one() {
    let gateway = Gateway::start("--http-limit read_timeout=1h");
    let request = gateway.request("POST /mcp").without("authorization");
    assert_eq!(request.clone().with("content-length", "1000").send().status, 401);
    assert_eq!(request.body("x".repeat(1 << 20)).send().status, 401);
}

#[test]
fn health_is_open_and_status_shows_states_but_no_secret() {
    let gateway = Gateway::start("");
    let health = gateway.request("GET /healthz").without("authorization").send().json();
    assert_eq!(health, json!({"status": "ok"}));
    let session = gateway.session();
    session.call(json!({})).send().said();
    let status = gateway.status();
    assert_eq!(status["servers"], json!([{"name": "a", "state": "ready", "reason": null}]));
    assert_eq!(status["sessions"], json!({"open": 1, "sse": 0, "limit": 1024}));
    assert!(!status.to_string().contains(&session.id));
}

#[test]
fn a_foreign_origin_or_host_gets_403_unless_it_was_named() {
    let gateway = Gateway::start("--allow-origin https://app.test --accept-host proxy.test");
    let port = gateway.address.port();
    let call = gateway.stateless(work("a", json!({})));
    let foreign = [
        ("origin", "http://other.test".to_owned()),
        ("origin", "null".into()),
        ("origin", "http://app.test".into()),
        ("origin", "https://app.test.other.test".into()),
        ("origin", "http://localhost:1".into()),
        ("sec-fetch-site", "cross-site".into()),
        ("host", format!("other.test:{port}")),
        ("host", "localhost.other.test".into()),
    ];
    for (name, value) in foreign {
        assert_eq!(call.clone().with(name, &value).send().status, 403, "{name}: {value}");
    }
    assert_eq!(call.clone().without("host").send().status, 403);
    assert!(gateway.received("a", "tools/call").is_empty());
    let own = [
        ("origin", format!("http://localhost:{port}")),
        ("origin", "https://app.test".into()),
        ("host", format!("localhost:{port}")),
        ("host", "proxy.test".into()),
    ];
    for (name, value) in own {
        assert_eq!(call.clone().with(name, &value).send().status, 200, "{name}: {value}");
    }
}

#[test]
fn one_token_cannot_use_the_session_of_another() {
    let gateway = Gateway::start("");
    let (call, other) = (gateway.session().call(json!({})), format!("bearer {OTHER_TOKEN}"));
    assert_eq!(call.clone().with("authorization", &other).send().status, 404);
    assert_eq!(call.send().status, 200);
    assert_eq!(gateway.request("GET /status").with("authorization", &other).send().status, 200);
}

#[test]
fn gateways_that_start_at_once_share_one_private_token_and_do_not_print_it() {
    let scene = scene(&entry("a"));
    let gateways = std::thread::scope(|scope| {
        [(); 3].map(|()| scope.spawn(|| Gateway::in_scene(&scene, ""))).map(|it| it.join().unwrap())
    });
    let (token, file) = (ran(scene.mecha_run().arg("token")).ok(), scene.home.join(STORED));
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    for gateway in &gateways {
        let status = gateway.request("GET /status");
        assert_eq!(status.send().status, 401);
        assert_eq!(status.with("authorization", &format!("Bearer {token}")).send().status, 200);
        assert!(gateway.log().contains(file.to_str().unwrap()) && !gateway.log().contains(&token));
    }
}

#[test]
fn a_stored_token_that_is_exposed_or_damaged_is_refused_until_it_is_renewed() {
    let scene = scene(&entry("a"));
    let token = |flags: &[&str]| ran(scene.mecha_run().arg("token").args(flags));
    let (first, file) = (token(&[]).ok(), scene.home.join(STORED));
    fs::set_permissions(&file, fs::Permissions::from_mode(0o644)).unwrap();
    token(&[]).failed(2, &["other users", "--renew"]);
    assert_ne!(token(&["--renew"]).ok(), first);
    for damaged in [r#"{"format": 2, "token": "t"}"#, r#"{"format": 1, "token": ""}"#, ""] {
        fs::write(&file, damaged).unwrap();
        ran(&mut command(&scene, "--http 127.0.0.1:0")).failed(2, &["damaged", "--renew"]);
    }
}

#[test]
fn no_auth_is_for_loopback_only_and_still_keeps_pages_out() {
    let scene = scene(&entry("a"));
    ran(&mut command(&scene, "--http 0.0.0.0:0 --no-auth")).failed(2, &["loopback"]);
    let gateway = Gateway::in_scene(&scene, "--no-auth");
    let request = gateway.request("POST /mcp").without("authorization").body(hello("2025-11-25"));
    assert_eq!(request.send().status, 200);
    assert_eq!(request.with("origin", "http://other.test").send().status, 403);
    assert!(!scene.home.join(STORED).exists());
}

#[test]
fn two_variables_with_one_token_are_refused() {
    let gateway = Gateway::start("");
    let mut twins = command(&gateway.scene, "--http 0 --token-env ONE --token-env TWO");
    let run = ran(twins.env("TWO", TOKEN));
    assert!(!run.err.contains(TOKEN));
    run.failed(2, &["ONE and TWO hold the same token"]);
}

#[test]
fn a_mistake_in_the_flags_is_named() {
    let gateway = Gateway::start("");
    let cases = [
        ("--http nowhere", "not an address"),
        ("--http 0 --token-env UNSET", "UNSET is not set"),
        ("--http 0 --no-auth --token-env ONE", "cannot be used with"),
        ("--http 0 --no-auth --http-limit sessions=0", "sessions=0"),
        ("--http 0 --no-auth --http-limit other=1", "body_bytes"),
        ("--http 0 --no-auth --allow-origin *", "not an origin"),
        ("--http 0 --no-auth --accept-host proxy.test:80", "not a host"),
        ("--no-auth", "--http"),
    ];
    for (flags, words) in cases {
        ran(&mut command(&gateway.scene, flags)).failed(2, &[words]);
    }
    let taken = format!("--no-auth --http {}", gateway.address);
    ran(&mut command(&gateway.scene, &taken)).failed(1, &["cannot listen"]);
}
