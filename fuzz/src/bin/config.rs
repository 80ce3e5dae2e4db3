//! The input is a choice of dialect, and a config file. With the choice's top bit set, it is
//! instead one argument of a server, so that all of it goes to the references such as `${VAR}`.
#![no_main]

use std::sync::LazyLock;

use mecha_config::{
    Backend, ConfigError, ConfigFile, Credentials, Definition, Dialect, Encoding, Json, Loader,
    Outline, SandboxConfig, Snapshot,
};
use serde_json::{Value, json};

/// Only another variable's value names it.
const HIDDEN: &str = "HIDDEN_7F3A9C51E2";

static EMPTY: LazyLock<Snapshot> = LazyLock::new(|| host("").read("/dev/null").unwrap());

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [choice, bytes @ ..] = input else { return };
    let dialect = Dialect::ALL.get(usize::from(choice % 16)).copied();
    let text = String::from_utf8_lossy(bytes);
    if text.contains(HIDDEN) {
        return;
    }
    if choice & 0x80 == 0 {
        round_trips(bytes);
        load(dialect, bytes);
    } else if let Some(definition) = load(dialect, with_argument(&text).as_bytes()).pop() {
        let is_plain = !text.contains(['$', '{']);
        assert!(!is_plain || definition.server.args == [text]);
    }
});

fn with_argument(text: &str) -> String {
    let servers = json!({"s": {"command": "c", "args": [text]}});
    let opencode = json!({"s": {"command": ["c", text]}});
    format!(r#"{{"mcpServers":{servers},"servers":{servers},"mcp":{opencode}}}"#)
}

/// A host on which every secret holds `secret`.
fn host(secret: &str) -> Loader {
    Loader::new([
        ("HOME", "/home/user".to_owned()),
        ("EMPTY", String::new()),
        ("A", format!("{secret}!")),
        ("TOKEN", format!(" {secret}!\n")),
        ("INDIRECT", format!("${{{HIDDEN}}} ${{env:{HIDDEN}}} {{env:{HIDDEN}}} ${HIDDEN}!")),
        (HIDDEN, format!("{secret}!")),
    ])
    .working_directory("/project")
}

/// Loads the file on two hosts that differ only in their secrets. What differs has leaked.
fn load(dialect: Option<Dialect>, bytes: &[u8]) -> Vec<Definition> {
    let file = EMPTY.with_config(bytes.to_vec());
    let loaders =
        ["sesame", "shazam"].map(|it| dialect.into_iter().fold(host(it), Loader::dialect));
    let Ok(outline) = Outline::of(&loaders[0], &file) else { return Vec::new() };
    let [one, other] = loaders.map(|loader| definitions(loader.parse(&file)));
    assert_eq!(one.len(), other.len());
    for pair in one.iter().zip(&other) {
        let (Ok(one), Ok(other)) = pair else {
            assert_eq!(pair.0, pair.1, "an error quotes a secret");
            continue;
        };
        assert_eq!(one.notes, other.notes, "a note quotes a secret");
        let recorded = |name: &str| one.server.env_expanded.iter().any(|it| it == name);
        assert!(one == other || recorded("A") || recorded("TOKEN"), "a secret went unrecorded");
        assert!(!recorded(HIDDEN), "a value was expanded twice");
        check_grants(one, outline.dialect);
    }
    one.into_iter().flatten().collect()
}

fn definitions(file: Result<ConfigFile, ConfigError>) -> Vec<Result<Definition, ConfigError>> {
    match file {
        Ok(file) => file.entries.into_iter().map(|entry| entry.definition).collect(),
        Err(error) => vec![Err(error)],
    }
}

fn check_grants(Definition { server, sandbox, credentials, .. }: &Definition, dialect: Dialect) {
    if dialect != Dialect::Mecha {
        assert_eq!(*sandbox, SandboxConfig { kind: Backend::Auto, ..Default::default() });
    }
    if *credentials == Credentials::Supplied {
        assert!(server.env_expanded.is_empty() && server.host_files.is_empty());
        assert!(server.env_from.is_empty() && server.env_passthrough.is_empty());
        assert!(server.remote.iter().all(|remote| remote.host_variables().next().is_none()));
    }
    assert_eq!(server.remote.is_some(), server.command.is_empty());
}

fn round_trips(bytes: &[u8]) {
    let Ok((encoding, text)) = Encoding::decode(bytes) else { return };
    assert_eq!(encoding.encode(&text), bytes);
    let Ok(value) = serde_json::from_str::<Value>(&text) else { return };
    let json = Json::parse(&text).unwrap();
    assert_eq!(serde_json::from_str::<Value>(&json.to_string()).unwrap(), value);
    assert_eq!(Json::parse(&json.to_string()), Some(json));
}
