//! Remote servers, in both formats.

use std::collections::BTreeMap;

use mecha_config::{ConfigError, Definition, McpServerConfig, OAuth, Protocol, Remote, Transport};

use crate::{Folder, SECRET, assert_blames, definition};

const URL: &str = "https://a.example/hunter2?key=hunter2";

/// A server whose first line is the file's second.
fn toml(keys: &str) -> Result<Definition, ConfigError> {
    definition(&Folder::new().load("mecha.toml", format!("[servers.a]\n{keys}"))?, "a")
}

fn json(keys: &str) -> Result<Definition, ConfigError> {
    let text =
        format!("{{\"mcpServers\": {{\"b\": {{\"command\": \"b\"}}, \"a\": {{\n{keys}}}}}}}");
    let file = Folder::new().load("mcp.json", text).unwrap();
    assert!(definition(&file, "b").is_ok(), "a bad entry fails alone");
    definition(&file, "a")
}

fn map(name: &str, value: &str) -> BTreeMap<String, String> {
    [(name.to_owned(), value.to_owned())].into()
}

#[test]
fn every_key_of_a_remote_server_is_read() {
    let read = toml(&format!(
        "url = '{URL}'\ntransport = 'sse'\nprotocol = 'legacy'\nshare = false
        headers = {{ X-Team = 'hunter2', X-Key = {{ env = 'KEY' }} }}
        [servers.a.oauth]\nclient_id = 'id'\nclient_secret = {{ env = 'S' }}\nscopes = ['a:b']
        callback_port = 8123\nclient_metadata_url = 'https://b.example/c.json'
        redirect_uri = 'http://localhost/back'\nissuer = 'https://b.example/{{tenantid}}/v2.0'"
    ))
    .unwrap();
    let oauth = OAuth {
        client_id: Some("id".into()),
        client_secret_from: Some("S".into()),
        client_metadata_url: Some("https://b.example/c.json".into()),
        scopes: vec!["a:b".into()],
        callback_port: Some(8123),
        redirect_uri: Some("http://localhost/back".into()),
        issuer: Some("https://b.example/{tenantid}/v2.0".into()),
        ..Default::default()
    };
    let remote = Remote {
        url: URL.into(),
        transport: Transport::Sse,
        headers: map("X-Team", SECRET),
        headers_from: map("X-Key", "KEY"),
        oauth: Some(oauth),
    };
    assert_eq!(remote.host_variables().collect::<Vec<_>>(), ["KEY", "S"]);
    assert_eq!(read.server.remote, Some(remote));
    assert_eq!((read.server.protocol, read.share), (Protocol::Legacy, false));
    assert!(!format!("{read:?}").contains(SECRET));
}

#[test]
fn a_server_is_shared_and_local_and_has_no_login_unless_it_says_so() {
    let local = toml("command = 'a'\noauth = false\ntransport = 'stdio'").unwrap();
    assert_eq!((local.server.remote, local.share, local.notes.len()), (None, true, 0));
    let login = |value: &str| {
        toml(&format!("url = '{URL}'\noauth = {value}")).unwrap().server.remote.unwrap().oauth
    };
    assert_eq!([login("false"), login("true")], [None, Some(OAuth::default())]);
}

#[test]
fn the_files_sandbox_is_nothing_to_a_remote_server() {
    let folder = Folder::new();
    let with = |table: &str| {
        let text = format!("servers.a.url = '{URL}'\n[sandbox]\n{table}");
        definition(&folder.load("mecha.toml", text).unwrap(), "a").unwrap()
    };
    assert_eq!(with("backend = 'none'\nnetwork = true"), with(""));
}

#[test]
fn a_bad_key_of_a_remote_server_is_blamed_without_its_value() {
    for (keys, words) in [
        ("transport = 'hunter2'", "\"sse\""),
        ("transport = 'stdio'", "has no `url`"),
        ("protocol = 'hunter2'", "\"modern\""),
        ("headers = { 'Authorization: hunter2' = '' }", "a header's name"),
        ("headers = { A = \"hunter2\\nB: c\" }", "line end"),
        ("headers = { A = 'hunter2', a = { env = 'A' } }", "duplicate"),
        ("oauth = 'hunter2'", "true, false or a table"),
        ("oauth = { clientid = 'hunter2' }", "did you mean `client_id`"),
        ("oauth = { client_secret = 'hunter2' }", "needs a `client_id`"),
        ("oauth = { scopes = ['a hunter2'] }", "one scope"),
        ("oauth = { callback_port = 0 }", "from 1 to 65535"),
        ("oauth = { issuer = 'hunter2' }", "an http or https URL"),
        ("oauth = { redirect_uri = 'http://localhost.hunter2/' }", "on localhost"),
        ("oauth = { redirect_uri = 'http://localhost:1@hunter2/' }", "on localhost"),
        ("oauth = { redirect_uri = 'https://localhost/hunter2' }", "on localhost"),
        ("oauth = { redirect_uri = 'http://localhost/?hunter2' }", "no query"),
        (
            "oauth = { redirect_uri = 'http://[::1]:1/', callback_port = 2 }",
            "excludes `callback_port`",
        ),
        ("oauth = true\nheaders.authorization = 'hunter2'", "exclude each other"),
        ("args = ['hunter2']", "started here"),
        ("cwd = 'hunter2'", "started here"),
        ("env.A = 'hunter2'", "started here"),
        ("env_passthrough = ['A']", "started here"),
        ("sandbox.network = false", "started here"),
        ("credentials = 'supplied'\nheaders.A.env = 'TOKEN'", "may not name host variables"),
        ("credentials = 'supplied'\noauth = true", "stored login"),
    ] {
        assert_blames(&toml(&format!("url = '{URL}'\n{keys}")).unwrap_err(), 3, words);
    }
    for url in ["", "hunter2", "ftp://a.example/hunter2", "https://a.example\\@b.example/hunter2"] {
        assert_blames(&toml(&format!("url = '{url}'")).unwrap_err(), 2, "an http or https URL");
    }
    for keys in ["headers.A = 'hunter2'", "oauth = true", "oauth.scopes = []", "transport = 'http'"]
    {
        assert_blames(&toml(&format!("command = 'a'\n{keys}")).unwrap_err(), 3, "has no `url`");
    }
}

#[test]
fn json_expands_the_url_and_the_headers_and_records_from_what() {
    let server = json(
        r#""type": "http", "url": "https://a.example/${TOKEN}", "env": {}, "args": [], "headers":
        {"A": "Bearer ${AGAIN}", "B": {"env": "EMPTY"}, "C": null}, "oauth": true"#,
    )
    .unwrap()
    .server;
    let remote = Remote {
        url: "https://a.example/hunter2".into(),
        transport: Transport::Http,
        headers: map("A", "Bearer ${TOKEN}"),
        headers_from: map("B", "EMPTY"),
        oauth: Some(OAuth::default()),
    };
    assert_eq!(server.remote, Some(remote));
    assert_eq!(server.env_expanded, ["AGAIN", "TOKEN"]);

    let transport = |keys: &str| json(keys).unwrap().server.remote.unwrap().transport;
    assert_eq!(transport(r#""url": "http://a""#), Transport::Auto);
    assert_eq!(transport(r#""url": "http://a", "type": "sse""#), Transport::Sse);
}

#[test]
fn json_with_supplied_credentials_takes_nothing_from_the_host() {
    let supplied = |keys| json(&format!(r#""credentialSource": "acp", "url": "{URL}", {keys}"#));
    let server = supplied(r#""headers": {"A": "${TOKEN}"}"#).unwrap().server;
    assert_eq!(server.remote.unwrap().headers, map("A", "${TOKEN}"));
    assert!(server.env_expanded.is_empty());
    for keys in [r#""headers": {"A": {"env": "TOKEN"}}"#, r#""oauth": true"#] {
        assert_blames(&supplied(keys).unwrap_err(), 2, "`credentialSource` forbids");
    }
}

#[test]
fn a_bad_remote_entry_in_json_is_blamed_without_its_value() {
    for (keys, words) in [
        (r#""type": "hunter2""#, "\"sse\""),
        (r#""type": "stdio""#, "has no `url`"),
        (r#""env": {"A": "hunter2"}"#, "started here"),
        (r#""headers": {"A": "hunter2${UNSET}"}"#, "needs the variable UNSET"),
        (r#""headers": ["A: hunter2"]"#, "takes a table"),
        (r#""headersHelper": "hunter2""#, "use `headers`"),
        (r#""oauth": {"clientSecret": "hunter2"}"#, "no client id"),
    ] {
        assert_blames(&json(&format!(r#""url": "{URL}", {keys}"#)).unwrap_err(), 2, words);
    }
    assert_blames(&json(r#""url": "${TOKEN}""#).unwrap_err(), 2, "an http or https URL");
}

#[test]
fn a_nameless_remote_server_is_called_by_its_host() {
    let label = |url: &str| {
        let remote = Some(Remote { url: url.into(), ..Default::default() });
        McpServerConfig { remote, ..Default::default() }.label().to_owned()
    };
    assert_eq!(label("https://u:hunter2@a.example:8443/hunter2"), "a.example");
    assert_eq!(label("hunter2"), "server");
}
