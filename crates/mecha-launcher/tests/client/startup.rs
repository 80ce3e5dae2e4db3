//! The handshake, and what a failed start says.

use std::time::Duration;

use mecha::mcp::McpErrorKind::{Closed, Malformed, NoInitialize, Policy, Start};
use mecha::sandbox::SandboxErrorKind;
use serde_json::json;

use crate::scripted::{Scripted, call, fails};

#[tokio::test]
async fn the_handshake_comes_first_and_in_order() {
    let server = Scripted::plain();
    let (_, client) = server.start().await;
    client.ping().await.unwrap();
    let methods: Vec<_> = server.received().into_iter().map(|m| m["method"].clone()).collect();
    assert_eq!(methods, ["initialize", "notifications/initialized", "tools/list", "ping"]);
    let info = client.server_info();
    assert_eq!((info.name.as_deref(), info.version.as_deref()), (Some("scripted"), Some("1.0")));
    assert!(info.declares("tools") && !info.declares("prompts"));
    assert!(!client.report().confined());
}

#[tokio::test]
async fn a_server_may_choose_any_revision_with_a_handshake_and_no_other() {
    let choosing = |revision| {
        Scripted::new(&format!("on_initialize = lambda r: reply(r, protocolVersion={revision:?})"))
    };
    for revision in ["2024-10-07", "2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"] {
        let client = choosing(revision).connect().await.unwrap();
        assert_eq!(client.server_info().revision.as_ref().unwrap().as_str(), revision);
    }
    let server = choosing("1999-01-01");
    fails(server.connect().await, Malformed, "revision 1999-01-01");
    assert_eq!(server.received().len(), 1);
}

#[tokio::test]
async fn a_server_may_omit_its_revision_name_capabilities_and_schemas() {
    let server = Scripted::new(
        r#"
        TOOLS = [{"name": "bare"}]
        on_initialize = reply
        "#,
    );
    let (tool, client) = server.start().await;
    assert_eq!(client.server_info().name, None);
    assert_eq!((tool.description(), tool.input_schema()), ("", &json!({"type": "object"})));
    assert_eq!(call(&tool, json!({})).await.unwrap().content, "bare");
}

#[tokio::test]
async fn required_confinement_without_a_backend_starts_nothing() {
    let mut server = Scripted::plain();
    server.config.sandbox = true;
    fails(server.connect().await, Policy, "no sandbox backend is set");
    assert_eq!(server.note("pid"), None);
}

#[tokio::test]
async fn a_missing_command_exposes_the_sandboxs_error() {
    let mut server = Scripted::plain();
    server.config.command = "no-such-mcp-server".into();
    let error = server.connect().await.unwrap_err();
    assert_eq!(error.kind(), Start);
    assert_eq!(error.sandbox_error().unwrap().kind(), SandboxErrorKind::NotFound);
}

#[tokio::test]
async fn an_early_exit_gives_the_status_and_the_end_of_stderr_made_safe() {
    let mut server = Scripted::new(
        r#"
        for piece in ["\x1b[31mbad key ", os.environ["KEY"][:4], os.environ["KEY"][4:], "\x07\n"]:
            log(piece)
            time.sleep(0.02)
        log(f"port {os.environ['PORT']}, flag {sys.argv[1]}\n")
        sys.exit(3)
        "#,
    )
    .with_variable("KEY", "first line\nsecond line")
    .with_variable("PORT", "80");
    server.config.args.push("--api-key=s3cret".into());
    let error = server.connect().await.unwrap_err();
    assert_eq!((error.kind(), error.exit().unwrap().code), (Start, Some(3)));
    let expected = "server \"s\" could not be started: it ended with exit status 3\n\
        the end of its standard error:\n  bad key [REDACTED]\n  port 80, flag --api-key=[REDACTED]";
    assert_eq!(error.to_string(), expected);
}

#[tokio::test]
async fn a_setting_stays_readable_and_a_secret_is_redacted_however_short_or_encoded() {
    let mut server = Scripted::new(
        r#"
        import base64, urllib.parse
        key = os.environ["API_TOKEN"]
        encoded = urllib.parse.quote_plus(key), base64.b64encode(b"me:" + key.encode()).decode()
        sys.exit(f"ci in production: pin abc, {' '.join(encoded)} {sys.argv[1]}")
        "#,
    )
    .with_variable("MODE", "ci")
    .with_variable("STAGE", "production")
    .with_variable("PIN", "abc")
    .with_variable("API_TOKEN", "se cret/va+lue=");
    server.config.args.push("postgres://me:pw-word@db.invalid/x".into());
    let shown = "ci in production: pin [REDACTED], [REDACTED] bWU6[REDACTED] \
        postgres://me:[REDACTED]@db.invalid/x";
    fails(server.connect().await, Start, shown);
}

#[tokio::test]
async fn a_crash_in_a_call_gives_the_end_of_stderr_made_safe() {
    let mut server = Scripted::new(
        r#"
        def on_call(request, arguments):
            log("chatter\n" * 3000 + f"\x1b[31mFATAL {os.environ['KEY']}\nno newline")
            os._exit(3)
        "#,
    )
    .with_variable("KEY", "s3cret");
    server.config.limits.stderr_lines = 2;
    let (tool, _) = server.start().await;
    let message = fails(call(&tool, json!({})).await, Closed, "exit status 3");
    assert!(message.ends_with("error:\n  FATAL [REDACTED]\n  no newline"), "{message}");
}

#[tokio::test]
async fn silence_after_guessed_replies_is_no_initialize_response() {
    let mut server = Scripted::new(
        r#"
        for id in range(4):
            send(id=id, result={})
        log("waiting for a licence\n")
        on_initialize = lambda request: None
        on_eof = hang
        "#,
    );
    server.config.startup_timeout = Duration::from_secs(3);
    let message = fails(server.connect().await, NoInitialize, "no 'initialize' response");
    assert!(message.contains("waiting for a licence"), "{message}");
    assert_eq!(server.received().len(), 1, "initialize is never cancelled");
    assert!(!server.is_running());
}

#[tokio::test]
async fn a_reply_with_only_an_id_is_malformed() {
    let server = Scripted::new(r#"on_initialize = lambda request: send(id=request["id"])"#);
    fails(server.connect().await, Malformed, "no 'result' object");
    assert!(!server.is_running());
}

#[tokio::test]
async fn a_refused_handshake_is_a_failed_start() {
    let server = Scripted::new(
        r#"on_initialize = lambda r: send(id=r["id"], error={"code": 1, "message": "log in"})"#,
    );
    fails(server.connect().await, Start, "error 1: log in");
}

#[cfg(not(feature = "http"))]
#[tokio::test]
async fn a_remote_server_needs_the_http_feature() {
    let mut server = Scripted::plain();
    server.config.remote = Some(Default::default());
    fails(server.connect().await, Policy, "feature `http`");
    assert_eq!(server.note("pid"), None);
}
