//! A server's standard error reaches the client's log, and an unread log stops nothing.

use std::io::{BufRead, BufReader, PipeReader};

use rustix::process::Signal;
use serde_json::json;

use crate::client::Client;
use crate::site::{Site, assert_error, eventually};

#[test]
fn one_servers_log_is_relayed_as_it_is_but_redacted_and_inert() {
    let site = Site::of(&["a"]);
    let mut client =
        site.serve("--env API_KEY=s3cret --env MODE=ci --backend none -- python3 server.py a");
    // The last letter could be the start of the secret, and must not hold its line back.
    client.text("do", json!({"log": "  in ci\n\x1b]0;title\x07key s3cret works\n"}));
    eventually(|| client.stderr().ends_with("  in ci\nkey [REDACTED] works\n").then_some(()));
}

#[test]
fn among_several_each_line_has_its_servers_name_and_a_crash_shows_the_last() {
    let site = Site::of(&["a", "b"]);
    let mut client = site.serve("");
    client.text("a__do", json!({"log": "one\rnote: two\n"}));
    let reply = client.call("b__do", json!({"log": "FATAL: disk quota", "exit": 3}));
    assert_error(
        &reply,
        -32603,
        "exit status 3\nthe end of its standard error:\n  FATAL: disk quota",
    );
    for line in ["[a] onenote: two\n", "[b] FATAL: disk quota\n"] {
        eventually(|| client.stderr().contains(line).then_some(()));
    }
}

#[test]
fn a_lone_server_can_imitate_neither_a_note_nor_an_event() {
    let site = Site::of(&["a"]);
    for (flags, line) in [("", "note: x\n"), ("", " help: x\n"), ("--events /dev/stderr ", "{}\n")]
    {
        let mut client = site.serve(&format!("{flags}--backend none -- python3 server.py a"));
        client.text("do", json!({"log": line}));
        eventually(|| client.stderr().contains(&format!("] {line}")).then_some(()));
    }
}

const LINES: usize = 20_000;

/// A gateway whose server has logged more than a pipe and the queue hold, and that unread pipe.
fn flooded(site: &Site, flags: &str) -> (Client, PipeReader) {
    let (unread, stderr) = std::io::pipe().unwrap();
    let mut client = Client::logging_to(site.command(flags), Some(stderr.into()));
    client.result("initialize", json!({}));
    client.text("a__do", json!({"log": "a line of the log\n", "times": LINES}));
    (client, unread)
}

#[test]
fn an_unread_log_stops_neither_calls_nor_notes_nor_events_nor_sigterm() {
    let site = Site::of(&["a", "b"]);
    let (mut client, _unread) = flooded(&site, "--events /dev/stderr");
    // A result that is no message makes a note.
    assert_error(&client.call("a__do", json!({"raw": "{"})), -32603, "not one line of JSON");
    assert_eq!(client.text("b__do", json!({})), "b");
    client.signal(Signal::TERM);
    assert_eq!(client.exit_code(), Some(0));
}

#[test]
fn each_line_is_either_written_or_counted() {
    let site = Site::of(&["a", "b"]);
    let (_client, unread) = flooded(&site, "");
    let (mut written, mut dropped) = (0, 0);
    let mut lines = BufReader::new(unread).lines().map(Result::unwrap);
    while written + dropped < LINES {
        let line = lines.next().unwrap();
        match line.strip_prefix("note: lines dropped while standard error was not read: ") {
            Some(count) => dropped += count.parse::<usize>().unwrap(),
            None => written += usize::from(line == "[a] a line of the log"),
        }
    }
    assert!(written + dropped == LINES && written > 10_000 && dropped > 0, "{written} {dropped}");
}

#[test]
fn a_flood_of_log_crowds_out_no_event() {
    let site = Site::of(&["a", "b"]);
    let (mut client, unread) = flooded(&site, "--events /dev/stderr");
    assert_eq!(client.text("b__do", json!({})), "b");
    let lines = BufReader::new(unread).lines().map(Result::unwrap);
    let mut waiting = lines.take_while(|line| !line.starts_with("note: lines dropped"));
    assert!(waiting.any(|line| line.starts_with('{')
        && line.contains(r#""server":"b""#)
        && line.contains(r#""tool""#)));
}
