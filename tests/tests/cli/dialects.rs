//! Clients' own config files as a target.

use serde_json::json;

use crate::run::{SECRET, SERVER, run, scene};

#[test]
fn the_flag_picks_the_dialect() {
    let scene = scene();
    scene.write("c.json", r#"{"mcpServers": {"a": {"command": "true", "args": ["$TOKEN"]}}}"#);
    let taken = |flags: &str| {
        let ran = run(&scene, &format!("explain --json --backend none --config c.json{flags}"));
        ran.exits(0).json()["servers"][0]["host_variables"].clone()
    };
    assert_eq!([taken(""), taken(" --dialect gemini")], [json!([]), json!(["TOKEN"])]);
    let unknown = run(&scene, "explain --config c.json --dialect other").exits(2);
    assert!(unknown.stderr.contains("claude-code"), "{}", unknown.stderr);
    run(&scene, "explain --dialect gemini -- true").exits(2);
}

#[test]
fn all_that_a_project_takes_from_the_host_is_listed_and_counts_as_private() {
    let scene = scene();
    scene.write(".env", format!("KEY={SECRET}"));
    scene.write(
        "c.json",
        r#"{"servers": {"file": {"command": "true", "envFile": ".env"},
            "url": {"url": "http://127.0.0.1:9/${env:TOKEN}"}, "neither": {"command": "true"}}}"#,
    );
    let target = "--backend none --no-workspace --config c.json";
    let text = run(&scene, &format!("explain {target}")).exits(0).stdout;
    for words in ["values read from", "/.env", "KEY", "TOKEN"] {
        assert!(text.contains(words), "{words:?} is not in:\n{text}");
    }
    let ran = run(&scene, &format!("explain --json {target}")).exits(0);
    assert!(!text.contains(SECRET) && !ran.stdout.contains(SECRET));
    let servers = &ran.json()["servers"];
    assert_eq!(servers[0]["host_files"][0]["variables"], json!(["KEY"]));
    assert_eq!(servers[1]["host_variables"], json!(["TOKEN"]));
    assert_eq!(
        [0, 1, 2].map(|at| servers[at]["grants"]["private_data"] == true),
        [true, true, false]
    );
}

#[test]
fn a_files_value_reaches_the_server_and_is_kept_out_of_its_error() {
    let scene = scene();
    scene.write("key", "from-a-file");
    let script = "echo $0 > got; echo said $0 >&2; exit 3";
    let config = json!({"mcp": {"a": {"command": ["sh", "-c", script, "{file:key}"]}}});
    scene.write("opencode.json", config.to_string());
    let said = run(&scene, "tools --backend none --config opencode.json").stderr;
    assert_eq!(std::fs::read_to_string(scene.workspace.join("got")).unwrap(), "from-a-file\n");
    assert!(said.contains("said") && !said.contains("from-a-file"), "{said}");
}

#[test]
fn an_env_file_that_is_added_after_pinning_is_drift() {
    let scene = scene();
    scene.write(".env", "KEY=value");
    let words: Vec<_> = SERVER.split(' ').skip_while(|word| *word != "--").skip(1).collect();
    let mut config = json!({"servers": {"a": {"command": words[0], "args": words[1..]}}});
    scene.write("c.json", config.to_string());
    run(&scene, "pin --backend none --config c.json").exits(0);
    run(&scene, "pin --check --backend none --config c.json").exits(0);
    config["servers"]["a"]["envFile"] = ".env".into();
    scene.write("c.json", config.to_string());
    let ran = run(&scene, "pin --check --backend none --config c.json").exits(15);
    assert!(format!("{}{}", ran.stdout, ran.stderr).contains("file ./.env"), "{}", ran.stdout);
}

#[test]
fn the_schema_is_printed_as_json() {
    assert_eq!(run(&scene(), "schema").exits(0).json()["title"], "mecha.toml");
}
