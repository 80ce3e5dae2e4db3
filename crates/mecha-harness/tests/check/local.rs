//! The steps of a check, against a server on stdio.

use mecha::config::{Credentials, Definition};
use mecha::mcp::McpClient;
use mecha::sandbox::Sandbox;
use mecha_harness::Scene;
use mecha_harness::check::{self, Code, Contract, ReadCall, Setting, Verdict};
use mecha_harness::scripted::{Fault, Script, Scripted, Step};
use serde_json::{Value, json};

use crate::{assert_verdict, names};

pub(crate) struct Local {
    pub(crate) server: Scripted,
    pub(crate) definition: Definition,
    pub(crate) scene: Scene,
}

impl Local {
    pub(crate) fn new(script: Script) -> Self {
        let scene = Scene::new();
        let server = script.install(&scene.workspace);
        Self { definition: Definition::new(server.config(), Default::default()), server, scene }
    }

    pub(crate) async fn check(&self, contract: &Contract) -> Verdict {
        let setting = Setting { workspace: self.scene.workspace.clone(), ..Default::default() };
        check::server(&self.definition, contract, &setting).await
    }
}

pub(crate) fn notes() -> Script {
    Script::new("notes").tool("read", "milk").tool("write", "done")
}

fn reading(arguments: Value) -> Contract {
    Contract { read: Some(ReadCall::new("read", arguments)), ..Default::default() }
}

fn called(name: &str) -> Contract {
    Contract { server: Some(name.into()), ..Default::default() }
}

#[tokio::test]
async fn a_server_that_keeps_its_contract_passes_each_step_in_order() {
    let mut local = Local::new(notes());
    let contract = Contract { server: Some("notes".into()), ..reading(json!({"pin": "4711"})) };
    let verdict = local.check(&contract).await;
    let line = r#"OK: notes: protocol 2025-11-25; the expected server; 2 tools; read "read""#;
    assert_eq!(verdict.to_string(), line);
    let stages: Vec<_> = verdict.steps.iter().map(|step| step.stage.to_string()).collect();
    assert_eq!(stages, ["handshake", "identity", "tools", "read"]);
    assert_eq!(local.server.calls("read"), [json!({"pin": "4711"})]);
    let debug = format!("{contract:?}");
    assert!(debug.contains("\"read\"") && !debug.contains("4711"), "{debug}");

    local.definition.server.name = "mine".into();
    let verdict = local.check(&Contract::default()).await;
    assert_verdict(&verdict, Code::Ok, &[r#"OK: notes (server "mine"): "#]);
}

#[tokio::test]
async fn each_fault_of_the_wire_has_its_code() {
    let only_an_id = || Fault::Reply(json!({}));
    let result = |result| Fault::Reply(json!({"result": result}));
    let read = || Step::call("read");
    let failed = json!({"isError": true, "content": [{"type": "text", "text": "no\ndisk"}]});
    for (step, fault, code, words) in [
        (Step::Start, Fault::Crash(3), Code::NotStarted, "could not be started"),
        (Step::Initialize, only_an_id(), Code::Malformed, "no 'result' object"),
        (Step::List, only_an_id(), Code::Malformed, "no 'result' object"),
        (Step::List, Fault::Reject(-1, "busy".into()), Code::Malformed, "error -1: busy"),
        (Step::List, Fault::Crash(3), Code::NoToolList, "no 'tools/list' response"),
        (read(), result(failed), Code::ReadFailed, "reported an error: no disk"),
        (read(), result(json!({})), Code::ReadFailed, "no 'content'"),
        (read(), result(json!({"content": null})), Code::ReadFailed, "no 'content'"),
        (read(), result(json!({"structuredContent": {}})), Code::Ok, ""),
        (read(), Fault::Crash(3), Code::ReadFailed, "failed the read call: it ended"),
    ] {
        let local = Local::new(notes().always(step, fault));
        assert_verdict(&local.check(&reading(json!({}))).await, code, &[words]);
        local.server.assert_misbehaved();
    }
}

#[tokio::test]
async fn the_name_must_be_exactly_the_expected_one() {
    let local = Local::new(notes());
    let verdict = local.check(&called("note")).await;
    let line =
        r#"REJECTED: server "notes" is the wrong server: it calls itself "notes", not "note""#;
    assert_verdict(&verdict, Code::WrongServer, &[line]);
    assert_eq!(verdict.name.as_deref(), Some("notes"));

    let local = Local::new(notes().always(Step::Initialize, Fault::Reply(json!({"result": {}}))));
    assert_verdict(&local.check(&called("notes")).await, Code::WrongServer, &["gives no name"]);
}

#[tokio::test]
async fn a_secret_that_the_server_repeats_is_in_no_part_of_the_verdict() {
    let mut local = Local::new(Script::new("hunter2").tool("get-hunter2", ""));
    local.definition.server.name = "notes".into();
    local.definition.server.env.insert("TOKEN".into(), "hunter2".into());
    let exact = Contract { exact_tools: Some(names("get")), ..Default::default() };
    for contract in [Contract::default(), called("notes"), exact] {
        let verdict = local.check(&contract).await;
        assert!(verdict.to_string().contains("[REDACTED]"), "{verdict}");
        assert!(!format!("{verdict:?}").contains("hunter2"), "{verdict:?}");
    }
}

#[tokio::test]
async fn what_cannot_be_applied_is_a_mistake_and_is_never_ignored() {
    let local = Local::new(notes());
    let contracts = [
        ("--require-auth", Contract { require_auth: true, ..Default::default() }),
        ("--path-key-env", Contract { path_key_env: Some("KEY".into()), ..Default::default() }),
        ("--host-header", Contract { host_header: Some("here".into()), ..Default::default() }),
    ];
    for (flag, contract) in &contracts {
        assert_verdict(&local.check(contract).await, Code::Usage, &[flag]);
    }
    assert_eq!(local.server.starts(), 0);
    assert_verdict(&local.check(&reading(json!([]))).await, Code::Usage, &["JSON object"]);

    let (server, workspace) = (&local.definition.server, &local.scene.workspace);
    let client = McpClient::connect(server, &Sandbox::default(), workspace).await.unwrap();
    assert_verdict(&check::client(&client, &contracts[0].1).await, Code::Usage, &["--require"]);
    assert_verdict(&check::client(&client, &called("other")).await, Code::WrongServer, &[]);
    assert_verdict(&check::client(&client, &called("notes")).await, Code::Ok, &[]);
    client.ping().await.unwrap();
}

#[tokio::test]
async fn a_launch_is_held_to_the_rules_of_any_other() {
    let mut local = Local::new(notes());
    local.definition.server.limits.tools = 1;
    assert_verdict(&local.check(&Contract::default()).await, Code::Failed, &["limit"]);
    local.definition.credentials = Credentials::Supplied;
    local.definition.server.env_from.insert("MINE".into(), "PATH".into());
    assert_verdict(&local.check(&Contract::default()).await, Code::Usage, &["supplied"]);
    assert_eq!(local.server.starts(), 1);
    let verdict = Verdict::misconfigured("notes", "no command\n help: add one");
    let line = r#"REJECTED: server "notes" cannot be checked: no command; help: add one"#;
    assert_verdict(&verdict, Code::Usage, &[line]);
}

#[tokio::test]
async fn tools_that_change_during_the_check_are_judged_as_they_end_up() {
    let more = || Fault::Drift(vec![json!({"name": "read"}), json!({"name": "send"})]);
    let contract = Contract { exact_tools: Some(names("read write")), ..reading(json!({})) };
    let notice = json!({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"});
    let notice = || Fault::Noise(notice.to_string());
    let (list, read) = (|| Step::List, || Step::call("read"));
    for (script, code, words) in [
        (notes().once(list(), notice()), Code::Ok, ""),
        (notes().once(list(), notice()).once(list(), more()), Code::Differs, "added send"),
        (notes().once(read(), notice()).once(read(), more()), Code::Differs, "added send"),
        (notes().always(list(), notice()), Code::Differs, "during each of 8 listings"),
    ] {
        let local = Local::new(script);
        assert_verdict(&local.check(&contract).await, code, &[words]);
        local.server.assert_misbehaved();
    }
}
