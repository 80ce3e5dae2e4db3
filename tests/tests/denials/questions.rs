//! Asking for a host, with the official Python client.

use std::fs;

use mecha_harness::{assert_has, ran};
use mecha_tests::peers;
use serde_json::json;

use crate::hosts::lab;
use crate::lab::Lab;

const CONFIG: &str = "[servers.notes]\ncommand = 'python3'\nargs = ['server.py']\n";
const SITE: [&str; 2] = ["get", "http://site.test/"];
const SECOND: [&str; 2] = ["get", "http://second.test/"];

/// Each question and each result, in order.
fn converse(lab: &Lab, era: &str, serve: &str, calls: &[[&str; 2]], answers: &str) -> Vec<String> {
    let client = lab.world.scene.write("../client.py", include_str!("client.py"));
    let mut run = lab.command(peers::venv().unwrap().join("bin/python"));
    run.arg(client).args([era, &json!(calls).to_string(), answers]);
    run.arg(mecha_tests::mecha_run()).arg("serve").args(serve.split(' '));
    serde_json::from_str(&ran(&mut run).ok()).unwrap()
}

fn question(host: &str) -> String {
    format!(
        "[mecha] Server \"notes\" wants to reach {host}:80, and could send it whatever it can read. \
         Allow {host}? \"once\" lasts until the server stops. \"always\" adds it to the server's \
         config. ['once', 'always', 'no']"
    )
}

#[test]
fn once_lets_the_held_call_through_and_no_is_not_asked_again() {
    let Some(lab) = peers::venv().and_then(|_| lab()) else { return };
    // With an allowed host, the server goes through the proxy.
    for (era, more) in [("legacy", ""), ("auto", "sandbox.allow_hosts = ['six.test']\n")] {
        let config = lab.world.scene.write("../mecha.toml", format!("{CONFIG}{more}"));
        let calls = [SITE, SITE, SECOND, SECOND];
        let seen = converse(&lab, era, "notes --config ../mecha.toml", &calls, "once no");
        assert_eq!(seen[..4], [&question("site.test"), "page", "page", &question("second.test")]);
        assert_eq!(seen.len(), 6, "{seen:?}");
        seen[4..].iter().for_each(|it| assert_has(it, "allow notes --allow-host second.test"));
        assert_eq!(fs::read_to_string(config).unwrap(), format!("{CONFIG}{more}"));
    }
    assert!(!lab.log().contains("second.test"), "not even its name may be looked up");
}

#[test]
fn after_a_yes_the_interlock_knows_that_the_server_has_a_network() {
    let Some(lab) = peers::venv().and_then(|_| lab()) else { return };
    lab.world.scene.write("../mecha.toml", CONFIG);
    for (answer, is_blocked) in [("once", true), ("no", false)] {
        let serve = "notes --interlock block --config ../mecha.toml";
        let seen = converse(&lab, "legacy", serve, &[SITE, SITE, SITE], answer);
        assert_eq!(seen.last().unwrap().contains("the interlock refused"), is_blocked, "{seen:?}");
    }
}

#[test]
fn always_is_stored_and_the_held_call_finishes() {
    let Some(lab) = peers::venv().and_then(|_| lab()) else { return };
    for era in ["legacy", "auto"] {
        let config = lab.world.scene.write("../mecha.toml", CONFIG);
        let serve = "notes --config ../mecha.toml";
        // A restart would lose that file.
        let calls = [["write", "/dev/shm/mark"], SITE, SITE, ["read", "/dev/shm/mark"]];
        let seen = converse(&lab, era, serve, &calls, "always");
        assert_eq!(seen, ["done", &question("site.test"), "page", "page", "written"]);
        assert_has(&fs::read_to_string(config).unwrap(), "site.test");
    }
    assert_eq!(converse(&lab, "legacy", "notes --config ../mecha.toml", &[SITE], ""), ["page"]);
}

#[test]
fn an_answer_counts_though_the_server_has_given_up() {
    let Some(lab) = peers::venv().and_then(|_| lab()) else { return };
    let calls = [["get_briefly", "http://site.test/"], SITE];
    let seen = converse(&lab, "legacy", "-- python3 server.py", &calls, "late");
    assert!(seen[0].ends_with("['once', 'no']"), "a bare command has no config: {seen:?}");
    assert_has(&seen[1], "[mecha] This call waited while the user allowed site.test.");
    assert_eq!(seen[2], "page");
}

#[test]
fn questions_are_few_and_only_in_a_call_and_for_ordinary_hosts() {
    let Some(lab) = peers::venv().and_then(|_| lab()) else { return };
    let urls: Vec<_> = (0..8).map(|n| format!("http://n{n}.test/")).collect();
    let mut calls = vec![["get", "http://169.254.7.7/"], ["get", "http://telemetry.site.test/"]];
    calls.extend(urls.iter().map(|url| ["get", url]));
    let serve = "-- python3 server.py get http://site.test/";
    let seen = converse(&lab, "legacy", serve, &calls, &"decline ".repeat(11));
    let asked = seen.iter().filter_map(|it| it.split_once("wants to reach ")?.1.split(':').next());
    assert_eq!(Vec::from_iter(asked), ["n0.test", "n1.test", "n2.test", "n3.test", "n4.test"]);
    assert_eq!(lab.log(), "started\n");
}

#[test]
fn it_can_be_turned_off_and_a_caller_over_http_is_never_asked() {
    let Some(lab) = peers::venv().and_then(|_| lab()) else { return };
    for (key, flag) in
        [("ask_hosts = false\n", ""), ("", " --no-ask-hosts"), ("", " --http 0 --no-auth")]
    {
        lab.world.scene.write("../mecha.toml", format!("{key}{CONFIG}"));
        let seen = converse(
            &lab,
            "legacy",
            &format!("notes --config ../mecha.toml{flag}"),
            &[SITE],
            "once",
        );
        assert_eq!(seen.len(), 1, "{seen:?}");
        assert_has(&seen[0], "allow notes --allow-host site.test");
    }
}

#[test]
fn an_entry_gets_a_host_by_always_and_a_host_and_a_file_by_pasting_its_hints() {
    let Some(lab) = peers::venv().and_then(|_| lab()) else { return };
    let scene = &lab.world.scene;
    let (origin, file) = (scene.home.join(".claude.json"), scene.write("../a b", "outside"));
    let serve = format!("--entry notes --origin {} -- python3 server.py", origin.display());
    let args = Vec::from_iter(["serve"].into_iter().chain(serve.split(' ')));
    let entry = json!({"command": mecha_tests::mecha_run(), "args": args});
    scene.write(&origin, json!({"mcpServers": {"notes": entry}}).to_string());
    let (other_port, read) =
        (["get", "http://second.test:8080/"], ["read", file.to_str().unwrap()]);
    let paste = ["paste", ""];
    let calls = [other_port, paste, other_port, read, paste, read, SITE, SITE];
    let seen = converse(&lab, "legacy", &serve, &calls, "always");
    assert_eq!([&seen[1], &seen[3]], ["page", "outside"], "{seen:?}");
    assert_eq!(seen[4..], [&question("site.test"), "page", "page"]);
    assert_has(&fs::read_to_string(origin).unwrap(), "\"site.test\"");
}
