//! Each client's own ways.

use std::time::Duration;

use mecha_config::{ConfigError, ConfigFile, Definition, Dialect, OAuth, Transport};

use crate::{Folder, SECRET, assert_blames, definition, loader};

fn load(dialect: Dialect, text: &str) -> ConfigFile {
    let loader = loader().dialect(dialect).working_directory("/srv/app/src");
    loader.load(Folder::new().write("config", text)).unwrap()
}

/// The entry with these keys, from line 2 on, beside one that must come to no harm.
fn entry(dialect: Dialect, keys: &str) -> Result<Definition, ConfigError> {
    let json = |top: &str, command: &str| {
        format!("{{\"{top}\": {{\"b\": {{\"command\": {command}}}, \"a\": {{\n{keys}}}}}}}")
    };
    let text = match dialect {
        Dialect::Codex => format!("[mcp_servers.a]\n{keys}\n[mcp_servers.b]\ncommand = 'b'"),
        Dialect::VsCode => json("servers", r#""b""#),
        Dialect::Zed => json("context_servers", r#""b""#),
        Dialect::Opencode => json("mcp", r#"["b"]"#),
        _ => json("mcpServers", r#""b""#),
    };
    let file = load(dialect, &text);
    assert_eq!(definition(&file, "b").unwrap().server.command, "b");
    definition(&file, "a")
}

fn with_argument(dialect: Dialect, word: &str) -> Result<Definition, ConfigError> {
    let keys = match dialect {
        Dialect::Codex => format!("command = 'a'\nargs = ['{word}']"),
        Dialect::Opencode => format!(r#""command": ["a", "{word}"]"#),
        _ => format!(r#""command": "a", "args": ["{word}"]"#),
    };
    entry(dialect, &keys)
}

fn enabled(file: &ConfigFile) -> Vec<&str> {
    file.entries.iter().filter(|entry| entry.enabled).map(|entry| &*entry.name).collect()
}

#[test]
fn each_client_expands_its_own_forms_and_no_others() {
    use Dialect::*;
    for (word, clients) in [
        ("$TOKEN", &[Gemini, Copilot][..]),
        ("${TOKEN}", &[Plain, ClaudeCode, Gemini, Copilot]),
        ("${env:TOKEN}", &[Plain, Cursor, VsCode, Windsurf, Cline]),
        ("{env:TOKEN}", &[Opencode]),
    ] {
        for dialect in Dialect::ALL.iter().filter(|it| **it != Mecha) {
            if (word, dialect) == ("${env:TOKEN}", &Opencode) {
                continue;
            }
            let Definition { server, notes, .. } = with_argument(*dialect, word).unwrap();
            let expands = clients.contains(dialect);
            assert_eq!(server.args, [if expands { SECRET } else { word }], "{dialect} {word}");
            assert_eq!(server.env_expanded == ["TOKEN"], expands, "{dialect} {word}");
            if expands {
                let unset = with_argument(*dialect, &word.replace("TOKEN", "UNSET"));
                assert_blames(&unset.unwrap_err(), 2, "needs the variable UNSET");
            } else if word.starts_with("${") && *dialect != Opencode {
                assert!(notes[0].contains("does not expand"), "{dialect} {word}");
            }
        }
    }
}

#[test]
fn an_editors_workspace_is_its_files_project_else_the_working_directory() {
    let folder = Folder::new();
    let text = r#"{"mcpServers": {"a": {"command": "bin/a", "args":
        ["${workspaceFolder}${/}x", "${workspaceFolderBasename}", "${userHome}"]}}}"#;
    let loader = loader().working_directory("/srv/app");
    let read = |name| definition(&loader.load(folder.write(name, text)).unwrap(), "a").unwrap();
    let (server, root) = (read("p/.cursor/mcp.json").server, folder.path.join("p"));
    assert_eq!(server.args, [root.join("x").to_str().unwrap(), "p", "/home/u"]);
    assert_eq!(server.command, root.join("bin/a").to_str().unwrap());
    assert!(server.env_expanded.is_empty());
    assert_eq!(read("mcp.json").server.args, ["/srv/app/x", "app", "/home/u"]);
}

#[test]
fn what_only_the_editor_can_answer_fails_that_entry() {
    let text = r#"{"inputs": [{"id": "key"}], "servers": {"b": {"command": "b"},
        "a": {"command": "a", "env": {"K": "${input:key}"}}}}"#;
    let file = load(Dialect::VsCode, text);
    assert_blames(&definition(&file, "a").unwrap_err(), 2, "`${input:key}`, which only the editor");
    assert!(definition(&file, "b").is_ok());
    for word in ["${command:hunter2}", "${config:hunter2}", "${file}", "${workspaceFolder:hunter2}"]
    {
        assert_blames(&with_argument(Dialect::VsCode, word).unwrap_err(), 2, "only the editor");
    }
}

#[test]
fn a_timeout_is_in_its_clients_unit() {
    let (seconds, milliseconds) = (Duration::from_secs(9000), Duration::from_secs(9));
    for (dialect, keys, expected) in [
        (Dialect::ClaudeCode, r#""command": "a", "timeout": 9000"#, milliseconds),
        (Dialect::Gemini, r#""command": "a", "timeout": 9000"#, milliseconds),
        (Dialect::Opencode, r#""command": ["a"], "timeout": 9000"#, milliseconds),
        (Dialect::Opencode, r#""command": ["a"], "timeout": {"execution": 9000}"#, milliseconds),
        (Dialect::Cline, r#""command": "a", "timeout": 9000"#, seconds),
        (Dialect::Zed, r#""command": "a", "timeout": 9000"#, seconds),
        (Dialect::Zed, r#""command": {"path": "a", "timeout": 9000}"#, seconds),
        (Dialect::Codex, "command = 'a'\ntool_timeout_sec = 9000.0", seconds),
    ] {
        assert_eq!(entry(dialect, keys).unwrap().server.call_timeout, expected, "{dialect}");
    }
    let unknown = entry(Dialect::Plain, r#""command": "a", "timeout": 9000"#).unwrap();
    assert_eq!(unknown.server.call_timeout, Duration::from_secs(120));
    assert!(unknown.notes[0].contains(":2: `timeout` has no effect: clients differ on its unit"));
}

#[test]
fn a_url_has_its_clients_transport() {
    for (dialect, keys, expected) in [
        (Dialect::Gemini, r#""url": "http://a""#, Transport::Auto),
        (Dialect::Gemini, r#""url": "http://a", "type": "sse""#, Transport::Sse),
        (Dialect::Cline, r#""transport": {"type": "sse", "url": "http://a"}"#, Transport::Sse),
        (Dialect::Gemini, r#""url": "http://a", "type": "http""#, Transport::Http),
        (Dialect::Gemini, r#""url": "http://b", "httpUrl": "http://a""#, Transport::Http),
        (Dialect::Windsurf, r#""serverUrl": "http://a""#, Transport::Auto),
        (Dialect::Cline, r#""url": "http://a", "type": "streamableHttp""#, Transport::Http),
        (Dialect::VsCode, r#""url": "http://a", "type": "http""#, Transport::Auto),
        (Dialect::Zed, r#""url": "http://a""#, Transport::Auto),
        (Dialect::Opencode, r#""url": "http://a", "type": "remote""#, Transport::Auto),
        (Dialect::Codex, "url = 'http://a'", Transport::Http),
    ] {
        let remote = entry(dialect, keys).unwrap().server.remote.unwrap();
        assert_eq!((&*remote.url, remote.transport), ("http://a", expected), "{dialect} {keys}");
    }
    let two = entry(Dialect::Windsurf, r#""url": "http://a", "serverUrl": "http://hunter2""#);
    assert_blames(&two.unwrap_err(), 2, "exclude each other");
}

#[test]
fn a_login_is_read_in_each_spelling() {
    let scopes = vec!["a".into(), "b".into()];
    let expected = OAuth { client_id: Some("id".into()), scopes, ..Default::default() };
    for (dialect, keys) in [
        (Dialect::ClaudeCode, r#""oauth": {"clientId": "id", "scopes": "a b"}"#),
        (Dialect::Cursor, r#""auth": {"CLIENT_ID": "id", "scopes": ["a", "b"]}"#),
        (Dialect::Opencode, r#""oauth": {"clientId": "id", "scope": "a b"}"#),
    ] {
        let server = entry(dialect, &format!(r#""url": "http://a", {keys}"#)).unwrap().server;
        assert_eq!(server.remote.unwrap().oauth.as_ref(), Some(&expected), "{dialect}");
    }
    let codex =
        entry(Dialect::Codex, "url = 'http://a'\nscopes = ['a', 'b']\noauth.client_id = 'id'");
    assert_eq!(codex.unwrap().server.remote.unwrap().oauth, Some(expected));
    let off = entry(Dialect::Gemini, r#""url": "http://a", "oauth": {"enabled": false}"#);
    assert_eq!(off.unwrap().server.remote.unwrap().oauth, None);
}

#[test]
fn a_registered_client_keeps_its_redirect_uri_if_mecha_can_listen_there() {
    let own = "http://localhost:7777/oauth/callback";
    let claude = r#""clientId": "id", "callbackPort": 8080"#;
    for (dialect, keys, uri, notes) in [
        (Dialect::Gemini, &*format!(r#""redirectUri": "{own}""#), Some(own), 0),
        (Dialect::Opencode, r#""redirectUri": "https://a.example/back""#, None, 1),
        (Dialect::ClaudeCode, claude, Some("http://localhost/callback"), 0),
    ] {
        let read = entry(dialect, &format!(r#""url": "http://a", "oauth": {{{keys}}}"#)).unwrap();
        let oauth = read.server.remote.unwrap().oauth.unwrap();
        assert_eq!((oauth.redirect_uri.as_deref(), read.notes.len()), (uri, notes), "{dialect}");
    }
}

#[test]
fn codex_names_its_variables_by_key() {
    let keys = "command = 'a'\nenv_vars = ['A', { name = 'B', source = 'local' }]\nenv.C = 'c'
        startup_timeout_sec = 1.5\nenabled_tools = ['x']\ndisabled_tools = ['y']";
    let local = entry(Dialect::Codex, keys).unwrap().server;
    assert_eq!((local.env_passthrough, &*local.env["C"]), (vec!["A".into(), "B".into()], "c"));
    assert_eq!(local.startup_timeout, Duration::from_millis(1500));
    assert_eq!(
        (local.enabled_tools.unwrap().concat(), local.disabled_tools.concat()),
        ("x".into(), "y".into())
    );

    let keys =
        "url = 'http://a'\nbearer_token_env_var = 'TOKEN'\nhttp_headers = { A = 'a', b = 'b' }
        env_http_headers = { B = 'HOME', C = 'UNSET' }";
    let Definition { server, notes, .. } = entry(Dialect::Codex, keys).unwrap();
    let remote = server.remote.unwrap();
    assert_eq!(Vec::from_iter(remote.headers.values()), ["a", "Bearer hunter2"]);
    assert_eq!(Vec::from_iter(remote.headers_from), [("B".into(), "HOME".into())]);
    assert_eq!(server.env_expanded, ["TOKEN"]);
    assert!(notes[0].contains("UNSET is not set"), "{notes:?}");
    for (keys, words) in [
        ("bearer_token_env_var = 'UNSET'", "needs the variable UNSET"),
        ("bearer_token_env_var = 'EMPTY'", "empty"),
        ("bearer_token = 'hunter2'", "use `bearer_token_env_var`"),
    ] {
        let read = entry(Dialect::Codex, &format!("{keys}\nurl = 'http://a'"));
        assert_blames(&read.unwrap_err(), 2, words);
    }
}

#[test]
fn zed_cline_and_opencode_keep_the_command_in_their_own_shapes() {
    for (dialect, keys) in [
        (Dialect::Zed, r#""command": "a", "args": ["x"], "env": {"V": "v"}"#),
        (Dialect::Zed, r#""command": {"path": "a", "args": ["x"], "env": {"V": "v"}}"#),
        (Dialect::Cline, r#""transport": {"command": "a", "args": ["x"], "env": {"V": "v"}}"#),
        (Dialect::Opencode, r#""type": "local", "command": ["a", "x"], "environment": {"V": "v"}"#),
    ] {
        let server = entry(dialect, keys).unwrap().server;
        assert_eq!([&server.command, &server.args[0], &server.env["V"]], ["a", "x", "v"]);
    }
    let provided = entry(Dialect::Zed, r#""settings": {"key": "hunter2"}"#);
    assert_blames(&provided.unwrap_err(), 1, "Zed extension");
    for (dialect, keys, words) in [
        (Dialect::Opencode, r#""command": []"#, "is empty"),
        (Dialect::Opencode, r#""command": "hunter2""#, "takes a list"),
        (Dialect::Opencode, r#""command": ["a"], "env": {"V": "hunter2"}"#, "`environment`"),
    ] {
        assert_blames(&entry(dialect, keys).unwrap_err(), 2, words);
    }
}

#[test]
fn geminis_lists_filter_servers_and_tools() {
    let text = r#"{"mcp": {"allowed": ["a", "b"], "excluded": ["b"]}, "mcpServers": {"b": {}, "c": {},
        "a": {"command": "a", "includeTools": ["x(1)", "y"], "excludeTools": ["y"]}}}"#;
    let file = load(Dialect::Gemini, text);
    assert_eq!(enabled(&file), ["a"]);
    let server = definition(&file, "a").unwrap().server;
    assert_eq!(server.enabled_tools.unwrap(), ["x", "y"]);
    assert_eq!(server.disabled_tools, ["y"]);
}

#[test]
fn opencodes_rules_filter_tools_or_fail_the_entry() {
    let filters = |rules: &str| {
        let text = format!(r#"{{"mcp": {{"my db": {{"command": ["a"]}}}}, {rules}}}"#);
        let server = definition(&load(Dialect::Opencode, &text), "my db")?.server;
        Ok::<_, ConfigError>((server.enabled_tools, server.disabled_tools))
    };
    let x = || vec!["x".to_owned()];
    assert_eq!(filters(r#""tools": {"my_db_x": false, "other*": false}"#), Ok((None, x())));
    assert_eq!(filters(r#""tools": {"my*": false, "my_db_x": true}"#), Ok((Some(x()), vec![])));
    assert_eq!(filters(r#""permission": {"*": "ask", "my_db_x": "deny"}"#), Ok((None, x())));
    assert_eq!(filters(r#""permission": "deny""#), Ok((Some(vec![]), vec![])));
    let newer = r#""permissions": [{"action": "my_db_x", "resource": "*", "effect": "deny"}]"#;
    assert_eq!(filters(newer), Ok((None, x())));
    assert_blames(&filters(r#""tools": {"*_drop": false}"#).unwrap_err(), 1, "name each tool");
}

#[test]
fn claude_code_has_the_users_servers_and_those_of_the_git_root() {
    let folder = Folder::new();
    let root = folder.path.to_str().unwrap();
    let text = r#"{"history": "cut \ud83d", "mcpServers": {
        "both": {"command": "user"}, "user": {"command": "u"}, "off": {"command": "o"}},
      "projects": {
        "~": {"mcpServers": {"outer": {"command": "x"}}},
        "~/app": {"disabledMcpServers": ["off"], "mcpServers": {"both": {"command": "./own"}}},
        "~/app/src": {"mcpServers": {"inner": {"command": "x"}}}}}"#;
    let path = folder.write("c.json", text.replace('~', root));
    folder.write("app/.git/worktrees/w/gitdir", format!("{root}/linked/.git\n"));
    for tree in ["linked", "pretender"] {
        folder.write(&format!("{tree}/.git"), format!("gitdir: {root}/app/.git/worktrees/w\n"));
    }
    let load = |here: &str| loader().working_directory(folder.path.join(here)).load(&path).unwrap();
    for here in ["app", "app/src", "linked/src"] {
        assert_eq!(enabled(&load(here)), ["user", "both"], "{here}");
    }
    assert_eq!(definition(&load("app"), "both").unwrap().server.command, format!("{root}/app/own"));
    assert_eq!(enabled(&load("")), ["both", "user", "off", "outer"]);
    for here in ["other", "pretender"] {
        assert_eq!(enabled(&load(here)), ["both", "user", "off"], "{here}");
    }
}

#[test]
fn claude_code_ignores_cwd_and_keeps_an_empty_variable() {
    let keys = r#""command": "a", "cwd": "/x", "args": ["${EMPTY:-d}", "${UNSET:-d}"]"#;
    let Definition { server, notes, .. } = entry(Dialect::ClaudeCode, keys).unwrap();
    assert_eq!((server.cwd, server.args.join(",")), (None, ",d".into()));
    assert!(notes[0].contains("`cwd` has no effect"), "{notes:?}");
    let server = entry(Dialect::Gemini, keys).unwrap().server;
    assert_eq!((server.cwd, server.args.join(",")), (Some("/x".into()), "d,d".into()));
}

#[test]
fn copilots_tools_are_an_allowlist() {
    let allowed = |list: &str| {
        let keys = format!(r#""type": "local", "command": "a", "tools": {list}"#);
        entry(Dialect::Copilot, &keys).unwrap().server.enabled_tools.map(|names| names.concat())
    };
    assert_eq!(
        [r#"["*"]"#, r#"["x"]"#, "[]"].map(allowed),
        [None, Some("x".into()), Some("".into())]
    );
}

#[test]
fn opencode_has_servers_in_the_places_of_both_versions() {
    let text = r#"{"mcp": {"timeout": {"startup": 7000, "execution": 8000}, "old": {"command": ["a"]},
        "servers": {"command": {"command": ["a"], "timeout": {"startup": 9000}}}}}"#;
    let file = load(Dialect::Opencode, text);
    assert_eq!(enabled(&file), ["old", "command"]);
    let server = definition(&file, "command").unwrap().server;
    assert_eq!([server.startup_timeout, server.call_timeout], [9, 8].map(Duration::from_secs));
    let older = load(Dialect::Opencode, r#"{"mcp": {"servers": {"command": ["a"]}}}"#);
    assert_eq!(enabled(&older), ["servers"]);
}

#[test]
fn no_clients_sandbox_or_approval_keys_change_the_policy() {
    let default = entry(Dialect::Plain, r#""command": "a""#).unwrap();
    let keys = r#""command": "a", "sandboxEnabled": false, "trust": true, "autoApprove": ["x"],
        "sandbox": {"network": {"allowedDomains": ["*"]}}, "env_passthrough": ["TOKEN"]"#;
    let codex = "sandbox_mode = 'danger-full-access'\n[sandbox]\nbackend = 'none'
        [mcp_servers.a]\ncommand = 'a'\nsandbox.network = true";
    let read = [Dialect::VsCode, Dialect::Gemini, Dialect::Cline].map(|it| entry(it, keys));
    for read in read.into_iter().chain([definition(&load(Dialect::Codex, codex), "a")]) {
        let read = read.unwrap();
        assert_eq!(read.sandbox, default.sandbox);
        assert!(read.server.env_passthrough.is_empty());
    }
}
