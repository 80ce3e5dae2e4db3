//! A project's `mecha.toml`, found from the working directory.

use std::fs;

use mecha_tests::{Scene, queued_at};

use crate::cli::{Ran, assert_inert, command};
use crate::project::{PIN, describe, entry, lock_text, project, run, was_started};

#[track_caller]
fn assert_untrusted(scene: &Scene) {
    was_started(scene, "a");
    for line in ["tools", "call a__read", "pin", "prepare", "explain"] {
        run(scene, line).fails(2, "mecha-run trust");
    }
    assert!(!was_started(scene, "a"));
}

fn trusted() -> Scene {
    let scene = project();
    run(&scene, "trust").exits(0);
    scene
}

#[test]
fn it_runs_nothing_until_it_is_trusted_and_again_once_that_is_revoked() {
    let scene = project();
    assert_untrusted(&scene);
    run(&scene, "trust").exits(0);
    assert!(!was_started(&scene, "a"));
    run(&scene, "call a__read").exits(0);
    run(&scene, "trust --revoke").exits(0);
    assert_untrusted(&scene);
}

#[test]
fn the_nearest_file_counts_and_a_copy_elsewhere_is_not_trusted() {
    let scene = trusted();
    let below = scene.write("src/deep/file", "");
    let explain = || Ran::of(command(&scene, "explain").current_dir(below.parent().unwrap()));
    explain().exits(0);
    scene.write("src/mecha.toml", entry("a"));
    explain().fails(2, "src/mecha.toml is not trusted");
}

#[test]
fn any_change_to_the_file_or_its_lock_ends_the_trust() {
    let scene = trusted();
    scene.write("mecha.toml", entry("a") + "# a comment");
    assert_untrusted(&scene);

    let scene = trusted();
    scene.write("mecha.lock", r#"{"format": 1, "pins": {}}"#);
    assert_untrusted(&scene);
    run(&scene, "trust").exits(0);
    run(&scene, "tools").exits(0);
    fs::remove_file(scene.workspace.join("mecha.lock")).unwrap();
    assert_untrusted(&scene);
}

#[test]
fn pin_keeps_a_trusted_file_trusted_whichever_file_it_pins() {
    let scene = trusted();
    scene.write("other.toml", entry("b"));
    for (index, line) in ["pin", PIN, "pin --config other.toml"].into_iter().enumerate() {
        describe(&scene, &format!("Version {index}."));
        run(&scene, line).exits(0).says("wrote");
        run(&scene, "explain").exits(0);
    }
}

#[test]
fn pin_never_makes_anything_trusted() {
    let scene = project();
    run(&scene, PIN).exits(0);
    assert_untrusted(&scene);

    run(&scene, "trust").exits(0);
    scene.write("mecha.lock", lock_text(&scene).replace("Reads", "Edited"));
    run(&scene, PIN).exits(0);
    scene.write("other.toml", entry("b"));
    scene.write("mecha.lock", lock_text(&scene).replace("Reads", "Edited"));
    run(&scene, "pin --config other.toml").exits(0);
    assert_untrusted(&scene);

    // Pins that were taken under another config do not join the trusted one when it comes back.
    let scene = trusted();
    scene.write("mecha.toml", entry("a") + "env_passthrough = ['TOKEN']");
    run(&scene, PIN).exits(0);
    assert_untrusted(&scene);
    scene.write("mecha.toml", entry("a"));
    assert_untrusted(&scene);
}

#[test]
fn trust_prints_all_that_is_granted_and_no_value() {
    let scene = project();
    let server = r#"
        [servers.b]
        command = "sh"
        args = ["-c", "true\u001b[2K\n  hosts none"]
        enabled = false
        env = { A = "literal-secret", B = { env = "TOKEN" } }
        sandbox = { ro = ["~/notes"], rw = ["/srv"], allow_hosts = ["api.example.com"] }"#;
    scene.write("mecha.toml", entry("a") + server);
    let shown = run(&scene, "trust").exits(0).stdout;
    let hidden = r#""sh" "-c" "true\u{1b}[2K\n  hosts none""#;
    for words in
        [hidden, "UNCONFINED", "home/notes", "/srv", "api.example.com", "\"TOKEN\"", "\"A\""]
    {
        assert!(shown.contains(words), "{words} is not in {shown}");
    }
    assert!(!shown.contains("literal-secret") && !shown.contains("hunter2"), "{shown}");
    assert_inert(&shown);
}

#[test]
fn a_broken_file_or_a_record_of_another_format_is_not_trusted() {
    let scene = project();
    scene.write("mecha.toml", "servers = 1");
    run(&scene, "trust").fails(2, "mecha.toml:1");
    assert_untrusted(&scene);

    let scene = trusted();
    let mut records = fs::read_dir(scene.home.join(".local/state/mecha/trust/v1")).unwrap();
    let record = records.next().unwrap().unwrap().path();
    let newer = fs::read_to_string(&record).unwrap().replace("\"format\": 1", "\"format\": 2");
    scene.write(record, newer);
    assert_untrusted(&scene);
}

#[test]
fn a_trusted_project_adds_to_the_users_servers_and_each_file_has_its_own_lock() {
    let scene = project();
    let shadowed = entry("a").replace("python3", "no-such-program");
    let users = scene.write(scene.home.join(".config/mecha/mecha.toml"), entry("own") + &shadowed);
    run(&scene, "call own__read").exits(0).says("is not trusted");
    run(&scene, "trust").exits(0);
    run(&scene, "call a__read").exits(0).says("replaces your own");
    run(&scene, "pin").exits(0);
    let own = fs::read_to_string(users.with_file_name("mecha.lock")).unwrap();
    assert!(own.contains("\"own\"") && !own.contains("\"a\""), "{own}");
    assert!(!lock_text(&scene).contains("\"own\""));
}

#[test]
fn a_launch_that_finishes_a_pins_record_does_not_undo_a_revocation() {
    let scene = trusted();
    run(&scene, "pin").exits(0);
    let state = scene.home.join(".local/state/mecha/trust");
    let record = fs::read_dir(state.join("v1")).unwrap().next().unwrap().unwrap().path();
    // As `pin` leaves it between writing the lock and settling.
    let announced = fs::read_to_string(&record).unwrap().replace("\"lock\"", "\"next_lock\"");
    scene.write(&record, announced);
    let commands = [command(&scene, "explain")];
    let (turn, [mut launch]) = queued_at(&state.join("lock"), commands);
    // What a revocation does in its turn.
    fs::remove_file(&record).unwrap();
    drop(turn);
    assert!(launch.wait().unwrap().success());
    assert_untrusted(&scene);
}
