//! Each exit code of a local server, beside a control that passes.

use mecha_harness::scripted::{Fault, Script, Step};
use mecha_tests::{Scene, peers, ran};
use serde_json::json;

use crate::{assert_failed, assert_passed, check, check_scripted, notes};

#[test]
fn a_server_that_misbehaves_fails_and_passes_once_it_stops() {
    let Some(()) = peers::native() else { return };
    let scene = Scene::new();
    let only_an_id = || Fault::Reply(json!({}));
    let result = |result| Fault::Reply(json!({"result": result}));
    for (step, fault, code, words) in [
        (Step::Start, Fault::Crash(3), 8, "could not be started"),
        (Step::Initialize, only_an_id(), 12, "no 'result' object"),
        (Step::List, only_an_id(), 12, "no 'result' object"),
        (Step::List, result(json!({"tools": []})), 14, "lists no tool"),
        (Step::call("read"), result(json!({"content": [], "isError": true})), 18, "read call"),
    ] {
        let server = notes().once(step, fault).install(&scene.workspace);
        let flags = if code == 18 { "--read-tool read" } else { "" };
        assert_failed(check_scripted(&scene, flags, &server), code, words);
        server.assert_misbehaved();
        assert_passed(check_scripted(&scene, flags, &server), "notes");
    }
}

#[test]
fn a_reply_that_is_sent_ahead_counts_for_nothing() {
    let Some(()) = peers::native() else { return };
    let cases = [
        (Step::Initialize, 9, "no 'initialize' response"),
        (Step::List, 10, "no 'tools/list' response"),
    ];
    std::thread::scope(|scope| {
        for (step, code, words) in cases {
            scope.spawn(move || {
                let scene = Scene::new();
                let server = notes().always(step, Fault::AnswerAhead).install(&scene.workspace);
                assert_failed(check_scripted(&scene, "--timeout 5", &server), code, words);
                server.assert_misbehaved();
                let control = notes().install(&scene.workspace);
                assert_passed(check_scripted(&scene, "--timeout 5", &control), "notes");
            });
        }
    });
}

#[test]
fn each_expectation_fails_where_it_is_wrong_and_passes_where_it_is_right() {
    let Some(()) = peers::native() else { return };
    let scene = Scene::new();
    let server = notes().install(&scene.workspace);
    for (flag, right, wrong, code, words) in [
        ("--limit", "tools=2", "tools=1", 1, "over the limit"),
        ("--expect-server", "notes", "note", 13, "wrong server"),
        ("--name n --expect-tool read --expect-tool", "write", "send", 14, "missing expected tool"),
        ("--exact-tools", "write,read", "read", 15, "added write"),
        (
            "--exact-tools read,write --upstream-serves",
            "read,write",
            "read,x",
            16,
            "upstream drift",
        ),
    ] {
        assert_failed(check_scripted(&scene, &format!("{flag} {wrong}"), &server), code, words);
        assert_passed(check_scripted(&scene, &format!("{flag} {right}"), &server), "notes");
    }
}

#[test]
fn no_well_formed_tool_is_a_failure() {
    let Some(()) = peers::native() else { return };
    let scene = Scene::new();
    let broken = Script::new("notes").raw_tool(json!({"name": 7}), json!({}));
    let server = broken.clone().install(&scene.workspace);
    check_scripted(&scene, "", &server).failed(12, &["REJECTED", "no well-formed tool"]);
    let control = broken.tool("read", "").install(&scene.workspace);
    assert_passed(check_scripted(&scene, "", &control), "notes");
}

#[test]
fn an_expectation_that_would_have_no_effect_is_a_mistake() {
    let Some(()) = peers::native() else { return };
    let scene = Scene::new();
    let server = notes().install(&scene.workspace);
    for (flags, words) in [
        ("--require-auth", "not reached over HTTP"),
        ("--host-header here", "not reached over HTTP"),
        ("--read-args {}", "--read-tool"),
        ("--read-tool read --read-args [1]", "JSON object"),
        ("--exact-tools=", "is empty"),
        ("--upstream-serves read,,write", "is empty"),
        ("--expect-server=", "--expect-server"),
        ("--junit no/such/directory.xml", "--junit"),
    ] {
        check_scripted(&scene, flags, &server).failed(2, &[words]);
    }
    assert_eq!(server.starts(), 0);
    let flags = r#"--wait 0 --read-tool read --read-args {"day":1}"#;
    assert_passed(check_scripted(&scene, flags, &server), "notes");
    assert_eq!(server.calls("read"), [json!({"day": 1})]);
}

#[test]
fn the_server_is_confined_like_any_other() {
    let Some(()) = peers::native() else { return };
    let scene = Scene::new();
    let server = notes().install(&scene.workspace);
    let canary = scene.write(scene.home.join("canary"), "");
    let run = |flags: &str| {
        let mut command = check(&scene, flags);
        command.args(["--ro", &server.command_line()[0]]);
        command.args(["--", "sh", "-c", r#"test -e "$0" && exec "$@""#]).arg(&canary);
        ran(command.args(server.command_line()))
    };
    assert_passed(run(&format!("--ro {}", canary.display())), "notes");
    run("").failed(8, &["REJECTED"]);
}
