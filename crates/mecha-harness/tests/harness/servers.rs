//! Starting, calling and judging a server.

use std::fs;

use mecha::mcp::McpErrorKind;
use mecha_harness::scripted::Script;
use mecha_harness::{Scene, TestServer, assert_has, backends, wait};
use serde_json::json;

use crate::failure;

pub(crate) const SHELL_SERVER: [&str; 3] = ["sh", "-c", include_str!("server.sh")];

#[tokio::test]
async fn one_call_starts_it_confined_and_a_drop_removes_all() {
    let Some(_) = backends::native() else { return };
    let server = mecha_harness::start(SHELL_SERVER).await;
    assert!(server.client().report().confined());
    assert_eq!(server.call("save", json!({})).await.content, "saved");
    let root = server.scene().root.clone();
    assert!(root.join("workspace/note").exists());
    drop(server);
    let removed = move || wait::until("the scene is removed", || !root.exists());
    tokio::task::spawn_blocking(removed).await.unwrap();
}

#[test]
fn the_scene_goes_with_the_runtime_too() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let root = runtime.block_on(async {
        TestServer::command(SHELL_SERVER).on(&backends::none()).start().await.scene().root.clone()
    });
    drop(runtime);
    assert!(!root.exists());
}

#[tokio::test]
async fn a_server_gets_the_variables_that_it_names_and_never_the_real_home() {
    let server = TestServer::command(SHELL_SERVER)
        .on(&backends::none())
        .config(|server| server.env_passthrough = vec!["HOME".into(), "CARGO_PKG_NAME".into()]);
    server.start().await.call("save", json!({})).await;
    let Scene { home, workspace, .. } = server.scene();
    let expected =
        format!("{}\n{}\n\n", home.display(), std::env::var("CARGO_PKG_NAME").unwrap_or_default());
    assert_eq!(fs::read_to_string(workspace.join("note")).unwrap(), expected);
}

#[tokio::test]
async fn a_call_fails_the_test_on_an_error_result_and_names_the_tools_that_there_are() {
    let broken = json!({"content": [{"type": "text", "text": "disk full"}], "isError": true});
    let script = Script::new("notes").raw_tool(json!({"name": "save"}), broken);
    let server = TestServer::scripted(&backends::none(), script).0.start().await;
    assert!(server.try_call("save", json!({})).await.unwrap().is_error);
    let missing = server.try_call("safe", json!({})).await.unwrap_err();
    assert_eq!(missing.kind(), McpErrorKind::NotFound);
    assert_has(&missing.to_string(), r#"only ["save"]"#);
    assert_has(
        &failure(async move { drop(server.call("save", json!({})).await) }).await,
        "disk full",
    );
}
