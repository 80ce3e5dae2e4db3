//! Which tools a client gets, under which names, and with which capabilities.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use mecha::mcp::McpErrorKind::{Malformed, NoToolList, Rejected};
use mecha::tool::{Capabilities, Tool, merge};
use serde_json::{Value, json};

use crate::scripted::{Scripted, call, fails, logs};

fn names(tools: &[Arc<dyn Tool>]) -> Vec<&str> {
    tools.iter().map(|tool| tool.name()).collect()
}

#[tokio::test]
async fn every_page_is_read_whatever_string_the_cursor_is() {
    let server = Scripted::new(
        r#"
        cursors = [None, "", "0", "null", 'é\n"', None]
        def on_list(request):
            page = cursors.index(request["params"].get("cursor"))
            tools = [] if page == 2 else [{"name": f"t{page}"}]
            reply(request, tools=tools, nextCursor=cursors[page + 1])
        "#,
    );
    assert_eq!(names(&server.tools().await.unwrap()), ["s__t0", "s__t1", "s__t3", "s__t4"]);
    let pages = server.received_of("tools/list");
    let cursors: Value = pages.iter().map(|page| page["params"]["cursor"].clone()).collect();
    assert_eq!(cursors, json!([null, "", "0", "null", "é\n\""]));
}

#[tokio::test]
async fn a_cursor_that_loops_is_an_error() {
    let server = Scripted::new(
        r#"
        def on_list(request):
            reply(request, tools=[], nextCursor="b" if request["params"].get("cursor") == "a" else "a")
        "#,
    );
    fails(server.tools().await, Malformed, "cursor that loops");
    assert_eq!(server.received_of("tools/list").len(), 3);
}

#[tokio::test]
async fn a_malformed_tool_is_dropped_with_a_warning() {
    let server = Scripted::new(
        r#"
        TOOLS = [{"name": "a"}, 7, {}, {"name": 1}, {"name": "bad", "inputSchema": "x"},
                 {"name": "a", "description": "twin"}, {"name": "b", "description": None}]
        "#,
    );
    let tools = server.tools().await.unwrap();
    assert_eq!((names(&tools), tools[0].description()), (vec!["s__a", "s__b"], ""));
    assert_eq!(logs().matches("WARN").count(), 5);
    assert!(logs().contains("dropped the tool \"bad\": its inputSchema"), "{}", logs());
}

#[tokio::test]
async fn only_the_first_dropped_tools_get_a_warning_each() {
    let server = Scripted::new(r#"TOOLS = [{"name": "a"}] + [{}] * 100"#);
    assert_eq!(names(&server.tools().await.unwrap()), ["s__a"]);
    assert_eq!(logs().matches("WARN").count(), 11);
    assert!(logs().contains("dropped 90 more of its tools"), "{}", logs());
}

#[tokio::test]
async fn awkward_names_each_get_a_legal_one_and_stay_callable() {
    let script = r#"
        TOOLS = [{"name": n} for n in ["a.b", "a/b", "a_b", "x__y", "l" * 100, "l" * 99 + "m", "é"]]
    "#;
    let server = Scripted::new(script);
    let tools = server.tools().await.unwrap();
    assert_eq!(names(&tools).into_iter().collect::<HashSet<_>>().len(), 7);
    for tool in &tools {
        let legal = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
        assert!(tool.name().len() <= 64 && tool.name().bytes().all(legal), "{tool:?}");
        assert_eq!(call(tool, json!({})).await.unwrap().content, tool.upstream_name());
    }
    assert_eq!(server.received_of("tools/call")[1]["params"]["name"], "a/b");

    let mut unnamed = Scripted::new(script);
    unnamed.config.name.clear();
    let tools = unnamed.tools().await.unwrap();
    assert_eq!((&names(&tools)[..2], tools[0].server()), (&["a.b", "a/b"][..], "python3"));
}

#[tokio::test]
async fn merged_servers_cannot_take_each_others_names() {
    let mut short = Scripted::new(r#"TOOLS = [{"name": "b__c"}, {"name": "d"}]"#);
    let mut long = Scripted::new(r#"TOOLS = [{"name": "c"}]"#);
    (short.config.name, long.config.name) = ("a".into(), "a__b".into());
    let apart = [short.tools().await.unwrap(), long.tools().await.unwrap()].concat();
    assert_eq!(names(&apart), ["a__b__c", "a__d", "a__b__c"]);

    let merged = merge(apart.clone());
    let [first, "a__d", second] = names(&merged)[..] else { panic!("{merged:?}") };
    assert!(first != second && ![first, second].contains(&"a__b__c"));
    assert_eq!(names(&merge(apart.into_iter().rev())), [second, "a__d", first]);
    call(&merged[2], json!({})).await.unwrap();
    assert_eq!(long.received_of("tools/call")[0]["params"]["name"], "c");
    assert!(short.received_of("tools/call").is_empty());
}

#[tokio::test]
async fn filters_use_the_servers_names_and_disabled_wins() {
    let mut server = Scripted::new(r#"TOOLS = [{"name": n} for n in ["a.1", "b", "c"]]"#);
    server.config.enabled_tools = Some(vec!["a.1".into(), "b".into(), "s__c".into()]);
    server.config.disabled_tools = vec!["b".into()];
    let tools = server.tools().await.unwrap();
    assert_eq!(tools.iter().map(|tool| tool.upstream_name()).collect::<Vec<_>>(), ["a.1"]);
    server.config.enabled_tools = Some(Vec::new());
    assert!(server.tools().await.unwrap().is_empty());
}

#[tokio::test]
async fn hints_grants_and_overrides_all_reach_every_tool() {
    let mut server = Scripted::new(
        r#"
        TOOLS = [
            {"name": "look", "annotations": {"readOnlyHint": True, "openWorldHint": False}},
            {"name": "wipe", "annotations": {"destructiveHint": True, "openWorldHint": True}},
        ]
        "#,
    );
    let rate = async |server: &Scripted| {
        let tools = server.tools().await.unwrap();
        let rate = |tool: &Arc<dyn Tool>| {
            let Capabilities { untrusted_input, external_send, destructive, .. } =
                tool.capabilities();
            [untrusted_input, external_send, destructive, tool.read_only()].map(u8::from)
        };
        tools.iter().map(rate).collect::<Vec<_>>()
    };
    assert_eq!(rate(&server).await, [[0, 0, 0, 1], [1, 1, 1, 0]]);
    server.config.capabilities.untrusted_input = true;
    assert_eq!(rate(&server).await, [[1, 0, 0, 1], [1, 1, 1, 0]]);
    server.policy.network = true;
    assert_eq!(rate(&server).await, [[1, 1, 0, 1], [1, 1, 1, 0]]);
    server.config.capabilities.destructive = true;
    assert_eq!(rate(&server).await, [[1, 1, 1, 0], [1, 1, 1, 0]]);
}

#[tokio::test]
async fn a_server_without_tools_lists_none_unless_it_declared_some() {
    let refuse = r#"on_list = lambda r: send(id=r["id"], error={"code": -32601, "message": "?"})"#;
    fails(Scripted::new(refuse).tools().await, Rejected, "error -32601");
    let undeclared = Scripted::new(&format!("{refuse}; on_initialize = reply"));
    assert!(undeclared.tools().await.unwrap().is_empty());
}

#[tokio::test]
async fn silence_or_death_is_no_tools_list_response() {
    let dying = Scripted::new("on_list = lambda request: sys.exit(4)");
    fails(dying.tools().await, NoToolList, "no 'tools/list' response: it ended with exit status 4");
    let mut silent = Scripted::new("on_list = lambda request: None");
    silent.config.startup_timeout = Duration::from_secs(3);
    fails(silent.tools().await, NoToolList, "no 'tools/list' response: timed out");
}

#[tokio::test]
async fn a_change_of_tools_is_heard_and_the_next_listing_shows_it() {
    let server = Scripted::new(
        r#"
        def on_call(request, arguments):
            TOOLS.append({"name": "new"})
            send(method="notifications/tools/list_changed")
            reply(request)
        "#,
    );
    let (tool, client) = server.start().await;
    let mut changes = client.tool_changes();
    call(&tool, json!({})).await.unwrap();
    assert!(changes.changed().await);
    assert_eq!(names(&client.list_tools().await.unwrap()), ["s__work", "s__new"]);
    client.close().await;
    assert!(!changes.changed().await);
}
