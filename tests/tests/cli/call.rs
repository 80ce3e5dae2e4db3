//! `mecha-run call`.

use std::process::Stdio;

use rustix::process::Signal;
use serde_json::json;

use crate::run::{
    Ran, SECRET, SERVER, assert_inert, command, entry, marked, run, scene, signal, wait_for,
};

#[test]
fn arguments_come_from_the_command_line_from_standard_input_or_not_at_all() {
    let scene = scene();
    assert_eq!(
        run(&scene, &format!(r#"call echo {{"a":1}} {SERVER}"#)).exits(0).stdout,
        r#"{"a": 1}"#
    );
    assert_eq!(run(&scene, &format!("call echo {SERVER}")).exits(0).stdout, "{}");
    let fed =
        Ran::fed(&mut command(&scene, &format!("call echo - {SERVER}")), "{\n\"b\": 2\r\n}\n");
    assert_eq!(fed.exits(0).stdout, r#"{"b": 2}"#);
    assert!(marked(&scene, "one.closed"), "the server must get to see EOF");
}

#[test]
fn bad_arguments_start_nothing_and_are_not_quoted() {
    let scene = scene();
    run(&scene, &format!("call echo {{\"a\":{SECRET}}} {SERVER}")).fails(2, "not valid JSON");
    run(&scene, &format!("call echo \"{SECRET}\" {SERVER}")).fails(2, "a JSON object");
    assert!(!marked(&scene, "one.started"));
}

#[test]
fn big_numbers_and_unknown_fields_survive_both_ways() {
    let scene = scene();
    let big = "1000000000000000000000000000001";
    let raw = run(&scene, &format!("call structured --json {SERVER}")).exits(0).stdout;
    assert_eq!(
        raw,
        format!(
            "{{\"content\": [], \"structuredContent\": {{\"n\": {big}}}, \"x-extra\": true}}\n"
        )
    );
    assert!(run(&scene, &format!("call structured {SERVER}")).exits(0).stdout.contains(big));
    assert!(
        run(&scene, &format!("call echo {{\"n\":{big}}} {SERVER}")).exits(0).stdout.contains(big)
    );
}

#[test]
fn every_kind_of_content_prints_something() {
    let scene = scene();
    let printed = |result: serde_json::Value| {
        let arguments = json!({"result": result}).to_string();
        Ran::fed(&mut command(&scene, &format!("call echo - {SERVER}")), &arguments).exits(0)
    };
    let image = json!({"type": "image", "data": "AAAAAA==", "mimeType": "image/png"});
    let all = printed(json!({"structuredContent": {"n": 1}, "content": [
        {"type": "text", "text": "a chart:"},
        image,
        {"type": "audio", "data": "AAAA", "mimeType": "audio/wav"},
        {"type": "resource_link", "uri": "file:///a", "name": "a"},
        {"type": "resource", "resource": {"uri": "file:///b", "text": "inside b"}},
        {"type": "resource", "resource": {"uri": "file:///c", "blob": "AA=="}},
        {"type": "hologram"},
    ]}));
    let expected = "a chart:\n[image: image/png]\n[audio: audio/wav]\n[resource: file:///a]\n\
        inside b\n[resource: file:///c]\n{\"type\": \"hologram\"}";
    assert_eq!(all.says("`--json` prints the 4 bytes of the image, in base64").stdout, expected);
    let textless = printed(json!({"content": [image], "structuredContent": {"n": 1}}));
    assert_eq!(textless.stdout, "{\"n\": 1}\n[image: image/png]");
    assert_eq!(printed(json!({"toolResult": 42})).stdout, r#"{"toolResult": 42}"#);
    assert_eq!(printed(json!({"content": [], "isError": false})).stdout, "");
}

#[test]
fn a_tools_own_error_is_printed_and_exits_with_1() {
    let scene = scene();
    assert_eq!(run(&scene, &format!("call fail {SERVER}")).exits(1).stdout, "it broke");
    assert_eq!(run(&scene, &format!("call fail --json {SERVER}")).exits(1).json()["isError"], true);
}

#[test]
fn a_call_that_gets_no_answer_fails_with_the_cause() {
    let scene = scene();
    let died = run(&scene, &format!("call die {SERVER}")).fails(1, "exit status 7");
    assert!(!died.stderr.contains("help:"), "{died:?}");
    run(&scene, &format!("call hang --call-timeout 1 {SERVER}")).fails(1, "--call-timeout");
}

#[test]
fn no_such_tool_names_the_nearest_and_calls_nothing() {
    let scene = scene();
    run(&scene, &format!("call ecoh {SERVER}")).fails(14, r#" help: the nearest name is "echo""#);
    run(&scene, &format!("call echo --name n {SERVER}")).fails(14, r#""n__echo""#);
    assert!(!marked(&scene, "one.called"));
}

#[test]
fn text_is_exact_for_a_program_and_inert_for_a_terminal() {
    let scene = scene();
    let line = format!("call hostile {SERVER}");
    assert_eq!(run(&scene, &line).exits(0).stdout, "\x1b]0;title\x07red\x1b[31m\u{9b}2J\u{202e}!");

    let on_terminal = |line: &str| {
        let mut python = scene.command("python3");
        python
            .args(["-c", "import pty, sys; pty.spawn(sys.argv[1:])"])
            .arg(mecha_tests::mecha_run());
        python.args(line.split(' ')).stdin(Stdio::piped()).stdout(Stdio::piped());
        Ran::of(&mut python).exits(0).stdout
    };
    assert_eq!(on_terminal(&line), "red!\r\n");
    let json = on_terminal(&format!("call hostile --json {SERVER}"));
    assert!(json.contains("red"), "{json}");
    assert_inert(&json);
}

#[test]
fn a_signal_closes_the_server_gracefully() {
    for (sent, code) in [(Signal::INT, 130), (Signal::TERM, 143)] {
        let scene = scene();
        let child = command(&scene, &format!("call hang {SERVER}")).spawn().unwrap();
        wait_for(&scene.workspace.join("one.called"));
        signal(&child, sent);
        Ran::end_of(child).exits(code);
        assert!(marked(&scene, "one.closed"), "the server must get to see EOF");
    }
}

#[test]
fn a_signal_during_the_start_leaves_no_server() {
    let scene = scene();
    let script = "mkfifo alive; exec 3<>alive; touch started; exec sleep 600";
    let child = command(&scene, "call x --backend none -- sh -c").arg(script).spawn().unwrap();
    wait_for(&scene.workspace.join("started"));
    let mut alive = std::fs::File::open(scene.workspace.join("alive")).unwrap();
    signal(&child, Signal::TERM);
    Ran::end_of(child).exits(143);
    let (gone, heard) = std::sync::mpsc::channel();
    std::thread::spawn(move || gone.send(std::io::copy(&mut alive, &mut std::io::sink()).is_ok()));
    assert_eq!(heard.recv_timeout(std::time::Duration::from_secs(60)), Ok(true));
}

#[test]
fn only_a_server_that_could_own_the_tool_is_started() {
    let scene = scene();
    scene.write(
        "m.toml",
        entry("a") + &entry("ab") + "[servers.broken]\ncommand = 'python3'\nenv.A.env = 'UNSET'",
    );
    let ran = run(&scene, "call ab__echo --config m.toml").exits(0);
    assert_eq!(ran.stderr, "");
    assert!(marked(&scene, "ab.called") && !marked(&scene, "a.started"));
    run(&scene, "call broken__x --config m.toml").fails(2, "UNSET");
    run(&scene, "call zz__echo --config m.toml").fails(14, "SERVER__TOOL");
    assert!(!marked(&scene, "a.started"));
}

#[test]
fn every_listed_name_reaches_its_own_server() {
    let scene = scene();
    let long = "x".repeat(70);
    let names = ["a", "a__b", "Team Notes", "Team.Notes", &format!("{long}1"), &format!("{long}2")];
    scene
        .write("m.toml", names.map(|name| entry(name) + "enabled_tools = ['who.am/i']\n").concat());
    let listing = run(&scene, "tools --json --config m.toml").exits(0).json();
    let tools = listing["tools"].as_array().unwrap();
    assert_eq!(tools.len(), names.len());
    for (tool, server) in tools.iter().zip(names) {
        let name = tool["name"].as_str().unwrap();
        assert_eq!(run(&scene, &format!("call {name} --config m.toml")).exits(0).stdout, server);
    }
}

#[test]
fn a_filtered_tool_and_a_disabled_server_cannot_be_called() {
    let scene = scene();
    scene.write(
        "m.toml",
        entry("a") + "disabled_tools = ['echo']\n" + &entry("off") + "enabled = false",
    );
    run(&scene, "call a__echo --config m.toml").fails(14, "a__echo");
    run(&scene, "call off__echo --config m.toml").fails(14, "is disabled");
    assert!(!marked(&scene, "a.called") && !marked(&scene, "off.started"));
}
