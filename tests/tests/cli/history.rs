//! The history, and `log` and `list`.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Child, Stdio};

use mecha_harness::{or_skip, wait};
use mecha_tests::{Scene, mecha_run, peers};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::run::{Ran, SECRET, SERVER, assert_inert, command, entry, run, scene, signal};

const HISTORY: &str = ".local/state/mecha/history/v1";

fn configure(scene: &Scene, config: &str) -> PathBuf {
    scene.write(scene.home.join(".config/mecha/mecha.toml"), config)
}

fn records(scene: &Scene, flags: &str) -> Vec<Value> {
    let lines = run(scene, &format!("log --json {flags}")).exits(0).stdout;
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn events(scene: &Scene, flags: &str) -> Vec<String> {
    records(scene, flags).iter().map(|it| it["event"].as_str().unwrap().to_owned()).collect()
}

/// A `serve` that has answered so many calls.
fn serving(scene: &Scene, calls: usize) -> Child {
    let mut child = command(scene, "serve a").spawn().unwrap();
    let mut replies = BufReader::new(child.stdout.take().unwrap());
    let mut ask = |method: &str, params: Value| {
        let request = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        writeln!(child.stdin.as_ref().unwrap(), "{request}").unwrap();
        let reply = (&mut replies).lines().map(Result::unwrap).find(|it| it.contains(r#""id":1"#));
        assert!(reply.as_ref().unwrap().contains(r#""result""#), "{reply:?}");
    };
    let info = json!({"name": "test", "version": "1"});
    ask(
        "initialize",
        json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": info}),
    );
    (0..calls).for_each(|_| ask("tools/call", json!({"name": "echo", "arguments": {}})));
    child.stdout = Some(replies.into_inner());
    child
}

#[test]
fn a_call_is_recorded_privately_and_without_arguments_or_results() {
    let scene = scene();
    let config = configure(&scene, &(entry("a") + "env_passthrough = ['TOKEN']"));
    run(&scene, r#"call a__echo {"text":"my-argument"}"#).exits(0);
    run(&scene, "call a__env").exits(0);
    run(&scene, "call a__die").exits(1);
    let all = records(&scene, "a");
    assert_eq!(events(&scene, "a")[..6], ["started", "call", "exited"].repeat(2));
    assert!(all.iter().all(|it| it["server"] == "a" && it["origin"] == config.to_str().unwrap()));
    assert_eq!((&all[1]["tool"], &all[1]["outcome"]), (&json!("a__echo"), &json!("ok")));
    assert_eq!(all[2]["error"], Value::Null);
    assert!(
        all[6..].iter().any(|it| it["error"].as_str().is_some_and(|it| it.contains("status 7")))
    );

    let mode = |path: &PathBuf| path.metadata().unwrap().permissions().mode() & 0o777;
    let directory = scene.home.join(HISTORY);
    let file = fs::read_dir(&directory).unwrap().next().unwrap().unwrap().path();
    assert_eq!((mode(&directory), mode(&file)), (0o700, 0o600));
    let stored = fs::read_to_string(file).unwrap();
    assert!(!stored.contains("my-argument") && !stored.contains(SECRET), "{stored}");
}

#[test]
fn a_bare_command_is_recorded_under_its_name() {
    let scene = scene();
    run(&scene, "--backend none -- true").exits(0);
    run(&scene, "--name mine --backend none -- false").exits(1);
    run(&scene, "--backend none -- missing").exits(127);
    let text = run(&scene, "log").exits(0).stdout;
    let lines = Vec::from_iter(text.lines().map(|line| line.split_once("Z  ").unwrap().1));
    let first = [
        "true     started",
        "true     exited",
        "mine     started",
        "mine     failed   exit status 1",
    ];
    assert_eq!(lines[..4], first);
    assert!(lines[4].starts_with("missing  failed   ") && lines.len() == 5, "{text}");
    assert_eq!(events(&scene, "mine"), ["started", "exited"]);
    run(&scene, "log nobody").says("no server \"nobody\"");
}

#[test]
fn nothing_is_recorded_by_other_commands_or_once_it_is_off() {
    let scene = scene();
    run(&scene, &format!("tools {SERVER}")).exits(0);
    run(&scene, &format!("check {SERVER}")).exits(0);
    let bare = "--backend none -- true";
    Ran::of(command(&scene, bare).env("MECHA_NO_HISTORY", "1")).exits(0);
    let switch = scene.write(scene.home.join(".config/mecha/no-history"), "");
    run(&scene, bare).exits(0);
    run(&scene, "log").exits(0).says("nothing is on record");
    assert!(!scene.home.join(HISTORY).exists());
    fs::remove_file(switch).unwrap();
    run(&scene, bare).exits(0);
    assert_eq!(events(&scene, ""), ["started", "exited"]);
}

#[test]
fn several_gateways_lose_nothing_at_the_end_of_input_or_at_sigterm() {
    let scene = scene();
    configure(&scene, &entry("a"));
    let [closed, mut terminated] = [600, 7].map(|calls| serving(&scene, calls));
    let _open = terminated.stdin.take();
    signal(&terminated, Signal::TERM);
    Ran::end_of(closed).exits(0);
    Ran::end_of(terminated).exits(0);
    let events = events(&scene, "a");
    let count = |event| events.iter().filter(|it| *it == event).count();
    assert_eq!(["started", "call", "exited"].map(count), [2, 607, 2]);
}

#[test]
fn follow_shows_a_running_servers_calls_and_ends_with_its_reader() {
    let scene = scene();
    configure(&scene, &entry("a"));
    let mut follower = command(&scene, "log a --follow").spawn().unwrap();
    let gateway = serving(&scene, 1);
    let lines = BufReader::new(follower.stdout.take().unwrap()).lines().map(Result::unwrap);
    let lines = Vec::from_iter(lines.take(2));
    assert!(lines[0].ends_with("a  started") && lines[1].contains("echo: ok"), "{lines:?}");
    assert!(wait::eventually(|| follower.try_wait().unwrap()).success());
    Ran::end_of(gateway).exits(0);
}

#[test]
fn a_full_disk_or_a_limit_on_files_fails_no_call() {
    let scene = scene();
    let state = scene.home.join(".local/state");
    fs::create_dir_all(&state).unwrap();
    let call = |wrapper: &[&str]| {
        let mut command = scene.command(wrapper[0]);
        command
            .args(&wrapper[1..])
            .arg(mecha_run())
            .args(["call", "who.am/i"])
            .args(SERVER.split(' '));
        let ran =
            Ran::of(command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()));
        assert_eq!(ran.stdout, "one", "{ran:#?}");
        ran.exits(0).says("history is being lost")
    };
    call(&["prlimit", "--fsize=10"]);
    let works = scene.command("unshare").args(["-Urm", "true"]).output().ok();
    let works = works.filter(|ended| ended.status.success());
    let Some(_) = or_skip(works, "this user cannot make a mount namespace") else { return };
    let fill = r#"mount -t tmpfs -o size=4k none "$0" && echo >"$0/full" && exec "$@""#;
    call(&["unshare", "-Urm", "sh", "-c", fill, state.to_str().unwrap()]).says("No space left");
}

#[test]
fn no_grant_around_it_lets_a_server_read_or_change_the_history() {
    let Some(()) = peers::native() else { return };
    let scene = scene();
    run(&scene, "--name canary --backend none -- true").exits(0);
    let (home, history) = (scene.home.display(), scene.home.join(HISTORY));
    let try_it = |flags: &str| {
        let script = r#"grep -rh canary "$0"; mkdir -p "$0/made"; rm "$0"/canary*; echo ran"#;
        Ran::of(command(&scene, &format!("{flags} -- sh -c")).arg(script).arg(&history)).stdout
    };
    for flags in
        [format!("--rw {home}"), format!("--ro {home}"), format!("--workspace {home}/.local")]
    {
        assert_eq!(try_it(&flags), "ran\n", "{flags}");
    }
    let login = scene.write(scene.home.join(".local/state/mecha/oauth/a.json"), "");
    for inside in [&history, &login, &scene.home.join(".local/state/mecha")] {
        run(&scene, &format!("--ro {} -- true", inside.display())).fails(125, "cannot be granted");
    }
    assert!(!history.join("made").exists());
    assert_eq!(events(&scene, "canary"), ["started", "exited"]);
    assert!(try_it("--backend none").contains("canary"), "the control must see it");
}

/// Tries a host that is not allowed, twice, as it starts.
fn reaching(name: &str) -> String {
    let script = "for _ in 1 2; do python3 -c \"import socket; socket.create_connection(('denied.test', 443)).recv(1)\"; done; exec python3 server.py a";
    format!(
        "[servers.{name:?}]\ncommand = 'sh'\nargs = ['-c', {script:?}]\nsandbox.allow_hosts = ['other.test']\n"
    )
}

#[test]
fn a_denial_comes_with_the_command_that_lifts_it() {
    let Some(()) = peers::native() else { return };
    let scene = scene();
    let config = configure(&scene, &reaching("a"));
    run(&scene, "call a__echo").exits(0);
    let text = run(&scene, "log --denied").exits(0).stdout;
    let [denial, remedy] = Vec::from_iter(text.lines())[..] else { panic!("{text}") };
    assert!(denial.contains("a  denied   reaching denied.test:443"), "{text}");
    assert_eq!(remedy, "  to allow it: mecha-run allow a --allow-host denied.test");
    let listed = || run(&scene, "list --json").exits(0).json()["servers"][0].take();
    assert_eq!(listed()["denials"][0]["flag"], "--allow-host denied.test");

    // With the name in two places, the command says which is meant.
    scene.write(
        scene.home.join(".cursor/mcp.json"),
        r#"{"mcpServers": {"a": {"command": "true"}}}"#,
    );
    run(&scene, "log a").fails(2, ".cursor/mcp.json");
    let denials = records(&scene, &format!("a --denied --origin {}", config.display()));
    let allow = denials[0]["allow"].as_str().unwrap().strip_prefix("mecha-run ").unwrap();
    run(&scene, &format!("{allow} --yes")).exits(0);
    assert_eq!(listed()["grants"], json!(["--allow-host other.test", "--allow-host denied.test"]));
    assert_eq!(listed()["denials"], json!([]));
}

#[test]
fn a_denial_that_names_a_secret_is_stored_without_it() {
    let Some(()) = peers::native() else { return };
    let scene = scene();
    let script = "import os, socket
for host in [os.environ['TOKEN'] + '.test', os.environ['API_KEY'], os.environ['DB_HOST']]:
    socket.socket().connect_ex((host, 443))";
    let flags = "--allow-host other.test --env TOKEN --env API_KEY=MixedCase --env DB_HOST=db2024x.example.test";
    Ran::of(command(&scene, &format!("{flags} -- python3 -c")).arg(script));
    let text = run(&scene, "log --denied").exits(0).stdout;
    assert!(text.contains("reaching [REDACTED].test") && !text.contains(SECRET), "{text}");
    assert!(text.contains("reaching [REDACTED]:443") && !text.contains("mixedcase"), "{text}");
    assert!(text.contains("add --allow-host db2024x.example.test to its command"), "{text}");
}

#[test]
fn list_shows_every_server_and_no_secret() {
    let scene = scene();
    assert!(run(&scene, "list").exits(0).stdout.starts_with("No server was found"));
    configure(&scene, &(entry("own") + &format!("env.KEY = '{SECRET}'")));
    let key = format!("KEY={SECRET}");
    let servers = json!({
        "safe": {"command": mecha_run(), "args": ["serve", "--read-only", "--env", key, "--", "true", SECRET]},
        "名前\x1b[31m": {"command": "true", "args": [SECRET], "env": {"KEY": SECRET}},
        "far": {"url": format!("https://mcp.test/{SECRET}"), "headers": {"Key": SECRET}},
    });
    scene.write(scene.home.join(".cursor/mcp.json"), json!({"mcpServers": servers}).to_string());
    run(&scene, "call own__echo").exits(0);
    let (table, json) = (run(&scene, "list").exits(0).stdout, run(&scene, "list --json").exits(0));
    for start in [
        "NAME  STATUS       LAST RUN",
        "own   unprotected  just now  -        ~/.config/mecha/mecha.toml",
        "safe  protected    -         -        ~/.cursor/mcp.json          --read-only --env KEY=...",
        "名前  unprotected  -",
        "far   remote       -",
    ] {
        assert!(table.lines().any(|line| line.starts_with(start)), "{start}\n{table}");
    }
    assert_eq!(json.json()["servers"][0]["status"], "unprotected");
    assert!(json.json()["servers"][0]["last_run"].is_string());
    for text in [&table, &json.stdout] {
        assert!(!text.contains(SECRET), "{text}");
        assert_inert(text);
    }
    // A file that cannot be read hides no other.
    scene.write(scene.home.join(".cursor/mcp.json"), "{");
    assert!(run(&scene, "list").exits(2).says("mcp.json").stdout.contains("own"));
}
