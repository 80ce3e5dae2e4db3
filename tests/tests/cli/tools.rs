//! `mecha-run tools`.

use mecha_harness::scripted::{Fault, Script, Step};
use serde_json::json;

use crate::run::{Ran, SERVER, assert_inert, command, marked, run, scene};

#[test]
fn json_has_the_documented_shape() {
    let scene = scene();
    let listing = run(&scene, &format!("tools --json --name fs {SERVER}")).exits(0).json();
    let expected = json!({
        "name": "fs__echo", "server": "fs", "upstream_name": "echo",
        "description": "Say it back.\nAt length.", "inputSchema": {"type": "object"},
        "read_only": true, "confined": false, "remote": false,
        "capabilities": {"private_data": true, "untrusted_input": false, "external_send": false, "destructive": false},
    });
    assert_eq!(listing["tools"][0], expected);
    assert_eq!(listing["tools"][1]["capabilities"]["destructive"], true);
    assert!(marked(&scene, "one.closed"), "the server must get to see EOF");
}

#[test]
fn without_a_name_tools_keep_their_own() {
    let listing = run(&scene(), &format!("tools --json {SERVER}")).exits(0).json();
    assert_eq!(listing["tools"][8]["name"], "who.am/i");
}

#[test]
fn the_table_has_a_line_for_each_tool_and_marks_an_unconfined_server() {
    let table = run(&scene(), &format!("tools {SERVER}")).exits(0).stdout;
    let row = |name| table.lines().find(|line| line.trim_start().starts_with(name)).unwrap();
    assert!(row("echo").contains("read_only") && row("echo").contains("Say it back."), "{table}");
    assert!(row("erase").contains("destructive") && row("erase").contains("red"), "{table}");
    assert!(table.contains("unconfined") && !table.contains("\nAt length"), "{table}");
    assert_inert(&table);
}

#[test]
fn json_keeps_a_hostile_description_whole_and_escaped() {
    let ran = run(&scene(), &format!("tools --json {SERVER}")).exits(0);
    assert_inert(&ran.stdout);
    assert_eq!(
        ran.json()["tools"][1]["description"],
        "\x1b]0;title\x07red\x1b[31m\u{9b}2J\u{202e}!"
    );
}

#[test]
fn a_crash_at_the_start_shows_the_servers_words_without_secret_or_escapes() {
    let ran = run(&scene(), &format!("tools --env TOKEN {SERVER} crash"));
    assert_inert(&ran.fails(8, "exit status 1").says("bad token [REDACTED]").stderr);
}

#[test]
fn each_kind_of_failure_has_its_code() {
    let scene = scene();
    run(&scene, "tools --backend none -- no-such-program").fails(8, "no-such-program");
    for (timeout, step, fault, code, words) in [
        (5, Step::Initialize, Fault::Silence, 9, "no 'initialize' response"),
        (5, Step::List, Fault::Silence, 10, "no 'tools/list' response"),
        (60, Step::List, Fault::Reply(json!({"result": 42})), 12, "no 'result' object"),
    ] {
        let server = Script::new("one").always(step, fault).install(&scene.workspace);
        let line = format!("tools --startup-timeout {timeout} --backend none --");
        Ran::of(command(&scene, &line).args(server.command_line())).fails(code, words);
        server.assert_misbehaved();
    }
}

#[test]
fn a_limit_is_set_by_flag_and_named_when_passed() {
    let ran = run(&scene(), &format!("tools --limit tools=2 {SERVER}")).says("limit").says("tools");
    assert!(ran.code != Some(0) && ran.stdout.is_empty(), "{ran:#?}");
}

#[test]
fn a_closed_pipe_is_no_error_and_a_full_disk_is_one() {
    let scene = scene();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let ran = Ran::of(command(&scene, &format!("tools {SERVER}")).stdout(writer)).exits(0);
    assert_eq!(ran.stderr, "");
    if cfg!(target_os = "linux") {
        let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
        Ran::of(command(&scene, &format!("tools {SERVER}")).stdout(full)).fails(1, "cannot write");
    }
}

#[test]
fn rust_log_gives_more_and_no_secret() {
    let scene = scene();
    let line = format!("tools --env TOKEN {SERVER} chatty");
    assert_eq!(run(&scene, &line).exits(0).stderr, "");
    Ran::of(command(&scene, &line).env("RUST_LOG", "trace"))
        .exits(0)
        .says("debug: ")
        .says("my token is [REDACTED]");
}
