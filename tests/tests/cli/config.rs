//! Config files as a TARGET.

use serde_json::json;

use crate::run::{Ran, SECRET, command, entry, marked, run, scene};

#[test]
fn a_bad_entry_and_a_failed_start_leave_the_other_servers_listed() {
    let scene = scene();
    let servers = json!({"mcpServers": {
        "bad": {"command": "python3", "args": ["${UNSET}"]},
        "gone": {"command": "no-such-program"},
        "good": {"command": "python3", "args": ["server.py", "good"], "enabledTools": ["echo"]},
        "off": {"command": "python3", "args": ["server.py", "off"], "disabled": true},
    }});
    scene.write("mcp.json", servers.to_string());
    let ran = run(&scene, "tools --json --backend none --config mcp.json").exits(2);
    let listing = ran.says("mcp.json:1: server \"bad\"").says("no-such-program").json();
    assert_eq!(listing["tools"].as_array().unwrap().len(), 1);
    assert_eq!(listing["tools"][0]["name"], "good__echo");
    assert_eq!([&listing["errors"][0]["code"], &listing["errors"][1]["code"]], [2, 8]);
    assert!(!marked(&scene, "off.started"));
}

#[test]
fn a_mistake_in_mecha_toml_starts_nothing() {
    let scene = scene();
    scene.write("m.toml", entry("a") + &entry("b") + "sandbox.netwrok = false");
    let ran = run(&scene, "tools --config m.toml");
    ran.fails(
        2,
        "error: m.toml:9: server \"b\": unknown key `netwrok`\n help: did you mean `network`?\n",
    );
    assert!(!marked(&scene, "a.started"));
    run(&scene, "tools --config absent.toml").fails(2, "absent.toml");
    run(&scene, "tools --config m.toml --limit config_bytes=10").fails(2, "`config_bytes`");
}

#[test]
fn a_projects_file_is_pointed_out_and_never_read_unasked() {
    let scene = scene();
    scene.write("mecha.toml", entry("project"));
    run(&scene, "tools").fails(2, "mecha.toml is not trusted");

    scene.write(scene.home.join(".config/mecha/mecha.toml"), entry("home"));
    run(&scene, "call home__echo").exits(0).says("note: ").says("`mecha-run trust`");
    run(&scene, "tools").exits(0);
    scene.write(scene.root.join("xdg/mecha/mecha.toml"), entry("xdg"));
    Ran::of(command(&scene, "call xdg__echo").env("XDG_CONFIG_HOME", scene.root.join("xdg")))
        .exits(0);
    assert!(!marked(&scene, "project.started"));
}

#[test]
fn env_flags_lie_over_the_file_except_where_credentials_are_supplied() {
    let scene = scene();
    let host =
        entry("host") + "env = { A = 'file', B = { env = 'TOKEN' }, TOKEN = 'file', C = 'file' }\n";
    scene.write("m.toml", host + &entry("own") + "credentials = 'supplied'");
    let flags = "--config m.toml --env TOKEN --env A=flag --env C";
    let env = run(&scene, &format!("call host__env {flags}")).exits(0).json();
    assert_eq!([&env["A"], &env["B"], &env["TOKEN"], &env["C"]], ["flag", SECRET, SECRET, "file"]);
    let env = run(&scene, &format!("call own__env {flags}"))
        .exits(0)
        .says("`--env TOKEN` skips it")
        .json();
    assert_eq!((&env["A"], env.get("TOKEN")), (&json!("flag"), None));
}

#[test]
fn a_setting_without_effect_gets_a_note() {
    let scene = scene();
    let entry = r#"{"command": "python3", "args": ["server.py", "a"], "sandbox": {}}"#;
    scene.write("m.json", format!(r#"{{"mcpServers": {{"a": {entry}}}}}"#));
    let ran = run(&scene, "tools --backend none --config m.json").exits(0);
    ran.says("note: m.json:1: `sandbox` has no effect");
}

#[test]
fn capabilities_forced_in_the_file_show_in_the_listing() {
    let scene = scene();
    scene.write(
        "m.toml",
        entry("a") + "capabilities = { destructive = true, private_data = false }",
    );
    let echo = &run(&scene, "tools --json --config m.toml").exits(0).json()["tools"][0];
    let capabilities = &echo["capabilities"];
    assert_eq!(
        [&capabilities["destructive"], &capabilities["private_data"], &echo["read_only"]],
        [true, true, false]
    );
}
