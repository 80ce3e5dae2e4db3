//! `mecha-run explain`.

use serde_json::json;

use crate::run::{SECRET, SERVER, assert_inert, entry, marked, run, scene};

#[test]
fn it_shows_names_and_sources_and_neither_values_nor_arguments() {
    let scene = scene();
    let target = format!("--env TOKEN --env MODE={SECRET} {SERVER} {SECRET}");
    let text = run(&scene, &format!("explain {target}")).exits(0).stdout;
    for words in ["unconfined", "python3", "3 arguments", "granted from the host's TOKEN", "MODE"] {
        assert!(text.contains(words), "{words:?} is not in:\n{text}");
    }
    let ran = run(&scene, &format!("explain --json {target}")).exits(0);
    let server = &ran.json()["servers"][0];
    let mode = json!({"name": "MODE", "source": "literal", "reason": "granted as a literal"});
    assert!(server["env"].as_array().unwrap().contains(&mode), "{server}");
    assert_eq!((&server["confined"], &server["backend"]), (&json!(false), &json!("none")));
    assert!(!text.contains(SECRET) && !ran.stdout.contains(SECRET));
    assert!(!marked(&scene, "one.started"));
}

#[test]
fn a_host_variable_that_a_file_expands_is_listed() {
    let scene = scene();
    scene.write("mcp.json", r#"{"mcpServers": {"a": {"command": "true", "args": ["${TOKEN}"]}}}"#);
    let text = run(&scene, "explain --backend none --config mcp.json").exits(0).stdout;
    assert!(text.contains("TOKEN") && !text.contains(SECRET), "{text}");
    let json = run(&scene, "explain --json --backend none --config mcp.json").exits(0).json();
    assert_eq!(json["servers"][0]["env_expanded"], json!(["TOKEN"]));
}

#[test]
fn a_name_picks_one_server() {
    let scene = scene();
    let broken = "[servers.broken]\ncommand = 'python3'\nenv.A.env = 'UNSET'\n";
    scene.write("m.toml", entry("notes") + broken + &entry("off") + "enabled = false");
    let all = run(&scene, "explain --json --config m.toml").exits(2).json();
    assert_eq!(
        [&all["servers"][0]["name"], &all["errors"][0]["server"], &all["disabled"][0]],
        ["notes", "broken", "off"]
    );
    assert!(!run(&scene, "explain notes --config m.toml").exits(0).stdout.contains("disabled"));
    assert_eq!(
        run(&scene, "explain off --config m.toml").exits(0).stdout,
        "server \"off\": disabled\n"
    );
    run(&scene, "explain ntoes --config m.toml").fails(2, "the nearest name is \"notes\"");
}

#[test]
fn flags_lie_over_every_server_of_the_file() {
    let scene = scene();
    scene.write("m.toml", entry("a") + "call_timeout = 1\nlimits.pages = 2\n" + &entry("b"));
    let flags = "--call-timeout 1m --startup-timeout 0.5 --limit pages=3 --network";
    let json = run(&scene, &format!("explain --json --config m.toml {flags}")).exits(0).json();
    for server in [&json["servers"][0], &json["servers"][1]] {
        assert_eq!([&server["call_timeout"], &server["startup_timeout"]], [60.0, 0.5]);
        assert_eq!(
            (&server["limits"]["pages"], &server["grants"]["network"]),
            (&json!(3), &json!(true))
        );
    }
}

#[test]
fn what_a_file_names_is_shown_inert() {
    let scene = scene();
    let entry =
        r#"{"command": "true", "env": {"\u001b[2JA\nfiles": ""}, "disabledTools": ["\u202e"]}"#;
    scene.write("mcp.json", format!(r#"{{"mcpServers": {{"\u001b[2J": {entry}, "\u009b": 1}}}}"#));
    let ran = run(&scene, "explain --backend none --config mcp.json").exits(2);
    assert!(ran.stdout.contains("A files"), "{ran:#?}");
    assert_inert(&(ran.stdout + &ran.stderr));
}

#[test]
fn no_server_is_unconfined_by_default() {
    let scene = scene();
    scene.write("m.toml", "servers.a.command = 'true'");
    scene.write("m.json", r#"{"mcpServers": {"a": {"command": "true", "backend": "none"}}}"#);
    for target in ["-- true", "--config m.toml", "--config m.json"] {
        let json = run(&scene, &format!("explain --json {target}")).json();
        // On a host that cannot confine, the default is an error.
        assert!(json["servers"][0]["confined"] == true || json["errors"][0]["code"] == 8, "{json}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn each_mount_is_shown_under_its_reason() {
    let scene = scene();
    let data = scene.write(scene.root.join("data/file"), "");
    let target = "--backend native --ro ../data/file -- true";
    let json = run(&scene, &format!("explain --json {target}")).exits(0).json();
    let text = run(&scene, &format!("explain {target}")).exits(0).stdout;
    let mounts = json["servers"][0]["mounts"].as_array().unwrap();
    for (kind, path) in [("ro", &data), ("rw", &scene.workspace)] {
        let path = path.to_str().unwrap();
        let mount = mounts.iter().find(|mount| mount["path"] == path).unwrap();
        assert_eq!([&mount["kind"], &mount["source"]], [kind, path]);
        let (above, _) = text.split_once(&format!("      {kind:<9}  {path}\n")).unwrap();
        let heading = above.lines().rfind(|line| !line.starts_with("      ")).unwrap();
        assert_eq!(heading.trim(), format!("{}:", mount["reason"].as_str().unwrap()));
    }
}
