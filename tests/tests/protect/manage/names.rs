//! Finding a server by its name, and starting it as its client would.

use mecha_harness::assert_has;
use mecha_tests::{mecha_run, ran};
use serde_json::json;

use crate::site::{Site, read};

#[test]
fn each_command_takes_the_name_of_an_entry_with_its_grants_and_variables() {
    let Some(site) = Site::new() else { return };
    let letter = site.in_home("letters/a", "dear");
    let entry = json!({"command": "server", "args": [letter], "env": {"ABOUT": "my notes"}});
    site.servers(json!({"notes": entry}));
    site.protect(&[]).ok();
    assert_has(&site.run("explain notes").ok(), letter.to_str().unwrap());
    assert_has(&site.run("tools notes").ok(), "notes__run");
    site.run("check notes --expect-tool run").ok();
    let code = r#"'{"code": "open(sys.argv[1]).read() + os.environ[\"ABOUT\"]"}'"#;
    for tool in ["notes run", "notes__run", "notes notes__run"] {
        assert_eq!(site.run(&format!("call {tool} {code}")).ok().trim(), "dearmy notes");
    }
    site.run("tools note").failed(2, &["there is no server \"note\"", "nearest name is \"notes\""]);
}

#[test]
fn a_name_in_several_places_is_an_error_that_lists_them() {
    let Some(site) = Site::new() else { return };
    let servers = json!({"mcpServers": {"a": {"command": "server"}}}).to_string();
    let files = [".claude.json", ".cursor/mcp.json"].map(|file| site.in_home(file, &servers));
    site.protect(&[]).ok();
    let [claude, cursor] = files.each_ref().map(|file| file.to_str().unwrap());
    site.run("allow a --network --yes").failed(2, &[claude, cursor, "--origin"]);
    site.run("tools a").failed(2, &[claude, cursor]);
    site.run(&format!("allow a --network --yes --origin {cursor}")).ok();
    assert_eq!(
        files.each_ref().map(|file| read(file).to_string().contains("--network")),
        [false, true]
    );
    site.run(&format!("tools a --origin {claude}")).ok();
}

#[test]
fn in_claude_codes_file_the_projects_entry_replaces_the_users() {
    let Some(site) = Site::new() else { return };
    let (servers, project) =
        (json!({"a": {"command": "server"}}), site.scene.workspace.to_str().unwrap());
    let both = json!({"mcpServers": servers, "projects": {project: {"mcpServers": servers}}});
    let file = site.in_home(".claude.json", both.to_string());
    site.protect(&[]).ok();
    let has =
        |flag| ["mcpServers", "projects"].map(|key| read(&file)[key].to_string().contains(flag));
    let elsewhere = |line: &str| ran(&mut site.shell(&site.scene.home, line));
    site.run("allow a --network --yes").ok();
    assert_eq!(has("--network"), [false, true]);
    elsewhere("allow a --git-write --yes").failed(2, &[project]);
    elsewhere("allow a --git-write --yes --origin .claude.json").ok();
    assert_eq!(has("--git-write"), [true, false]);
    elsewhere(&format!("revoke a --network --origin {project}")).ok();
    assert_eq!(has("--network"), [false, false]);
}

#[test]
fn a_name_alone_starts_nothing_that_a_stranger_wrote() {
    let Some(site) = Site::new() else { return };
    let args = json!([
        "serve",
        "--entry",
        "its",
        "--origin",
        ".mcp.json",
        "--",
        "server",
        "--first",
        "open('ran', 'w')"
    ]);
    let servers =
        json!({"its": {"command": mecha_run(), "args": args}, "plain": {"command": "server"}});
    site.scene.write(".mcp.json", json!({"mcpServers": servers}).to_string());
    site.run("explain its").ok();
    site.run("allow its --git-write --yes").ok();
    site.run("allow plain --git-write").failed(2, &["mecha-run protect"]);
    for line in ["tools its", "call its run", "pin its", "check its", "tools plain"] {
        site.run(line).failed(2, &["came with a project", "--origin"]);
    }
    assert!(!site.scene.workspace.join("ran").exists());
    site.run("tools its --origin .mcp.json").ok();
    assert!(site.scene.workspace.join("ran").exists());
}

#[test]
fn namesakes_in_claude_codes_file_each_have_their_own_history_and_fix() {
    let Some(site) = Site::new() else { return };
    let [one, two] = ["one/a", "two/a"].map(|it| site.in_home(it, "").parent().unwrap().to_owned());
    let [one, two] = [&one, &two].map(|it| it.to_str().unwrap());
    let servers = json!({"mcpServers": {"a": {"command": "server", "args": ["~"]}}});
    site.in_home(".claude.json", json!({"projects": {one: servers, two: servers}}).to_string());
    assert_has(&site.protect(&[]).out, &format!("mecha-run allow a --origin {two} --rw"));
    let code = r#"'{"code": "__import__(\"socket\").gethostbyname(\"a.invalid\")"}'"#;
    site.run(&format!("call a run {code} --origin {two}"));
    assert_eq!(site.run(&format!("log a --origin {one}")).ok(), "");
    assert_has(&site.run(&format!("log a --origin {two}")).ok(), "started");
    assert_has(
        &site.run("log --denied").ok(),
        &format!("mecha-run allow a --origin {two} --allow"),
    );
    let listed: serde_json::Value = serde_json::from_str(&site.run("list --json").ok()).unwrap();
    for server in listed["servers"].as_array().unwrap() {
        assert_eq!(server["last_run"].is_string(), server["project"] == two, "{listed}");
    }
}
