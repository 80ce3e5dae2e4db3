//! Entries as they are written.

use mecha_config::{CommandShape, Outline, RawCommand, RawEntry, RawServer};

use crate::{Folder, SECRET, assert_blames, loader};

fn entries(folder: &Folder, name: &str, text: &str) -> Vec<RawEntry> {
    let entries =
        Outline::of(&loader(), &loader().read(folder.write(name, text)).unwrap()).unwrap().entries;
    assert!(!format!("{entries:?}").contains(SECRET));
    entries
}

fn command(entry: &RawEntry) -> &RawCommand {
    let Ok(RawServer::Local(command)) = &entry.server else { panic!("{entry:?}") };
    command
}

#[test]
fn an_entry_that_cannot_be_expanded_still_shows_all_that_it_takes() {
    let folder = Folder::new();
    let env_file = folder.write(".env", "K=hunter2\nF=hunter2");
    let text = r#"{"servers": {"a": {"command": "a", "args": ["${input:k}", "${env:UNSET}", "hunter2"],
        "env": {"K": "${env:TOKEN}", "N": null}, "envFile": "${workspaceFolder}/.env"},
        "b": {"url": "http://a/${env:U}", "headers": {"H": {"env": "H"}}, "disabled": true}}}"#;
    let [a, b] = &entries(&folder, ".vscode/mcp.json", text)[..] else { panic!() };
    assert_eq!(a.key_path, ["servers", "a"]);
    assert_eq!(command(a).args, ["${input:k}", "${env:UNSET}", SECRET]);
    assert_eq!(command(a).env, [("K".into(), "${env:TOKEN}".into())]);
    assert_eq!(command(a).passed, Ok(vec!["F".into()]));
    assert_eq!(a.host_variables, ["TOKEN", "UNSET"]);
    assert_eq!(a.env_files, [env_file]);
    assert_eq!(a.expand("${workspaceFolder}").as_deref(), Ok(folder.path.to_str().unwrap()));
    assert_blames(&a.expand("${input:k}").unwrap_err(), 1, "only the editor");
    assert!(matches!(b.server, Ok(RawServer::Remote)) && b.enabled && b.has_ignored_switch);
    assert_eq!(b.host_variables, ["H", "U"]);
}

#[test]
fn every_project_and_every_broken_entry_is_there() {
    let text = r#"{"mcpServers": {"//": "a comment", "a": {"command": "a"}, "a": {}},
        "projects": {"/p": {"mcpServers": {"a": {"command": "p"}}}, "/q": {}}}"#;
    let [user, own] = &entries(&Folder::new(), ".claude.json", text)[..] else { panic!() };
    assert_blames(user.server.as_ref().unwrap_err(), 1, "duplicate");
    assert_eq!(own.key_path, ["projects", "/p", "mcpServers", "a"]);
    assert_eq!((&own.project, &*command(own).command), (&Some("/p".into()), "p"));
}

#[test]
fn each_shape_of_a_command_is_told() {
    for (text, shape) in [
        ("mcp_servers.a = { command = 'a', args = ['x'] }", CommandShape::Flat),
        (
            r#"{"context_servers": {"a": {"command": {"path": "a", "args": ["x"]}}}}"#,
            CommandShape::Nested,
        ),
        (r#"{"mcp": {"a": {"command": ["a", "x"]}}}"#, CommandShape::Array),
    ] {
        let entries = entries(&Folder::new(), "config", text);
        let read = command(&entries[0]);
        assert_eq!((read.shape, &*read.command, &*read.args.concat()), (shape, "a", "x"));
    }
}
