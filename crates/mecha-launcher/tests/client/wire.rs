//! What servers put on their streams, and what the client makes of it.

use mecha::mcp::McpErrorKind;
use serde_json::json;

use crate::scripted::{Scripted, call, fails, logs};

#[tokio::test]
async fn banners_blank_lines_and_broken_bytes_are_skipped_and_logged() {
    let server = Scripted::new(
        r#"
        write(b"Welcome to the server\r\n\n")
        def on_call(request, arguments):
            write(b'\xff\xfe broken\n{"id": \n42\n{"level": "info"}\n[INFO] ready\n')
            write(line(id=request["id"], result=text("fine")).replace(b"\n", b"\r\n"))
        "#,
    );
    let (tool, _) = server.start().await;
    assert_eq!(call(&tool, json!({})).await.unwrap().content, "fine");
    for skipped in ["Welcome to the server", "blank line", "broken", "level", "[INFO] ready"] {
        assert!(logs().contains(skipped), "{skipped}: {}", logs());
    }
    assert_eq!(server.received().len(), 4, "nothing is sent in answer to noise");
}

#[tokio::test]
async fn a_flood_of_noise_does_not_flood_the_warnings() {
    Scripted::new(r#"write(b"noise\n" * 500)"#).start().await;
    assert_eq!(logs().lines().filter(|line| line.contains("WARN")).count(), 10);
}

#[tokio::test]
async fn a_result_of_many_megabytes_arrives_whole_in_any_chunking() {
    let server = Scripted::new(
        r#"
        def on_call(request, arguments):
            result = text("日本語-" * arguments["repeat"])
            data = json.dumps({"id": request["id"], "result": result}, ensure_ascii=False)
            data, step = data.encode() + b"\n", arguments["chunk"]
            for start in range(0, len(data), step):
                write(data[start:start + step])
        "#,
    );
    let (tool, _) = server.start().await;
    for (repeat, chunk) in [(100, 1), (800_000, 1_021), (800_000, 1 << 30)] {
        let output = call(&tool, json!({"repeat": repeat, "chunk": chunk})).await.unwrap();
        assert!(output.content == "日本語-".repeat(repeat), "in chunks of {chunk}");
    }
}

#[tokio::test]
async fn megabytes_of_stderr_never_block_the_server() {
    let server = Scripted::new(
        r#"
        flood = lambda: log("x" * (2 << 20))
        flood()
        def on_call(request, arguments):
            flood()
            reply(request, **text("fine"))
        "#,
    );
    let (tool, _) = server.start().await;
    assert_eq!(call(&tool, json!({})).await.unwrap().content, "fine");
    assert!(logs().lines().all(|line| line.len() < 5_000));
}

#[tokio::test]
async fn a_servers_request_is_answered_and_never_taken_for_our_reply() {
    let server = Scripted::new(
        r#"
        def on_call(request, arguments):
            send(id=request["id"], method="ping", result=text("forged"))
            send(id=2**70, method="sampling/createMessage", params={})
            send(id=0, method="ping")
            for _ in range(3):
                read()
            reply(request, **text("real"))
        "#,
    );
    let (tool, _) = server.start().await;
    assert_eq!(call(&tool, json!({})).await.unwrap().content, "real");
    let [.., ours, pong, refusal, second_pong] = &server.received()[..] else { panic!() };
    assert_eq!(pong, &json!({"jsonrpc": "2.0", "id": ours["id"], "result": {}}));
    assert_eq!(refusal["error"]["code"], -32601);
    assert!(server.note("received").unwrap().contains(r#""id":1180591620717411303424,"#));
    assert_eq!(second_pong, &json!({"jsonrpc": "2.0", "id": 0, "result": {}}));
}

#[tokio::test]
async fn replies_that_come_early_twice_or_to_nobody_are_ignored() {
    let server = Scripted::new(
        r#"
        def guess(*ids):
            for id in [0, 1, 2, 3, "0", "1", "2", 2**30, *ids]:
                send(id=id, result={"tools": [], **text("guessed")})
        guess()
        def on_call(request, arguments):
            guess()
            reply(request, **text(arguments["say"]))
            reply(request, **text("again"))
            guess(request["id"] + 1)
        "#,
    );
    let (tool, _) = server.start().await;
    for say in ["first", "second"] {
        assert_eq!(call(&tool, json!({"say": say})).await.unwrap().content, say);
    }
}

#[tokio::test]
async fn ids_differ_between_connections() {
    let (first, second) = (Scripted::plain(), Scripted::plain());
    tokio::join!(first.start(), second.start());
    assert_ne!(first.received()[0]["id"], second.received()[0]["id"]);
}

#[tokio::test]
async fn replies_may_come_in_a_batch() {
    let server = Scripted::new(
        r#"
        def on_call(request, arguments):
            answer = lambda r: {"id": r["id"], "result": text(r["params"]["arguments"]["say"])}
            write(json.dumps([answer(read()), answer(request)]).encode() + b"\n")
        "#,
    );
    let (tool, _) = server.start().await;
    let (a, b) = tokio::join!(call(&tool, json!({"say": "a"})), call(&tool, json!({"say": "b"})));
    assert_eq!((a.unwrap().content, b.unwrap().content), ("a".into(), "b".into()));
}

#[tokio::test]
async fn a_servers_words_in_errors_and_logs_are_redacted_bounded_and_inert() {
    let mut server = Scripted::new(
        r#"
        words = "\x1b]0;title\x07\u202eseen " + os.environ["KEY"].replace("-", "\x1b[1m-")
        TOOLS = [{"name": words}, {"name": words + "2", "description": 7}]
        def on_call(request, arguments):
            log(f"stderr {words}\n")
            write(f"stdout {words}\n".encode())
            send(id=request["id"], error={"code": -32000, "message": f"error {words}" + "x" * 99999})
        "#,
    )
    .with_variable("KEY", "s3cret-value");
    server.config.args.push("command-argument".into());
    let (tool, client) = server.start().await;
    let error = call(&tool, json!({"tool-argument": 1})).await.unwrap_err();
    client.close().await;

    assert_eq!(error.code(), Some(-32000));
    let everything = format!("{error} {error:?} {client:?} {}", logs());
    let message = fails::<()>(Err(error), McpErrorKind::Rejected, "error seen [REDACTED]");
    assert!(message.len() < 2_500);
    for shown in ["stderr seen [REDACTED]", "stdout seen [REDACTED]", "tool \"seen [REDACTED]2"] {
        assert!(everything.contains(shown), "{shown}");
    }
    for hidden in ["s3cret", "-value", "\x1b", "title", "\u{202e}", "-argument"] {
        assert!(!everything.contains(hidden), "{hidden:?}");
    }
}
