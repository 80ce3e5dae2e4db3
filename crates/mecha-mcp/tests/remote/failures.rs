//! What each wrong config and each wrong answer is called.

use mecha_config::McpServerConfig;
use mecha_env::HostEnv;
use mecha_mcp::McpErrorKind::*;
use mecha_mcp::remote::Endpoint;
use serde_json::json;

use crate::mock::{Mock, Reply, event};
use crate::play::*;

#[test]
fn a_wrong_config_is_refused_without_its_secrets() {
    let resolve = |change: fn(&mut McpServerConfig)| {
        let mut server = at("https://127.0.0.1/hunter2");
        change(&mut server);
        Endpoint::resolve(&server, &HostEnv::default())
    };
    fn header(server: &mut McpServerConfig, name: &str, value: &str) {
        remote(server).headers.insert(name.into(), value.into());
    }
    assert!(!format!("{:?}", resolve(|_| ()).unwrap()).contains("hunter2"));
    for (outcome, words) in [
        (resolve(|s| s.command = "npx".into()), "both a command and a url"),
        (resolve(|s| s.sandbox = true), "cannot be confined"),
        (resolve(|s| remote(s).url = "file:///hunter2".into()), "not http://"),
        (resolve(|s| header(s, "X-Key: hunter2", "")), "whose name"),
        (resolve(|s| header(s, "X-Key", "hunter2\r\nX: y")), "control character"),
        (resolve(|s| header(s, "Content-Length", "1")), "belongs to the transport"),
        (resolve(|s| remote(s).headers_from = [("A".into(), "KEY".into())].into()), "KEY"),
    ] {
        assert!(!failed(outcome, Policy, words).to_string().contains("hunter2"));
    }
}

#[tokio::test]
async fn a_port_where_nothing_listens_is_unreachable() {
    // Bound and not listening, so that nothing else can take it.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let origin = format!("http://{}", socket.local_addr().unwrap());
    let outcome = reach(&at(&format!("{origin}/k3y?t=t0k"))).await;
    let error = failed(outcome, Unreachable, &format!("no connection to {origin}:"));
    assert!(!format!("{error:?}").contains("k3y") && error.http_status().is_none(), "{error}");
}

#[tokio::test]
async fn each_answer_at_the_start_has_its_kind_and_status() {
    let guessed = r#"{"jsonrpc":"2.0","id":1,"result":{}}"#;
    for (status, body, kind, words) in [
        (200, "<html>Please log in</html>", Unreachable, "no JSON-RPC"),
        (200, r#"{"status":"ok"}"#, Unreachable, "no JSON-RPC"),
        (200, guessed, NoInitialize, "no reply"),
        (500, "oops", Unreachable, "HTTP 500 Internal Server Error: oops"),
        (503, "", Unreachable, "HTTP 503"),
        (401, "", Unauthorized, "`oauth = true`"),
        (403, "not you", Unauthorized, "not you"),
        (410, "", Start, "HTTP 410"),
    ] {
        let mock = Mock::start(move |_| Reply::whole(status, "application/json", body)).await;
        let error = failed(reach(&at(&mock.url())).await, kind, words);
        assert_eq!(error.http_status(), Some(status));
    }
}

#[tokio::test]
async fn an_error_in_a_body_of_any_status_reaches_the_caller() {
    let sent = json!({"code": -32000, "message": "no", "data": {"upstream_status": 401}});
    for (status, kind) in
        [(200, Rejected), (400, Rejected), (403, Unauthorized), (502, Unreachable)]
    {
        let body = json!({"jsonrpc": "2.0", "id": null, "error": sent});
        let mock = usual_but("tools/call", move |_| Reply::json(status, body.clone())).await;
        let client = connect(&mock).await;
        let error = failed(call(&client).await, kind, ": no");
        assert_eq!(error.code(), Some(-32000));
        assert_eq!(error.rpc().unwrap().0.get(), sent.to_string());
        client.list_tools().await.expect("the connection lives");
    }
}

#[tokio::test]
async fn a_refused_credential_has_no_other_era_or_transport_tried() {
    let bodies: [fn(u16) -> Reply; 2] =
        [Reply::status, |status| Reply::error(status, -32601, "no")];
    for body in bodies {
        let start = |status| usual_but("server/discover", move |_| body(status));
        for status in [401, 403] {
            let mock = start(status).await;
            failed(reach(&at(&mock.url())).await, Unauthorized, r#""far" refused access: it"#);
            assert_eq!(mock.story(), ["server/discover"]);
        }
        connect(&start(400).await).await;
    }
}

#[tokio::test]
async fn nan_is_read_and_a_garbled_reply_fails_without_waiting_for_the_timeout() {
    let answering = async |value: &'static str, reply: fn(String) -> Reply| {
        let mock = usual_but("tools/call", move |seen| {
            let result = json!({"structuredContent": {"n": "VALUE"}});
            reply(seen.result(result).to_string().replace(r#""VALUE""#, value))
        })
        .await;
        call(&connect(&mock).await).await
    };
    let whole = |text: String| Reply::whole(200, "application/json", &text);
    let held = |text: String| Reply::held(&format!("data: {text}\n\n"));
    for reply in [whole, held] {
        assert_eq!(answering("NaN", reply).await.unwrap(), r#"{"n":null}"#);
        assert_ne!(answering("oops", reply).await.unwrap_err().kind(), Timeout);
    }
}

#[tokio::test]
async fn an_error_of_another_protocol_is_not_offered_for_relaying() {
    let body = json!({"error": {"code": "bad_key", "message": "k3y-value is no key"}});
    let mock = usual_but("tools/call", move |_| Reply::json(400, body.clone())).await;
    let client = reach(&at(&format!("{}?k=k3y-value", mock.url()))).await.unwrap();
    assert!(failed(call(&client).await, Rejected, "[REDACTED] is no key").rpc().is_none());
}

#[tokio::test]
async fn the_response_to_a_notice_gets_little_memory() {
    let ping = |id, bytes| {
        let params = json!({"padding": "x".repeat(bytes)});
        event(&json!({"jsonrpc": "2.0", "id": id, "method": "ping", "params": params}))
    };
    let events = ping("large", 2 << 20) + &ping("small", 0);
    let mock = usual_but("notifications/initialized", move |_| Reply::events(&events)).await;
    let client = connect(&mock).await;
    mock.until(|seen| seen.body["id"] == "small").await;
    client.close().await;
    assert!(mock.seen().iter().all(|seen| seen.body["id"] != "large"));
}

#[tokio::test]
async fn an_endless_endpoint_is_refused() {
    let announcement = format!("event: endpoint\ndata: /post?id={}\n\n", "x".repeat(1 << 20));
    let mock = Mock::start(move |_| Reply::held(&announcement)).await;
    let mut server = at(&mock.url());
    remote(&mut server).transport = mecha_config::Transport::Sse;
    failed(reach(&server).await, Malformed, "more than 16 KiB");
}
