//! `mecha-run check`. The finer cases are in the tests of `mecha-harness`.
#![allow(clippy::unwrap_used, reason = "this is how a test fails")]

mod codes;
mod configs;
mod guarded;
#[path = "../sdks/listener.rs"]
mod listener;
mod real;
mod reports;

use std::process::Command;

use mecha_harness::scripted::{Script, Scripted};
use mecha_tests::{Ran, Scene};

/// `mecha-run check` with these flags, which are split at spaces.
fn check(scene: &Scene, flags: &str) -> Command {
    let mut command = scene.mecha_run();
    command.arg("check").args(flags.split_whitespace());
    command
}

/// The same for a scripted server, which is confined as by default.
fn check_scripted(scene: &Scene, flags: &str, server: &Scripted) -> Ran {
    mecha_tests::ran(check(scene, flags).arg("--").args(server.command_line()))
}

fn notes() -> Script {
    Script::new("notes").tool("read", "milk").tool("write", "done")
}

/// It failed with this code, and one line that has these words, and printed nothing else.
#[track_caller]
fn assert_failed(ran: Ran, code: i32, words: &str) {
    let start = if code == 75 { "UNREACHABLE: " } else { "REJECTED: " };
    let is_one_line = ran.out.is_empty() && ran.err.lines().count() == 1;
    assert!(is_one_line && ran.err.starts_with(start), "{ran:#?}");
    ran.failed(code, &[words]);
}

#[track_caller]
fn assert_passed(ran: Ran, name: &str) {
    let out = ran.ok();
    assert!(out.starts_with(&format!("OK: {name}")) && out.lines().count() == 1, "{out}");
}
