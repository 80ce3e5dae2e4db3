//! Which versions are installed: those of the lock, and otherwise those that are old enough.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use mecha_harness::ran;
use serde_json::{Value, json};

use crate::user::{User, assert_has, printed};

/// An age in hours that is old enough.
const OLD: u32 = 1000;
const CALL: &str = "call s__versions --config mecha.toml";

fn release(user: &mut User, name: &str, version: &str, hours: u32, requires: &[&str]) {
    let code = include_str!("served.py");
    user.publish(&json!([name, version, hours, requires, code]).to_string());
}

fn run(user: &User, line: &str) -> String {
    printed(&mut user.mecha_run(line))
}

#[test]
fn another_machine_gets_exactly_the_pinned_tree_or_refuses() {
    let Some(mut user) = User::new() else { return };
    user.scene.write("mecha.toml", "[servers.s]\ncommand = 'uvx'\nargs = ['s']");
    release(&mut user, "s", "1", OLD, &["dep", "windows; sys_platform == 'win32'"]);
    release(&mut user, "dep", "1", OLD, &[]);
    release(&mut user, "windows", "1", OLD, &[]);
    fs::write(user.file("dep-1-py3-none-macosx_11_0_arm64.whl"), "another platform's").unwrap();
    fs::copy(
        user.file(".dep-1-py3-none-any.whl"),
        user.file(".dep-1-py3-none-macosx_11_0_arm64.whl"),
    )
    .unwrap();
    run(&user, "pin --config mecha.toml");
    let text = fs::read_to_string(user.scene.workspace.join("mecha.lock")).unwrap();
    let lock: Value = serde_json::from_str(&text).unwrap();
    let tree = &lock["pins"]["mecha.toml"]["s"]["package"]["tree"]["packages"];
    assert_eq!(tree["dep"]["hashes"].as_array().unwrap().len(), 2, "{text}");
    assert_eq!(tree["windows"]["marker"], "sys_platform == 'win32'");
    assert!(!text.contains(&user.host));

    let store = user.scene.home.join(".cache/mecha");
    fs::remove_dir_all(&store).unwrap();
    release(&mut user, "dep", "2", OLD, &[]);
    assert_eq!(run(&user, CALL), "dep 1, s 1");

    fs::remove_dir_all(&store).unwrap();
    release(&mut user, "dep", "1", OLD, &["windows"]);
    let refused = ran(&mut user.mecha_run(CALL));
    assert_eq!(refused.code, Some(15), "{}", refused.err);
    assert_has(&run(&user, "upgrade --yes --config mecha.toml"), "\n+dep 2 #");
    assert_eq!(run(&user, CALL), "dep 2, s 1");
}

#[test]
fn a_release_that_is_an_hour_old_waits_unless_an_exact_version_needs_it() {
    let Some(mut user) = User::new() else { return };
    for (version, hours) in [("1", OLD), ("2", 48), ("3", 1)] {
        release(&mut user, "dep", version, hours, &[]);
    }
    release(&mut user, "new", "1", 1, &[]);
    release(&mut user, "s", "1", OLD, &["dep"]);
    release(&mut user, "s", "2", 1, &["dep", "new", "extra"]);

    let chosen = ran(&mut user.mecha_run("call versions -- uvx s@latest"));
    assert_eq!((chosen.out.trim(), chosen.err.contains("dates")), ("dep 2, s 1", false));
    // The index has no date for `extra`.
    let exact = ran(&mut user.mecha_run("call versions -- uvx s@2"));
    assert_eq!(exact.out.trim(), "dep 2, extra 1.0, new 1, s 2", "{}", exact.err);
    assert_eq!(exact.err.matches("no release dates").count(), 1);
    assert_has(&user.refusal("uvx new"), "--min-release-age 0");
    let mut stricter = user.mecha_run("call versions -- uvx s");
    assert_eq!(printed(stricter.env("UV_EXCLUDE_NEWER", "7 days")), "dep 1, s 1");
}

#[test]
fn a_failed_upgrade_changes_nothing_and_a_running_server_works_through_any() {
    let Some(mut user) = User::new() else { return };
    release(&mut user, "s", "1", OLD, &[]);
    let mut running = user.mecha_run("-- uvx s");
    let mut running = running.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut input, output) = (running.stdin.take().unwrap(), running.stdout.take().unwrap());
    let mut replies = BufReader::new(output).lines();
    let mut ask = move || {
        writeln!(input, r#"{{"id": 1, "method": "tools/call"}}"#).unwrap();
        assert_has(&replies.next().unwrap().unwrap(), r#""text": "s 1""#);
    };
    ask();

    user.publish(&json!(["s", "2", OLD, [], "raise SystemExit(3)"]).to_string());
    let failed = ran(&mut user.mecha_run("upgrade --yes -- uvx s"));
    assert_has(&failed.err, "the version in use stays");
    assert_eq!(run(&user, "call versions -- uvx s"), "s 1");

    release(&mut user, "s", "3", OLD, &[]);
    run(&user, "upgrade --yes -- uvx s");
    assert_eq!(run(&user, "call versions -- uvx s"), "s 3");
    ask();
    drop(ask);
    assert!(running.wait().unwrap().success());
}

#[test]
fn uv_run_waits_for_a_new_release_too() {
    let Some(mut user) = User::new() else { return };
    release(&mut user, "s", "1", OLD, &[]);
    release(&mut user, "s", "2", 1, &[]);
    assert_eq!(run(&user, "call versions -- uv run --with s s"), "s 1");
    assert_eq!(run(&user, "call versions --min-release-age 0 -- uv run --with s>0 s"), "s 2");
}
