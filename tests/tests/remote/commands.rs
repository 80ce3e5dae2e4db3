//! `tools`, `call`, `explain`, `prepare` and `trust`.

use mecha_tests::Scene;
use serde_json::json;

use crate::cli::{self, Ran, SECRET, entry, scene};
use crate::mock::{KEYS, Mock, assert_no_secret};

/// Runs a command at the fullest log level, and checks that it shows no secret.
#[track_caller]
pub(crate) fn run(scene: &Scene, line: &str) -> Ran {
    let ran = Ran::of(cli::command(scene, line).env("RUST_LOG", "trace"));
    assert_no_secret(&format!("{}{}", ran.stdout, ran.stderr));
    ran
}

#[test]
fn a_url_is_a_target_and_gets_the_named_variable() {
    let (scene, mock) = (scene(), Mock::start());
    let target = format!("--url {} --header-env X-Key=TOKEN --events events", mock.url());
    assert_eq!(run(&scene, &format!("call read {target}")).exits(0).stdout, mock.origin());
    run(&scene, &format!("call docs__read --name docs {target}")).exits(0);
    let calls = mock.received("tools/call");
    assert_eq!(calls.len(), 2);
    for call in calls {
        assert_eq!(call.body["params"]["name"], "read");
        assert_eq!(call.headers["x-key"], SECRET);
        assert!(KEYS.iter().all(|key| call.target.contains(key)));
    }
    let events = std::fs::read_to_string(scene.workspace.join("events")).unwrap();
    assert!(events.contains(r#""127.0.0.1""#) && events.contains("docs__read"), "{events}");
    assert_no_secret(&events);
}

#[test]
fn tools_marks_a_server_as_remote_and_as_on_the_network() {
    let (scene, mock) = (scene(), Mock::start());
    let table = run(&scene, &format!("tools --url {}", mock.url())).exits(0).stdout;
    assert!(table.starts_with("server \"127.0.0.1\": remote, 1 tool\n"), "{table}");
    for (flag, private_data) in [("", false), ("--header-env X-Key=TOKEN", true)] {
        let listing = run(&scene, &format!("tools --json --url {} {flag}", mock.url()));
        let tool = &listing.exits(0).json()["tools"][0];
        assert_eq!([&tool["remote"], &tool["confined"]], [true, false]);
        let can = json!({"private_data": private_data, "untrusted_input": true,
            "external_send": true, "destructive": false});
        assert_eq!(tool["capabilities"], can);
    }
}

#[test]
fn policy_flags_beside_a_file_reach_only_its_local_servers() {
    let (scene, mock) = (scene(), Mock::start());
    scene.write("m.toml", entry("near") + &mock.entry("far"));
    let tools = run(&scene, "tools --json --config m.toml --env TOKEN").exits(0).json();
    let far = tools["tools"].as_array().unwrap().last().unwrap();
    assert_eq!(far["name"], "far__read");
    assert_eq!(far["capabilities"]["private_data"], false);
    assert!(!format!("{:?}", mock.received("")).contains(SECRET));

    let servers = run(&scene, "explain --json --config m.toml --env TOKEN").exits(0).json();
    let has_token = |index: usize| servers["servers"][index].to_string().contains("TOKEN");
    assert_eq!([has_token(0), has_token(1)], [true, false]);
}

#[test]
fn a_mistake_in_the_flags_sends_nothing_and_repeats_no_value() {
    let (scene, mock) = (scene(), Mock::start());
    let url = format!("--url {}", mock.url());
    for (flags, words) in [
        (format!("{url} --read-only"), "POLICY flags"),
        (format!("{url} --env A={SECRET}"), "POLICY flags"),
        (format!("{url} --config m.toml"), "cannot be used with"),
        (format!("{url} -- true"), "cannot be used with"),
        (format!("{url} --header-env A={SECRET}"), "no value"),
        (format!("{url} --header-env A=TOKEN --header-env a=TOKEN"), "twice"),
        (format!("{url} --header-env A=UNSET"), "UNSET"),
        (format!("{url} --header-env Authorization=TOKEN --oauth"), "exclude each other"),
        (format!("--url {SECRET}"), "an http or https URL"),
        ("--oauth -- true".to_owned(), "need `--url`"),
    ] {
        run(&scene, &format!("tools {flags}")).fails(2, words);
    }
    assert!(mock.received("").is_empty());
}

#[test]
fn a_refusal_exits_with_17_and_an_outage_with_75() {
    let (scene, mock) = (scene(), Mock::start());
    for (refuses, code) in [(Some(401), 17), (Some(403), 17), (Some(503), 75), (None, 0)] {
        mock.script().refuses = refuses;
        for command in ["tools", "call read", "pin"] {
            let line = format!("{command} --url {} --header-env X-Key=TOKEN", mock.url());
            run(&scene, &line).exits(code);
        }
    }
}

#[test]
fn the_protocol_flag_picks_the_era() {
    let (scene, mock) = (scene(), Mock::start());
    scene.write("m.toml", mock.entry("a") + "protocol = 'modern'");
    run(&scene, "tools --config m.toml --protocol legacy").exits(0);
    assert_eq!(mock.received("")[0].body["method"], "initialize");
    assert_ne!(run(&scene, "tools --config m.toml").code, Some(0));
    assert!(mock.received("initialize").is_empty());
}

#[test]
fn explain_prepare_and_trust_show_the_origin_and_the_variables_and_send_nothing() {
    let (scene, mock) = (scene(), Mock::start());
    let headers = format!("headers = {{ X-Key.env = 'TOKEN', X-Team = '{SECRET}' }}");
    scene.write("mecha.toml", mock.entry("a") + &headers);
    for line in ["trust", "explain"] {
        let page = run(&scene, line).exits(0).stdout;
        for words in ["remote", &mock.origin(), "TOKEN", "X-Team"] {
            assert!(page.contains(words), "{words}: {page}");
        }
        assert!(!page.contains("confined") && !page.contains("backend"), "{page}");
    }
    let server = &run(&scene, "explain --json").exits(0).json()["servers"][0];
    assert_eq!(server["remote"]["origin"], mock.origin());
    assert_eq!(server["remote"]["host_variables"], json!(["TOKEN"]));
    assert_eq!(server["capabilities"], json!(["private_data", "untrusted_input", "external_send"]));
    assert_eq!(run(&scene, "prepare").exits(0).stdout, "a: remote, so nothing to fetch\n");
    assert!(mock.received("").is_empty());
    run(&scene, "call a__read").exits(0);
}

#[test]
fn a_json_entry_sends_its_expanded_header_unless_its_credentials_are_supplied() {
    let (scene, mock) = (scene(), Mock::start());
    for (source, sent) in [("host", SECRET), ("acp", "${TOKEN}")] {
        let entry = json!({"type": "http", "url": mock.url(), "credentialSource": source,
            "headers": {"Authorization": "Bearer ${TOKEN}"}});
        scene.write("m.json", json!({"mcpServers": {"a": entry}}).to_string());
        run(&scene, "call a__read --config m.json").exits(0);
        let call = &mock.received("tools/call")[0];
        assert_eq!(call.headers["authorization"], format!("Bearer {sent}"));
    }
}
