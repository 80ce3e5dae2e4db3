//! `mecha.toml`.

use std::path::PathBuf;
use std::time::Duration;

use mecha_config::{
    Annotations, Backend, CapabilityOverride, ConfigError, ConfigFile, Definition, Group,
    Interlock, Limits, McpServerConfig, OnDrift, PolicyLayer, SandboxConfig, User, Workspace,
};

use crate::{Folder, assert_blames, definition};

fn load(text: &str) -> Result<ConfigFile, ConfigError> {
    Folder::new().load("mecha.toml", text)
}

/// A file whose third line is `keys`, in the first of two servers.
fn with_keys(keys: &str) -> Result<ConfigFile, ConfigError> {
    load(&format!("[servers.a]\ncommand = 'a'\n{keys}\n[servers.b]\ncommand = 'b'"))
}

#[test]
fn every_key_of_a_server_arrives() {
    let folder = Folder::new();
    let text = r#"
        [limits]
        tools = 5
        pages = 6
        [servers.full]
        command = "./bin/server"
        args = ["./as-written", "${TOKEN}"]
        cwd = "~/notes"
        env = { LOG = "warn", KEY = { env = "TOKEN" } }
        env_passthrough = ["NO_COLOR"]
        capabilities = { untrusted_input = true, destructive = true, private_data = false }
        annotations = "strict"
        enabled_tools = ["x", "y"]
        disabled_tools = ["y"]
        startup_timeout = 1_5
        call_timeout = "2m"
        call_ceiling = 0.5
        limits = { pages = 7, message_bytes = "1m", json_depth = 0x10, stderr_bytes = 9, stderr_lines = 10, in_flight = 11 }
    "#;
    let expected = McpServerConfig {
        name: "full".into(),
        command: format!("{}/bin/server", folder.path.display()),
        args: vec!["./as-written".into(), "${TOKEN}".into()],
        cwd: Some("/home/u/notes".into()),
        env: [("LOG".into(), "warn".into())].into(),
        env_from: [("KEY".into(), "TOKEN".into())].into(),
        env_passthrough: vec!["NO_COLOR".into()],
        capabilities: CapabilityOverride {
            untrusted_input: true,
            destructive: true,
            ..Default::default()
        },
        annotations: Annotations::Strict,
        enabled_tools: Some(vec!["x".into(), "y".into()]),
        disabled_tools: vec!["y".into()],
        startup_timeout: Duration::from_secs(15),
        call_timeout: Duration::from_secs(120),
        call_ceiling: Some(Duration::from_millis(500)),
        limits: Limits {
            tools: 5,
            pages: 7,
            message_bytes: 1 << 20,
            json_depth: 16,
            stderr_bytes: 9,
            stderr_lines: 10,
            in_flight: 11,
        },
        origin: Some(folder.path.join("mecha.toml")),
        ..Default::default()
    };
    let full = definition(&folder.load("mecha.toml", text).unwrap(), "full").unwrap();
    assert_eq!(full.server, expected);
    assert_eq!(full.sandbox, SandboxConfig { kind: Backend::Auto, ..Default::default() });
}

#[test]
fn every_key_of_the_sandbox_arrives() {
    let folder = Folder::new();
    let text = r#"
        servers.a.command = "a"
        [sandbox]
        image = "node:22"
        user = "1:2"
        workspace = "."
        read_only = true
        ro = ["data", "~"]
        rw = ["/srv"]
        hide = ["~/.ssh/"]
        git_write = true
        browser = true
        allow_hosts = ["*.example.com:8443"]
        secrets = ["A@a.example", { name = "B", host = "b.example:8" }]
        network = true
        memory = "1g"
        cpus = 0.5
        pids = 64
        ephemeral = true
    "#;
    let expected = SandboxConfig {
        kind: Backend::Docker,
        image: "node:22".into(),
        user: Some(User { uid: 1, gid: 2 }),
        workspace: Workspace::Dir(folder.path.clone()),
        read_only: true,
        ro: vec![folder.path.join("data"), "/home/u".into()],
        rw: vec!["/srv".into()],
        hide: vec!["/home/u/.ssh".into()],
        git_write: true,
        browser: true,
        allow_hosts: vec!["*.example.com:8443".into()],
        secrets: ["A@a.example", "B@b.example:8"].map(|it| it.parse().unwrap()).into(),
        network: true,
        memory: Some(1 << 30),
        cpus: Some(0.5),
        pids: Some(64),
        ephemeral: true,
        ..Default::default()
    };
    assert_eq!(definition(&folder.load("m.toml", text).unwrap(), "a").unwrap().sandbox, expected);
}

#[test]
fn a_server_replaces_default_grants_and_keeps_default_masks_and_flags_add_to_both() {
    let file = load(r#"
        [servers.own]
        command = "a"
        sandbox = { backend = "native", network = false, ro = ["/b"], rw = [], allow_hosts = [], hide = ["/y"] }
        [servers.plain]
        command = "b"
        [sandbox]
        image = "i"
        network = true
        read_only = true
        ro = ["/a"]
        rw = ["/w"]
        hide = ["/x"]
        allow_hosts = ["a.example"]
    "#).unwrap();
    let paths = |paths: &[&str]| paths.iter().map(PathBuf::from).collect::<Vec<_>>();
    let mut own = definition(&file, "own").unwrap().sandbox;
    let expected = SandboxConfig {
        kind: Backend::Native,
        read_only: true,
        ro: paths(&["/b"]),
        hide: paths(&["/x", "/y"]),
        ..Default::default()
    };
    assert_eq!(own, expected);
    let plain = definition(&file, "plain").unwrap().sandbox;
    assert_eq!((plain.kind, plain.network, plain.ro), (Backend::Docker, true, paths(&["/a"])));

    PolicyLayer { ro: paths(&["/b", "/c"]), ..Default::default() }.apply(&mut own).unwrap();
    assert_eq!(own, SandboxConfig { ro: paths(&["/b", "/c"]), ..expected });
}

#[test]
fn entries_keep_the_files_order_and_say_whether_they_are_enabled() {
    let file =
        load("servers.z = { command = 'z', enabled = false }\nservers.a.command = 'a'").unwrap();
    let entries: Vec<_> = file.entries.iter().map(|entry| (&*entry.name, entry.enabled)).collect();
    assert_eq!(entries, [("z", false), ("a", true)]);
}

#[test]
fn an_unknown_key_fails_the_file_with_its_line_and_the_nearest_known_key() {
    for (keys, nearest) in [
        ("arg = []", "did you mean `args`"),
        ("disabledTools = []", "did you mean `disabled_tools`"),
        ("sandbox = { readonly = true }", "did you mean `read_only`"),
        ("capabilities = { destructiv = true }", "did you mean `destructive`"),
        ("limits = { tool = 1 }", "did you mean `tools`"),
        ("env = { A = { evn = 'B' } }", "`env`"),
        ("read_only = true", "`read_only` belongs in a `sandbox` table"),
        ("interlock = 'block'", "belongs at the top of the file"),
        ("zzz = 1", "the nearest known key is"),
    ] {
        assert_blames(&with_keys(keys).unwrap_err(), 3, nearest);
    }
    assert_blames(&load("\n[server.a]\ncommand = 'a'").unwrap_err(), 2, "did you mean `servers`");
}

#[test]
fn a_wrong_value_fails_the_file_and_is_not_quoted() {
    for (keys, words) in [
        ("startup_timeout = true", "not a boolean"),
        ("startup_timeout = 0", "above 0"),
        ("call_timeout = 'hunter2'", "`call_timeout` takes a time"),
        ("args = 'hunter2'", "`args` takes a list, not a string"),
        ("args = ['hunter2', 1]", "`args[1]` takes a string"),
        ("args = [\"hunter2\\u0000\"]", "NUL"),
        ("env = { A = 1 }", "in quotes"),
        ("env = { A = hunter2 }", "invalid TOML"),
        ("env = { A = \"hunter2 }", "invalid TOML"),
        ("env = { 'A=hunter2' = '' }", "cannot name a variable"),
        ("env_passthrough = ['A=hunter2']", "the name of a variable"),
        ("command = 'hunter2'", "duplicate key"),
        ("annotations = 'hunter2'", "\"declared\", \"strict\""),
        ("cwd = '~hunter2/x'", "other users' homes"),
        ("sandbox = true", "takes a table"),
        ("sandbox = { backend = 'hunter2' }", "\"native\""),
        ("sandbox = { backend = 'none', image = 'i' }", "conflicts with `backend`"),
        ("sandbox.secrets = ['A=hunter2@a.example']", "NAME@HOST[:PORT]"),
        ("sandbox.secrets = [{ name = 'A', host = '*' }]", "one domain's hosts"),
        ("sandbox.secrets = [{ name = 'A' }]", "needs a `host`"),
        ("sandbox.secrets = [{ name = 'A', host = 'a', value = 'hunter2' }]", "value"),
        ("sandbox = { allow_hosts = ['https://u:hunter2@a.example'] }", "HOST[:PORT]"),
        ("limits = { in_flight = 0 }", "from 1"),
        ("url = 'https://u:hunter2@a.example'", "exclude each other"),
        ("headers = { A = ['hunter2'] }", "not a list"),
        ("expected_tools = 'x'", "takes a list"),
        ("on_drift = 'ignore'", "\"quarantine\""),
        ("idle_timeout = false", "not a boolean"),
        ("share = 'no'", "true or false"),
        ("credentials = 'supplied'\nenv_passthrough = ['TOKEN']", "may not name host variables"),
        (
            "credentials = 'supplied'\nenv = { A = { env = 'TOKEN' } }",
            "may not name host variables",
        ),
    ] {
        assert_blames(&with_keys(keys).unwrap_err(), 3, words);
    }
    assert_blames(&load("[servers.a]").unwrap_err(), 1, "needs a `command`");
    assert_blames(&load("[servers.'']\ncommand = 'a'").unwrap_err(), 1, "name is empty");
}

#[test]
fn the_guards_are_read_and_block_or_alert_by_default() {
    let keys = "expected_tools = ['x']\non_drift = 'quarantine'\nidle_timeout = '5m'";
    let file = with_keys(keys).unwrap();
    let [a, b] = ["a", "b"].map(|name| definition(&file, name).unwrap());
    assert!(a.notes.is_empty());
    let guards = |it: Definition| (it.expected_tools, it.on_drift, it.idle_timeout);
    let idle = Some(Duration::from_secs(300));
    assert_eq!(guards(a), (Some(vec!["x".to_owned()]), OnDrift::Quarantine, idle));
    assert_eq!((guards(b), file.interlock), ((None, OnDrift::Block, None), Interlock::Auto));

    let file =
        load("interlock = 'ask'\nservers.a.command = 'a'\ngroups.g.members = ['a']").unwrap();
    assert_eq!((file.interlock, file.entries.len()), (Interlock::Ask, 1));
    assert_eq!(file.groups, [Group { name: "g".into(), members: vec!["a".into()] }]);
}

#[test]
fn an_entry_that_only_moved_is_equal_and_one_with_another_guard_is_not() {
    let folder = Folder::new();
    let a = |text: &str| {
        let text = format!("[servers.a]\ncommand = 'a'\n{text}");
        definition(&folder.load("mecha.toml", text).unwrap(), "a").unwrap()
    };
    assert_eq!(a(""), a("\n\n"));
    for key in [
        "expected_tools = []",
        "on_drift = 'alert'",
        "idle_timeout = 1",
        "share = false",
        "share = true",
        "args = ['x']",
    ] {
        assert_ne!(a(""), a(key), "{key}");
    }
}

#[test]
fn what_spans_the_file_fails_the_file() {
    for (text, words) in [
        ("interlock = 'warn'", "\"ask\", \"block\""),
        ("groups.g.members = ['a', 'a']\nservers.a.command = 'a'", "in the group already"),
        ("[mcp_servers.a]\ncommand = 'a'", "`--dialect codex`"),
        ("groups.g.members = ['nobody']", "is not a server of this file"),
        ("groups.g.members = []", "needs `members`"),
        ("groups.a.members = ['a']\nservers.a.command = 'a'", "both a group and a server"),
    ] {
        assert_blames(&load(text).unwrap_err(), 1, words);
    }
}
