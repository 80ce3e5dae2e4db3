//! Entries that take values from other files.

use mecha_config::{ConfigError, Definition};

use crate::{Folder, SECRET, assert_blames, definition};

fn entry(folder: &Folder, keys: &str) -> Result<Definition, ConfigError> {
    let text = format!("{{\"servers\": {{\n\"a\": {{\"command\": \"a\", {keys}}}}}}}");
    definition(&folder.load(".vscode/mcp.json", text).unwrap(), "a")
}

#[test]
fn an_env_file_gives_what_env_leaves_open_and_is_recorded() {
    let folder = Folder::new();
    let path = folder.write(".env", "\u{feff}A=hunter2\r\nB=file\r\nC=file\r\nD=${env:TOKEN}\r\n");
    for named in [".env", "${workspaceFolder}/.env"] {
        let keys = format!(r#""envFile": "{named}", "env": {{"B": 0, "C": null}}"#);
        let server = entry(&folder, &keys).unwrap().server;
        assert_eq!(Vec::from_iter(server.env.values()), [SECRET, "0", "${env:TOKEN}"]);
        let [file] = &server.host_files[..] else { panic!("{:?}", server.host_files) };
        assert_eq!((&file.path, file.variables.concat()), (&path, "AD".to_owned()));
        assert!(!format!("{file:?}").contains(SECRET));
    }
}

#[test]
fn a_variable_in_an_env_files_path_is_listed_and_not_shown() {
    let folder = Folder::new();
    folder.write(SECRET, "A=1");
    let server = entry(&folder, r#""envFile": "${env:TOKEN}""#).unwrap().server;
    assert_eq!(server.env_expanded, ["TOKEN"]);
    assert_eq!(server.host_files[0].path.to_str(), Some("${env:TOKEN}"));
}

#[test]
fn an_env_file_that_cannot_be_used_fails_its_entry_without_a_value() {
    let folder = Folder::new();
    folder.write("words", "A=hunter2\nhunter2\n");
    folder.write("nul", "AAAA=hunter2\0B=hunter2\0");
    folder.write("good", "A=hunter2");
    for (keys, words) in [
        (r#""envFile": "absent""#, "No such file"),
        (r#""envFile": "/dev/null""#, "not a regular file"),
        (r#""envFile": "words""#, "line 2 is not NAME=VALUE"),
        (r#""envFile": "nul""#, "NUL"),
        (r#""envFile": "good", "credentialSource": "acp""#, "`credentialSource` forbids"),
    ] {
        assert_blames(&entry(&folder, keys).unwrap_err(), 2, words);
    }
}

#[test]
fn opencode_takes_a_files_text_unless_credentials_are_supplied() {
    let folder = Folder::new();
    let key = folder.write("key", "hunter2\n");
    let text = r#"{"mcp": {"a": {"command": ["a", "--key={file:key}"]},
        "b": {"command": ["b", "{file:key}{env:TOKEN}"], "credentialSource": "acp"}}}"#;
    let file = folder.load("opencode.json", text).unwrap();
    let [a, b] = ["a", "b"].map(|name| definition(&file, name).unwrap().server);
    assert_eq!((&*a.args[0], &a.host_files[0].path), ("--key=hunter2", &key));
    assert_eq!(a.host_files[0].values, [SECRET]);
    assert_eq!((&*b.args[0], b.host_files.len()), ("{file:key}{env:TOKEN}", 0));
}
