//! Each limit, at its value and just past it.

use mecha::mcp::McpErrorKind::{Limit, Start};
use serde_json::json;
use tokio::task::JoinSet;

use crate::scripted::{Scripted, call, fails, logs, until};

#[tokio::test]
async fn a_message_may_be_as_large_as_the_limit_in_both_directions() {
    let mut server = Scripted::new(
        r#"
        def on_call(request, arguments):
            write(line(id=request["id"], result=text("fits"))[:-1].ljust(arguments["size"]) + b"\n")
        "#,
    );
    server.config.limits.message_bytes = 1_000;
    let (tool, _) = server.start().await;
    fails(call(&tool, json!({"size": 1_001})).await, Limit, "limit of 1000 bytes");
    fails(call(&tool, json!({"data": "x".repeat(1_000)})).await, Limit, "limit of 1000 bytes");
    assert_eq!(call(&tool, json!({"size": 1_000})).await.unwrap().content, "fits");
    assert_eq!(server.received_of("tools/call").len(), 2);
}

#[tokio::test]
async fn a_line_over_64_mib_fails_before_it_ends_and_its_rest_is_no_message() {
    let server = Scripted::new(
        r#"
        def on_call(request, arguments):
            write(b" " * ((64 << 20) + 1))
            cancellation, second = read(), read()
            reply(second, **text("the rest of the long line"))
            reply(second, **text("a line of its own"))
        "#,
    );
    let (tool, _) = server.start().await;
    fails(call(&tool, json!({})).await, Limit, "limit of 64 MiB");
    assert_eq!(call(&tool, json!({})).await.unwrap().content, "a line of its own");
}

#[tokio::test]
async fn json_may_nest_128_deep() {
    let server = Scripted::new(
        r#"
        nest = lambda depth: '{"a":' * depth + "1" + "}" * depth
        tool = lambda depth: '{"name": "t%d", "inputSchema": %s}' % (depth, nest(depth))
        on_list = lambda request: reply_raw(request, '{"tools": [%s, %s]}' % (tool(128), tool(129)))
        on_call = lambda request, arguments: reply_raw(request, nest(arguments["depth"]))
        "#,
    );
    let [tool] = &server.tools().await.unwrap()[..] else { panic!("one tool is too deep") };
    assert!(logs().contains("\"t129\": JSON nesting is over the limit of 128"), "{}", logs());
    for depth in [129, 200_000] {
        fails(call(tool, json!({"depth": depth})).await, Limit, "nesting is over the limit of 128");
    }
    call(tool, json!({"depth": 128})).await.unwrap();
}

#[tokio::test]
async fn a_listing_may_have_10_000_tools() {
    let listing =
        |n| Scripted::new(&format!("TOOLS = [{{'name': f't.{{n}}'}} for n in range({n})]"));
    assert_eq!(listing(10_000).tools().await.unwrap().len(), 10_000);
    fails(listing(10_001).tools().await, Limit, "limit of 10000 tools");
}

#[tokio::test]
async fn a_listing_may_have_1_000_pages() {
    let paging = |pages| {
        Scripted::new(&format!(
            r#"
            def on_list(request):
                page = int(request["params"].get("cursor", 1))
                reply(request, tools=[], nextCursor=str(page + 1) if page < {pages} else None)
            "#
        ))
    };
    paging(1_000).tools().await.unwrap();
    let server = paging(1_001);
    fails(server.tools().await, Limit, "limit of 1000 pages");
    assert_eq!(server.received_of("tools/list").len(), 1_000);
}

#[tokio::test]
async fn a_start_up_error_keeps_the_last_40_lines_and_8_kib() {
    let tail = async |words: &str| {
        let server = Scripted::new(&format!("log({words}); sys.exit(1)"));
        let message = fails(server.with_variable("KEY", "s3cret-value").connect().await, Start, "");
        message.lines().skip(2).map(|line| line.trim().to_owned()).collect::<Vec<_>>()
    };
    let last_40: Vec<_> = (60..100).map(|n| n.to_string()).collect();
    assert_eq!(tail(r#""".join(f"{n}\n" for n in range(100))"#).await, last_40);
    let across_the_cut = r#""x" * 99_999 + os.environ["KEY"] + "y" * 8_186"#;
    assert_eq!(tail(across_the_cut).await, [format!("ACTED]{}", "y".repeat(8_186))]);
}

#[tokio::test]
async fn at_most_1_024_requests_are_in_flight_and_the_rest_wait() {
    // The client writes in order, so the answer to the ping follows all that it meant to send.
    let server = Scripted::new(
        r#"
        def on_call(request, arguments):
            global on_call
            held = [request] + [read() for _ in range(1023)]
            send(id="barrier", method="ping")
            note("after", read()["id"])
            on_call = lambda request, arguments: reply(request)
            for each in held:
                reply(each)
        "#,
    );
    let (tool, _) = server.start().await;
    let calls = (0..1_100).map(|_| {
        let tool = tool.clone();
        async move { call(&tool, json!({})).await }
    });
    let calls: JoinSet<_> = calls.collect();
    until(|| server.note("after").is_some()).await;
    assert_eq!(server.note("after").unwrap(), "barrier");
    assert!(calls.join_all().await.iter().all(Result::is_ok));
}
