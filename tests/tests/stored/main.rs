//! What the release of commit c15b12a stored opens whole, judged by its effect.
//!
//! That release wrote the files in `c15b12a/`. `make.py` says how, and what each holds.
#![cfg(test)]
#![cfg(target_os = "linux")]

mod machine;

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use mecha_harness::assert_has;
use mecha_tests::ran;

use crate::machine::Machine;

const HOMES: &str = include_str!("c15b12a/homes.json");
const KEYRING: &str = include_str!("c15b12a/keyring.json");
const LOCK: &str = include_str!("c15b12a/lock.json");
const LOGIN: &str = include_str!("c15b12a/login.json");
const PACKAGES: &str = include_str!("c15b12a/packages.json");
const PINS: &str = include_str!("c15b12a/pins.json");
const PROTECT: &str = include_str!("c15b12a/protect.json");
/// It has version 1.0.0 of each package, which the others name, and 2.0.0.
const REGISTRY: &str = include_str!("c15b12a/registry.json");
const TOKEN: &str = include_str!("c15b12a/token.json");
const TRUST: &str = include_str!("c15b12a/trust.json");

const LOCAL: &str = "-- python3 server.py";
const NPX: &str = "-- npx -y @ada/notes@latest";
const UVX: &str = "-- uvx notes";
const CONFIG: &str = "--config mecha.toml";
const PRIVATE: &str = "--url http://localhost:8000/private";
const CLIENTS: [&str; 3] = ["home/.claude.json", "home/.codex/config.toml", "workspace/.mcp.json"];
/// The exit code for drift.
const DRIFT: i32 = 15;

fn change_every_description(machine: &Machine) {
    machine.write("workspace/description", "Changed.");
}

#[test]
fn a_lock_gives_another_machine_its_versions_and_catches_drift() {
    let Some(machine) = Machine::with(&[LOCK, REGISTRY]) else { return };
    let servers =
        [("local", "local:"), ("npx", "1.0.0:"), ("uvx", "1.0.0:"), ("remote", "remote:")];
    for (name, answer) in servers {
        assert_eq!(machine.call(&format!("{name}__note"), CONFIG).ok(), answer);
    }
    machine.call("local__note", &format!("{CONFIG} --network")).failed(DRIFT, &["(grants)"]);
    change_every_description(&machine);
    for (name, _) in servers {
        machine.call(&format!("{name}__note"), CONFIG).failed(DRIFT, &["note"]);
    }
}

#[test]
fn pin_moves_a_lock_to_the_present_format_with_its_versions() {
    let Some(machine) = Machine::with(&[LOCK, PACKAGES, REGISTRY]) else { return };
    machine.run("mecha-run pin --check --config mecha.toml").ok();
    let diff = machine.run("mecha-run pin --config mecha.toml").ok();
    assert_has(&diff, "\n+number 1.0.0 #");
    assert_has(&machine.read("workspace/mecha.lock"), r#""format": 2"#);
    for tool in ["npx__note", "uvx__note"] {
        assert_eq!(machine.call(tool, CONFIG).ok(), "1.0.0:");
    }

    // That release pinned no package behind a shell, and the other file's pins are kept.
    machine.run("mecha-run pin --check --config wrapped.toml").ok();
    assert_has(&machine.run("mecha-run pin --config wrapped.toml").ok(), "\n+number 1.0.0 #");
    machine.run("rm -r /srv/home/.cache").ok();
    assert_eq!(machine.call("wrapped__note", "--config wrapped.toml").ok(), "1.0.0:");
}

#[test]
fn a_trusted_project_runs_until_its_file_or_lock_changes() {
    let Some(machine) = Machine::with(&[TRUST]) else { return };
    for file in ["workspace/mecha.toml", "workspace/mecha.lock"] {
        assert_eq!(machine.call("local__note", "").ok(), "local:");
        machine.write(file, &(machine.read(file) + "\n"));
        machine.call("local__note", "").failed(2, &["mecha-run trust"]);
        machine.unpack(TRUST);
    }
}

#[test]
fn the_pins_of_bare_commands_keep_their_versions_and_catch_drift() {
    let Some(machine) = Machine::with(&[PINS, REGISTRY]) else { return };
    let grants = "--ro docs --rw out --hide private --allow-host example.com --env NOTES_KEY";
    let targets = [
        (&*format!("{grants} {LOCAL}"), "local:"),
        (NPX, "1.0.0:"),
        (UVX, "1.0.0:"),
        ("--url http://localhost:8000/public", "remote:"),
    ];
    for (target, answer) in targets {
        assert_eq!(machine.call("note", target).ok(), answer);
    }
    machine.call("note", &format!("--network {NPX}")).failed(DRIFT, &["(grants)"]);
    change_every_description(&machine);
    for (target, _) in targets {
        machine.call("note", target).failed(DRIFT, &["note"]);
    }
}

#[test]
fn packages_run_with_their_dependencies_and_ask_no_registry() {
    let Some(machine) = Machine::with(&[PACKAGES, REGISTRY]) else { return };
    machine.run("mecha-run store prune").ok();
    let listed = machine.run("mecha-run store list").ok();
    assert_eq!(listed.matches("1.0.0").count(), 2, "{listed}");
    for line in [NPX, UVX] {
        assert_eq!(machine.call("note", line).ok(), "1.0.0:");
    }
    assert_eq!(machine.read("requests"), "");

    machine.run("mecha-run store prune --all").ok();
    assert_eq!(machine.call("note", UVX).ok(), "2.0.0:", "the control");
}

#[test]
fn every_server_finds_its_home() {
    let Some(machine) = Machine::with(&[HOMES, PACKAGES]) else { return };
    // The first launch may move what the second must find.
    for _ in 0..2 {
        for (tool, target, answer) in [
            ("note", LOCAL, "local:bare-localnamed"),
            ("named__note", &format!("--name named {LOCAL}"), "local:bare-localnamed"),
            ("note", NPX, "1.0.0:bare-npx"),
            ("note", &format!("--no-workspace {NPX}"), "1.0.0:no-workspace"),
            ("note", UVX, "1.0.0:bare-uvx"),
            ("local__note", CONFIG, "local:project-local"),
            ("npx__note", CONFIG, "1.0.0:project-npx"),
            ("uvx__note", CONFIG, "1.0.0:project-uvx"),
            ("local__note", "", "local:user"),
        ] {
            assert_eq!(machine.call(tool, target).ok(), answer);
        }
    }
}

/// The command line of the one entry in a client's file.
fn entry(machine: &Machine, file: &str) -> Vec<String> {
    let text = machine.read(file);
    assert_has(&text, r#""/srv/bin/mecha-run""#);
    let list = &text[text.find(r#"["serve""#).unwrap()..];
    let args: Vec<String> = serde_json::from_str(&list[..=list.find(']').unwrap()]).unwrap();
    ["/srv/bin/mecha-run".to_owned()].into_iter().chain(args).collect()
}

#[test]
fn protected_entries_start_with_their_homes_and_pins_and_take_a_grant() {
    let Some(machine) = Machine::with(&[PROTECT, PACKAGES]) else { return };
    let call = |file| machine.call_as_client(&entry(&machine, file));
    let answers = ["1.0.0:user", "1.0.0:codex", "local:project"];
    // An entry has `--pin`, so one that had lost its pin would take a new one here.
    change_every_description(&machine);
    for file in CLIENTS {
        assert_has(&call(file), "drifted");
    }
    machine.run("rm description").ok();
    assert_eq!(CLIENTS.map(call), answers);

    let before = CLIENTS.map(|file| machine.read(file));
    machine.run("mecha-run protect --yes").ok();
    assert_eq!(CLIENTS.map(|file| machine.read(file)), before);
    for name in ["user", "codex", "project"] {
        machine.run(&format!("mecha-run allow {name} --yes --ro /srv/workspace/docs")).ok();
    }
    assert!(CLIENTS.iter().all(|file| entry(&machine, file).contains(&"--ro".into())));
    assert_eq!(CLIENTS.map(call), answers);
}

#[test]
fn undo_restores_the_bytes_from_the_backups() {
    let Some(machine) = Machine::with(&[PROTECT]) else { return };
    // Only its backup leads to the project's file from there.
    machine.run("env -C /srv/home mecha-run protect --undo").ok();
    for file in CLIENTS {
        assert_eq!(machine.read(file), machine.read(&format!("original/{file}")));
    }
    assert_eq!(machine.run("find /srv/home/.local/state/mecha/backups -name *-*").ok(), "");
}

fn assert_the_login_is_sent_refreshed_and_revoked(machine: &Machine) {
    let call = || machine.call("note", &format!("--oauth {PRIVATE}"));
    assert_eq!(call().ok(), "remote:");
    assert_has(&machine.read("requests"), "/private Bearer access-1");
    assert!(!machine.read("requests").contains("/token"));

    machine.write("expired", "");
    for _ in 0..2 {
        assert_eq!(call().ok(), "remote:");
    }
    machine.run(&format!("mecha-run logout {PRIVATE}")).ok();
    let requests = machine.read("requests");
    let refreshes: Vec<_> = requests.lines().filter(|line| line.starts_with("/token")).collect();
    assert_eq!(refreshes.len(), 1, "{requests}");
    for field in ["refresh_token=refresh-1", "client_id=client-1", "client_secret=secret-1"] {
        assert_has(refreshes[0], field);
    }
    assert_has(requests.split_once("/revocation").unwrap().1, "token=refresh-2");
    call().failed(17, &["needs a login"]);
}

#[test]
fn a_login_in_a_file_is_sent_refreshed_and_revoked() {
    let Some(machine) = Machine::with(&[LOGIN]) else { return };
    assert_the_login_is_sent_refreshed_and_revoked(&machine);
}

#[test]
fn a_login_in_the_keyring_is_sent_refreshed_and_revoked() {
    let Some(machine) = Machine::with_keyring(&[KEYRING]) else { return };
    let item = machine.read("item");
    let field = |name| item.lines().find_map(|line| line.strip_prefix(name)).unwrap();
    let secret_tool = |script: &str| {
        let mut command = machine.command();
        command.args(["DBUS_SESSION_BUS_ADDRESS=unix:path=/srv/bus", "sh", "-c", script]);
        let fields = ["secret = ", "label = ", "attribute.service = ", "attribute.account = "];
        ran(command.args(fields.map(field)))
    };
    secret_tool(r#"printf %s "$0" | secret-tool store --label="$1" service "$2" account "$3""#)
        .ok();
    let search = r#"secret-tool search --all service "$2""#;
    assert_has(&secret_tool(search).out, "refresh-1");
    assert_the_login_is_sent_refreshed_and_revoked(&machine);
    assert_eq!(secret_tool(search).out, "", "a refresh left the old item");
}

#[test]
fn the_http_token_lets_its_client_in_to_the_same_home() {
    let Some(machine) = Machine::with(&[TOKEN, HOMES]) else { return };
    let token = machine.read("printed").trim_end().to_owned();
    assert_eq!(machine.run("mecha-run token").ok(), token);

    let mut serve = machine.command();
    serve.args(["mecha-run", "serve", "--http", "127.0.0.1:8080"]).stderr(Stdio::piped());
    let mut serve = serve.spawn().unwrap();
    let mut said = BufReader::new(serve.stderr.take().unwrap()).lines();
    let listens = said.any(|line| line.unwrap().contains("listening on"));
    let call = |token: &str| {
        let target = "--url http://127.0.0.1:8080/mcp --header-env Authorization=BEARER";
        let line = ["mecha-run", "call", "local__note"].into_iter().chain(target.split(' '));
        ran(machine.command().arg(format!("BEARER=Bearer {token}")).args(line))
    };
    let (right, wrong) = (call(&token), call(&token.replace('_', "_0")));
    serve.kill().and_then(|()| serve.wait()).unwrap();
    assert!(listens);
    assert_eq!(right.ok(), "local:user");
    wrong.failed(17, &[]);
}
