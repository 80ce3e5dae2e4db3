//! Each fault, seen on the wire or by a client, beside the same server without it.

use std::fs::File;
use std::time::{Duration, Instant};

use mecha::mcp::McpErrorKind;
use mecha::tool::ToolCtx;
use mecha_harness::scripted::{Fault, Script, Scripted, Step};
use mecha_harness::{Ran, Scene, TestServer, assert_has, backends, ran};
use serde_json::{Value, json};

use crate::failure;

const NEVER: Duration = Duration::from_secs(3600);

fn notes() -> Script {
    Script::new("notes").tool("read", "rain")
}

/// Sends requests with the ids 101 and on, all at once.
fn talk(scene: &Scene, scripted: &Scripted, methods: &[&str]) -> (Ran, Vec<Value>) {
    let request = |(id, method)| {
        format!("{}\n", json!({"id": id, "method": method, "params": {"name": "read"}}))
    };
    let input = scene.write("input", (101..).zip(methods).map(request).collect::<String>());
    let (program, args) = scripted.command_line().split_first().unwrap();
    let ran = ran(scene.command(program).args(args).stdin(File::open(input).unwrap()));
    let line = |line: &str| serde_json::from_str(line).unwrap_or(line.into());
    let lines = ran.out.lines().map(line).collect();
    (ran, lines)
}

#[tokio::test]
async fn it_serves_and_keeps_its_record_on_every_backend() {
    for backend in backends::confining().into_iter().chain([backends::none()]) {
        let (server, record) =
            TestServer::scripted(&backend, notes().once(Step::call("read"), Fault::Crash(7)));
        let first = server.start().await;
        assert_eq!(first.client().report().backend, backend.policy.kind);
        assert!(!record.has_misbehaved());
        let error = first.try_call("read", json!({"try": 1})).await.unwrap_err();
        assert_eq!(error.exit().and_then(|exit| exit.code), Some(7), "{error}");
        record.assert_misbehaved();

        let second = server.start().await;
        assert_eq!(second.call("read", json!({"try": 2})).await.content, "rain");
        assert_eq!(record.calls("read"), [json!({"try": 1}), json!({"try": 2})]);
        assert_eq!(record.starts(), 2);
        second.client().close().await;
    }
}

#[test]
fn each_fault_of_a_reply_is_on_the_wire_once() {
    let good = |id| json!({"jsonrpc": "2.0", "id": id, "result": {"content": [{"type": "text", "text": "rain"}]}});
    let rejected = json!({"jsonrpc": "2.0", "id": 101, "error": {"code": -1, "message": "no"}});
    for (fault, mut expected, log) in [
        (Fault::Silence, vec![], ""),
        (Fault::Delay(NEVER), vec![], ""),
        (Fault::Noise("hello".into()), vec![json!("hello"), good(101)], ""),
        (Fault::Log("hello".into()), vec![good(101)], "hello"),
        (Fault::Reject(-1, "no".into()), vec![rejected], ""),
        (Fault::Reply(json!({})), vec![json!({"jsonrpc": "2.0", "id": 101})], ""),
        (Fault::AnswerTwice, vec![good(101), good(101)], ""),
    ] {
        let scene = Scene::new();
        let scripted = notes().once(Step::call("read"), fault.clone()).install(&scene.workspace);
        let (ran, lines) = talk(&scene, &scripted, &["tools/call", "tools/call"]);
        expected.push(good(102));
        assert_eq!((lines, ran.err.as_str()), (expected, log), "{fault:?}");
        scripted.assert_misbehaved();
    }
}

#[test]
fn an_answer_ahead_goes_to_guessed_ids_and_the_request_gets_none() {
    let steps =
        [(Step::Initialize, "serverInfo"), (Step::List, "tools"), (Step::call("read"), "content")];
    for (index, (step, member)) in steps.into_iter().enumerate() {
        let scene = Scene::new();
        let scripted = notes().always(step, Fault::AnswerAhead).install(&scene.workspace);
        let (_, lines) = talk(&scene, &scripted, &["initialize", "tools/list", "tools/call"]);
        let answers = |id: Value| {
            lines.iter().any(|line| line["id"] == id && line["result"].get(member).is_some())
        };
        assert!(
            answers(json!(1)) && answers(json!("2")) && !answers(json!(101 + index)),
            "{lines:?}"
        );
        assert_eq!(lines[index]["id"], 0, "it comes before the request is read");
        assert_eq!(lines.iter().filter(|line| line["id"].as_u64() > Some(100)).count(), 2);
        scripted.assert_misbehaved();
    }
}

#[test]
fn drift_changes_the_next_list_and_is_announced_unless_quiet() {
    let tools = || vec![json!({"name": "erase"})];
    for (fault, announced) in [(Fault::Drift(tools()), 1), (Fault::DriftQuietly(tools()), 0)] {
        let scene = Scene::new();
        let scripted = notes().once(Step::List, fault).install(&scene.workspace);
        let (_, lines) = talk(&scene, &scripted, &["tools/list", "tools/list", "tools/call"]);
        let (notices, replies) = lines.split_at(announced);
        assert!(notices.iter().all(|line| line["method"] == "notifications/tools/list_changed"));
        assert_eq!(replies[0]["result"]["tools"][0]["name"], "read");
        assert_eq!(replies[1]["result"]["tools"], json!(tools()));
        assert_eq!(replies[2]["error"]["code"], -32602);
    }
}

#[test]
fn it_can_fail_at_its_start_and_at_its_end() {
    for (step, replies) in [(Step::Start, 0), (Step::End, 1)] {
        let scene = Scene::new();
        let script = notes().always(step.clone(), Fault::Log("no key".into()));
        let scripted = script.always(step, Fault::Crash(3)).install(&scene.workspace);
        let (ran, lines) = talk(&scene, &scripted, &["ping"]);
        ran.failed(3, &["no key"]);
        assert_eq!((lines.len(), scripted.received().len()), (replies, replies));
    }
}

#[tokio::test]
async fn a_slow_reply_comes_late_and_a_cancellation_is_heard_meanwhile() {
    let pause = Duration::from_millis(200);
    let script = notes()
        .tool("hang", "")
        .always(Step::call("hang"), Fault::Delay(NEVER))
        .always(Step::call("read"), Fault::Delay(pause));
    let (server, record) = TestServer::scripted(&backends::none(), script);
    let server = server.start().await;
    let hang = server.client().list_tools().await.unwrap().pop().unwrap();
    let error = hang.call(json!({}), &ToolCtx { timeout: Some(pause), ..Default::default() }).await;
    assert_eq!(error.unwrap_err().kind(), McpErrorKind::Timeout);

    let began = Instant::now();
    assert_eq!(server.call("read", json!({})).await.content, "rain");
    assert!(began.elapsed() >= pause);
    assert!(record.received().iter().any(|message| message["method"] == "notifications/cancelled"));
    record.assert_misbehaved();
}

#[tokio::test]
async fn a_server_that_never_got_to_its_fault_does_not_pass_for_one_that_did() {
    let scene = Scene::new();
    let idle = notes().always(Step::List, Fault::Silence).install(&scene.workspace);
    talk(&scene, &idle, &["initialize"]);
    let said = failure(async move { idle.assert_misbehaved() }).await;
    assert_has(&said, r#"never got to Silence at List; starts: 1, received: ["initialize"]"#);

    let good = notes().install(&scene.workspace);
    assert!(!good.has_misbehaved());
    assert_has(&failure(async move { good.assert_misbehaved() }).await, "has no fault");

    let lost = notes().install(&Scene::new().workspace);
    assert_has(&failure(async move { drop(lost.calls("read")) }).await, "is lost");
}

#[tokio::test]
async fn it_does_not_serve_where_it_cannot_keep_its_record() {
    let Some(native) = backends::native() else { return };
    let (server, record) = TestServer::scripted(&native, notes());
    let error = server.policy(|policy| policy.read_only = true);
    assert_has(&error.try_start().await.unwrap_err().to_string(), "where the server may write");
    assert_eq!(record.starts(), 0);
}

#[test]
#[should_panic(expected = "Silence needs a request, and Start has none")]
fn a_fault_that_could_never_happen_is_refused() {
    drop(notes().always(Step::Start, Fault::Silence));
}

#[test]
#[should_panic(expected = "the script has Crash(1) at List already")]
fn a_repeated_fault_is_refused_since_one_record_would_stand_for_both() {
    drop(notes().once(Step::List, Fault::Crash(1)).once(Step::List, Fault::Crash(1)));
}
