//! Servers that bend the protocol, and that other clients can use.

use std::time::Duration;

use mecha::mcp::McpErrorKind::{Malformed, NoInitialize, Start};
use mecha_mcp::Remedy;
use serde_json::json;

use crate::scripted::{Scripted, call, fails};

#[tokio::test]
async fn ids_and_tokens_fit_32_bits_and_may_come_back_as_strings_or_floats() {
    for spelling in ["int", "str", "float"] {
        let server = Scripted::new(&format!(
            "reply = lambda request, **result: send(id={spelling}(request['id']), result=result)"
        ));
        let (tool, _) = server.start().await;
        assert_eq!(call(&tool, json!({})).await.unwrap().content, "work");
        let sent = server.received_of("tools/call").remove(0);
        assert!(i32::try_from(sent["id"].as_i64().unwrap()).is_ok());
        assert_eq!(sent["params"]["_meta"]["progressToken"], sent["id"]);
    }
}

#[tokio::test]
async fn a_server_that_refuses_every_revision_but_its_own_is_offered_that() {
    let strict = |own: &str, error: &str| {
        Scripted::new(&format!(
            r#"
        def on_initialize(request, accept=on_initialize):
            if request["params"]["protocolVersion"] == "{own}":
                return accept(request)
            send(id=request["id"], error={error})
        "#
        ))
    };
    let unnamed = r#"{"code": -32602, "message": "Unsupported protocol version"}"#;
    for (error, offers) in [
        (r#"{"code": -32602, "message": "No", "data": {"supported": ["2025-03-26"]}}"#, 2),
        (r#"{"code": -32022, "message": "No", "data": {"supported": ["2025-03-26"]}}"#, 2),
        (r#"{"code": -32000, "message": "expected 2025-03-26, got 2025-11-25"}"#, 2),
        (unnamed, 3),
    ] {
        let server = strict("2025-03-26", error);
        let (_, client) = server.start().await;
        assert_eq!(client.server_info().revision.as_ref().unwrap().as_str(), "2025-03-26");
        let sent = server.received_of("initialize");
        assert_eq!(sent.len(), offers, "{error}");
        assert_eq!(sent[0]["params"]["clientInfo"], sent[1]["params"]["clientInfo"]);
    }
    let mut server = strict("none", unnamed);
    server.config.protocol = mecha::config::Protocol::Legacy;
    fails(server.connect().await, Start, "Unsupported protocol version");
    assert_eq!(server.received_of("initialize").len(), 4);
}

#[tokio::test]
async fn an_empty_cursor_is_followed_once_and_gives_each_tool_once() {
    // Each page by its cursor. For one that is missing, the server answers with an error.
    for (pages, count) in [
        (r#"{None: ("ab", ""), "": ("ab", "")}"#, 2),
        (r#"{None: ("a", "2"), "2": ("b", ""), "": ("a", "2")}"#, 3),
        (r#"{None: ("ab", "")}"#, 2),
        (r#"{None: ("a", ""), "": ("b", "")}"#, 2),
        (r#"{None: ("a", ""), "": ("", "3"), "3": ("b", "")}"#, 3),
    ] {
        let server = Scripted::new(&format!(
            r#"
        def on_list(request):
            if not (page := {pages}.get(request["params"].get("cursor"))):
                return send(id=request["id"], error={{"code": -32602, "message": "bad cursor"}})
            reply(request, tools=[{{"name": name}} for name in page[0]], nextCursor=page[1])
        "#
        ));
        let (tools, dropped) = server.connect().await.unwrap().inner().listing().await.unwrap();
        assert_eq!(Vec::from_iter(tools.iter().map(|tool| &tool.name)), ["a", "b"], "{pages}");
        assert_eq!((dropped.len(), server.received_of("tools/list").len()), (0, count), "{pages}");
    }
}

#[tokio::test]
async fn a_result_may_hold_nan_broken_bytes_or_a_false_of_another_type() {
    let server = Scripted::new(
        r#"
        def on_call(request, arguments):
            result = text("caf@") | {"structuredContent": {"mean": float("nan")}, "isError": 0}
            write(line(id=request["id"], result=result).replace(b"@", b"\xe9"))
        "#,
    );
    let output = call(&server.start().await.0, json!({})).await.unwrap();
    assert_eq!((&*output.content, output.is_error), ("caf\u{fffd}", false));
    assert_eq!(output.structured().unwrap().get(), r#"{"mean": null}"#);
}

#[tokio::test]
async fn a_reply_that_is_not_json_fails_its_call_with_the_cause_and_the_next_works() {
    let server = Scripted::new(
        r#"
        on_call = lambda request, arguments: reply_raw(request, arguments["result"])
        "#,
    );
    let (tool, _) = server.start().await;
    let error = call(&tool, json!({"result": r#"{"path": "C:\dir"}"#})).await.unwrap_err();
    assert_eq!(Remedy::of(&error), None);
    fails::<()>(Err(error), Malformed, "not one line of JSON: invalid escape");
    call(&tool, json!({"result": "{}"})).await.unwrap();
}

#[tokio::test]
async fn more_time_is_the_remedy_for_silence_and_not_for_a_wrong_id() {
    let start = async |script| {
        let mut server = Scripted::new(script);
        server.config.startup_timeout = Duration::from_secs(3);
        server.connect().await.unwrap_err()
    };
    let (silent, wrong) = tokio::join!(
        start("on_initialize = lambda request: None"),
        start("on_initialize = lambda request: send(id=0, result={})")
    );
    assert_eq!((Remedy::of(&silent), Remedy::of(&wrong)), (Some(Remedy::StartupTimeout), None));
    fails::<()>(Err(wrong), NoInitialize, "an id that no request had");
}
