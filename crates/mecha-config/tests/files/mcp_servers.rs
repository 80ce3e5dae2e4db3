//! Plain `mcpServers` JSON.

use std::time::Duration;

use mecha_config::{Backend, ConfigError, Credentials, Definition, McpServerConfig, SandboxConfig};

use crate::{Folder, SECRET, assert_blames, definition};

/// Reads the entry whose keys are `keys`, on line 2, and checks that its neighbour is unharmed.
fn entry(keys: &str) -> Result<Definition, ConfigError> {
    let text = format!(
        "{{\"mcpServers\": {{\n\"a\": {{\"command\": \"a\", {keys}}},\n\"b\": {{\"command\": \"b\"}}}}}}"
    );
    let file = Folder::new().load("mcp.json", text).unwrap();
    assert_eq!(definition(&file, "b").unwrap().server.command, "b");
    definition(&file, "a")
}

#[test]
fn every_key_of_an_entry_arrives() {
    let folder = Folder::new();
    let text = r#"{"theme": "dark", "mcpServers": {"Team Notes": {
        "type": "stdio", "command": "./server", "cwd": "sub", "args": ["-p", 80],
        "env": {"A": "x", "B": {"env": "TOKEN"}, "PORT": 1.10, "ON": true, "GONE": null},
        "enabledTools": ["x"], "disabledTools": ["y"], "startupTimeoutMs": 1500, "callTimeoutMs": "20"
    }}}"#;
    let pair = |name: &str, value: &str| (name.to_owned(), value.to_owned());
    let expected = McpServerConfig {
        name: "Team Notes".into(),
        command: format!("{}/sub/server", folder.path.display()),
        cwd: Some(folder.path.join("sub")),
        args: vec!["-p".into(), "80".into()],
        env: [pair("A", "x"), pair("PORT", "1.10"), pair("ON", "true")].into(),
        env_from: [pair("B", "TOKEN")].into(),
        enabled_tools: Some(vec!["x".into()]),
        disabled_tools: vec!["y".into()],
        startup_timeout: Duration::from_millis(1500),
        call_timeout: Duration::from_millis(20),
        origin: Some(folder.path.join("mcp.json")),
        ..Default::default()
    };
    let file = folder.load("mcp.json", text).unwrap();
    assert_eq!(definition(&file, "Team Notes").unwrap().server, expected);
}

#[test]
fn braced_variables_expand_once_and_are_recorded() {
    for (text, expanded, used) in [
        ("a${TOKEN}b${env:HOME}", "ahunter2b/home/u", &["HOME", "TOKEN"][..]),
        ("${TOKEN:-x}", SECRET, &["TOKEN"]),
        ("${UNSET:-x:-y}${EMPTY:-z}${UNSET:-}", "x:-yz", &[]),
        ("<${EMPTY}>", "<>", &["EMPTY"]),
        ("${AGAIN}", "${TOKEN}", &["AGAIN"]),
        ("$TOKEN ${1} ${f%.c} ${} ${TOKEN", "$TOKEN ${1} ${f%.c} ${} ${TOKEN", &[]),
    ] {
        let server =
            entry(&format!(r#""args": ["{text}"], "env": {{"V": "{text}"}}"#)).unwrap().server;
        assert_eq!((&*server.args[0], &*server.env["V"]), (expanded, expanded));
        assert_eq!(server.env_expanded, used, "{text}");
    }
}

#[test]
fn supplied_credentials_consult_no_host_variable() {
    let supplied = entry(r#""env": {"A": "${TOKEN}"}, "credentialSource": "acp""#).unwrap();
    assert_eq!(supplied.credentials, Credentials::Supplied);
    assert_eq!(supplied.server.env["A"], "${TOKEN}");
    assert!(supplied.server.env_expanded.is_empty());
    let named = entry(r#""env": {"A": {"env": "TOKEN"}}, "credentialSource": "acp""#);
    assert_blames(&named.unwrap_err(), 2, "names a host variable");
}

#[test]
fn foreign_keys_never_touch_the_sandbox() {
    let keys = r#""sandbox": {"backend": "none", "network": true}, "sandboxEnabled": false,
        "backend": "none", "trust": true, "autoApprove": ["x"], "timeout": 60, "args": null"#;
    let read = entry(keys).unwrap();
    assert_eq!(read.sandbox, SandboxConfig { kind: Backend::Auto, ..Default::default() });
    assert!(read.notes.iter().any(|note| note.contains("`sandbox` has no effect")));
}

#[test]
fn what_looks_right_and_is_not_gets_a_note() {
    assert!(entry(r#""args": ["a b"], "excludeTools": [], "other": 1"#).unwrap().notes.is_empty());
    for (keys, words) in [
        (r#""args": ["hunter2\u00a0b"]"#, ":2: `args[0]` holds a no-break or invisible space"),
        (r#""exclude_tools": ["hunter2"]"#, "the key that is read is `excludeTools`"),
        (r#""Disabled ": true"#, "the key that is read is `disabled`"),
    ] {
        let notes = entry(keys).unwrap().notes.concat();
        assert!(notes.contains(words) && !notes.contains(SECRET), "{notes}");
    }
}

#[test]
fn a_bad_entry_fails_alone_with_its_line_and_no_value() {
    for (keys, words) in [
        (r#""args": ["hunter2${UNSET}"]"#, "`args[0]` needs the variable UNSET, which is not set"),
        (r#""env": {"A": {"env": "UNSET"}}"#, "needs the variable UNSET"),
        (r#""env": {"A": "${B:-${TOKEN}}"}"#, "inside another"),
        (r#""env": {"A": "hunter2", "A": "x"}"#, "duplicate"),
        (r#""env": ["A=hunter2"]"#, "takes a table, not a list"),
        (r#""args": "hunter2""#, "takes a list"),
        (r#""command": "hunter2""#, "duplicate"),
        (r#""disabled": "true""#, "true or false"),
        (r#""disabledTools": "x""#, "takes a list"),
        (r#""callTimeoutMs": 0"#, "milliseconds above 0"),
        (r#""startupTimeoutMs": true"#, "not a boolean"),
        (r#""credentialSource": "hunter2""#, "\"acp\""),
        (r#""url": "https://a.example/hunter2""#, "and `command` exclude each other"),
        (r#""type": "sse""#, "this one has no `url`"),
        (r#""args": ["${input:hunter2}"]"#, "`${input:...}`"),
        (r#""cwd": "${workspaceFolder}""#, "needs the workspace folder"),
    ] {
        assert_blames(&entry(keys).unwrap_err(), 2, words);
    }
}

#[test]
fn a_duplicate_server_is_neither_of_its_definitions() {
    let text = r#"{"mcpServers": {"a": {"command": "x", "disabled": true},
        "b": {"command": "b"}, "c": 1, "d": {},
        "a": {"command": "y"}}}"#;
    let file = Folder::new().load("mcp.json", text).unwrap();
    assert_blames(&definition(&file, "a").unwrap_err(), 3, "also defined on line 1");
    assert_blames(&definition(&file, "c").unwrap_err(), 2, "not a number");
    assert_blames(&definition(&file, "d").unwrap_err(), 2, "needs a `command`");
    assert!(definition(&file, "b").is_ok());
    assert!(file.entries.iter().all(|entry| entry.enabled) && file.entries.len() == 4);
}

#[test]
fn an_entry_is_switched_off_in_either_spelling() {
    let text = r#"{"mcpServers": {"a": {"command": "a", "disabled": true},
        "b": {"command": "${UNSET}", "enabled": false}, "c": {"command": "c", "disabled": false}}}"#;
    let file = Folder::new().load("mcp.json", text).unwrap();
    assert_eq!(
        file.entries.iter().map(|entry| entry.enabled).collect::<Vec<_>>(),
        [false, false, true]
    );
}

#[test]
fn broken_json_fails_the_file() {
    for (text, words) in [
        (r#"{"mcpservers": {}}"#, "no `mcpServers`"),
        (r#"["hunter2"]"#, "no `mcpServers`"),
        (r#"{"mcpServers": []}"#, "not a list"),
        (r#"{"mcpServers": {}, "mcpServers": {}}"#, "duplicate"),
        (r#"{"a": hunter2}"#, "invalid JSON at column 7"),
        (r#"{"a": ["hunter2" "b"]}"#, "expected comma"),
        (r#"{"a": "hunter2\q"}"#, "bad escape"),
        ("", "no JSON"),
    ] {
        assert_blames(&Folder::new().load("mcp.json", text).unwrap_err(), 1, words);
    }
}
