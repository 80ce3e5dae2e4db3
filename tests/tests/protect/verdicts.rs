//! What `protect` says of each server, and that the fix which it prints works.

use std::fs;
use std::path::Path;

use mecha_harness::assert_has;
use mecha_tests::{Ran, mecha_run, ran};
use serde_json::json;

use crate::site::{Site, args, evaluate, granted, text};

/// The row of the closing table for this server, with single spaces.
fn row(run: &Ran, name: &str) -> String {
    let line = run.out.lines().find(|line| line.starts_with(&format!("{name} ")));
    Vec::from_iter(line.unwrap_or(&run.out).split_whitespace()).join(" ")
}

/// Pastes each printed fix into a shell.
fn follow(site: &Site, run: &Ran) {
    let path = format!("{}:{}", mecha_run().parent().unwrap().display(), site.path);
    let fixes = Vec::from_iter(run.out.lines().filter(|it| it.starts_with("  mecha-run allow ")));
    assert!(!fixes.is_empty(), "{run:#?}");
    for fix in fixes {
        ran(site.scene.command("sh").args(["-c", &format!("{fix} --yes")]).env("PATH", &path)).ok();
    }
}

fn reads(site: &Site, file: &Path, name: &str, path: &str) -> String {
    evaluate(&mut site.start(file, name), &format!("open(os.path.expanduser('{path}')).read()"))
}

#[test]
fn a_server_that_lost_its_only_directory_needs_a_grant() {
    let Some(site) = Site::new() else { return };
    let note = site.in_home("notes/a", "a-note").display().to_string();
    let file = site.servers(json!({
        "lost": {"command": "server", "args": ["~"]},
        "other": {"command": "server", "args": ["~", "~/notes", "--output", "/tmp"]},
    }));
    let run = site.protect(&[]);
    assert_eq!(run.code, Some(1));
    assert_has(&row(&run, "lost"), "needs a grant");
    assert_has(&row(&run, "other"), " protected ");
    assert_has(&run.out, "Protected 1 server; 1 needs a grant; 0 left unprotected");
    assert_has(&reads(&site, &file, "lost", &note), "failed");
    follow(&site, &run);
    assert_eq!(reads(&site, &file, "lost", &note), "a-note");
}

#[test]
fn a_server_that_cannot_start_without_its_env_file_is_protected_by_the_fix() {
    let Some(site) = Site::new() else { return };
    site.scene.write(".env", "export ITS_KEY=s3cret\n");
    let code = "'ITS_KEY=' in open('.env').read() or sys.exit('set ITS_KEY')";
    let file = site.servers(json!({"s": {"command": "server", "args": ["--first", code]}}));
    let (before, run) = (text(&file), site.protect(&[]));
    assert!(run.code == Some(1) && text(&file) == before && !run.out.contains("s3cret"));
    assert_has(&row(&run, "s"), "needs a grant --ro /");
    assert_has(&row(&run, "s"), "UNPROTECTED until then");
    follow(&site, &run);
    assert_eq!(args(&file, "s")[0], "serve");
    assert_has(&reads(&site, &file, "s", ".env"), "s3cret");
}

#[test]
fn an_env_file_that_the_line_names_is_granted() {
    let Some(site) = Site::new() else { return };
    site.scene.write(".env", "A=1");
    let file = site.servers(json!({
        "named": {"command": "server", "args": ["--env-file=.env"]},
        "other": {"command": "server"},
    }));
    site.protect(&[]).ok();
    assert_eq!(reads(&site, &file, "named", ".env"), "A=1");
    assert_has(&reads(&site, &file, "other", ".env"), "mecha hides this file");
}

#[test]
fn keys_and_clusters_are_asked_for_and_never_granted_unasked() {
    let Some(site) = Site::new() else { return };
    site.in_home(".aws/credentials", "a-key");
    let kube =
        site.in_home(".kube/config", "clusters:\n- cluster:\n    server: https://k.invalid:6443\n");
    let file = site.servers(json!({
        "profile": {"command": "server", "env": {"AWS_PROFILE": "work"}},
        "key": {"command": "server", "env": {"AWS_REGION": "a", "AWS_ACCESS_KEY_ID": "b"}},
        "cluster": {"command": "server", "env": {"KUBECONFIG": kube}},
    }));
    let run = site.protect(&[]);
    assert_has(&run.out, "Protected 1 server; 2 need a grant");
    assert_eq!(granted(&file, "profile"), "--allow-host *.amazonaws.com --env AWS_PROFILE");
    assert_eq!(granted(&file, "cluster"), "--env KUBECONFIG");
    assert_has(&reads(&site, &file, "profile", "~/.aws/credentials"), "failed");
    follow(&site, &run);
    assert_eq!(reads(&site, &file, "profile", "~/.aws/credentials"), "a-key");
    assert_has(&granted(&file, "cluster"), "--allow-host k.invalid:6443");
}

#[test]
fn an_unknown_server_is_said_to_be_only_started_with_its_network_and_its_lookups() {
    let Some(site) = Site::new() else { return };
    let look_up = "__import__('socket').gethostbyname('telemetry.invalid')";
    site.servers(json!({
        "quiet": {"command": "server", "args": ["https://api.invalid"]},
        "calls": {"command": "server", "args": ["--first", look_up]},
    }));
    let run = site.protect(&[]);
    assert_eq!(run.code, Some(0));
    assert_has(
        &row(&run, "quiet"),
        "only its start was tried; only its hosts; it looked up no host",
    );
    assert_has(&row(&run, "calls"), "no network; it looked up telemetry.invalid");
    assert_has(&run.out, "For 2 servers that the catalogue does not know");
}

#[test]
fn without_a_workspace_a_server_whose_tools_take_paths_needs_a_directory() {
    let Some(site) = Site::new() else { return };
    let documents = site.in_home("Documents/a", "").with_file_name("");
    let server = site.scene.root.join("bin/server");
    let schema = r#""inputSchema": {"required": sys.argv[1:2]}, "description""#;
    fs::write(&server, text(&server).replace(r#""description""#, schema)).unwrap();
    let takes = |args| json!({"command": "server", "args": args});
    let servers = json!({"mcpServers": {
        "bare": takes(json!(["file_path"])),
        "given": takes(json!(["file_path", documents])),
        "other": takes(json!(["query"])),
    }});
    site.in_home(".config/Claude/claude_desktop_config.json", servers.to_string());
    let run = site.protect(&[]);
    assert_has(&row(&run, "bare"), "/Documents: it works on files, and has no directory");
    assert_has(&run.out, "Protected 2 servers; 1 needs a grant");
}

#[test]
fn a_known_servers_token_becomes_a_stand_in_unless_its_entry_names_another_host() {
    const TOKEN: &str = "ghp_0123456789abcdefghijklmnop";
    let Some(site) = Site::new() else { return };
    let bin = site.scene.root.join("bin");
    fs::copy(bin.join("server"), bin.join("mcp-server-github")).unwrap();
    let env = json!({"GITHUB_PERSONAL_ACCESS_TOKEN": TOKEN});
    let file = site.servers(json!({
        "usual": {"command": "mcp-server-github", "env": env},
        "own": {"command": "mcp-server-github", "args": ["https://git.invalid"], "env": env},
    }));
    site.protect(&[]).ok();
    let has =
        |name| evaluate(&mut site.start(&file, name), "os.environ['GITHUB_PERSONAL_ACCESS_TOKEN']");
    assert_eq!(has("own"), TOKEN);
    let stand_in = has("usual");
    assert!(stand_in.starts_with("ghp_") && stand_in != TOKEN, "{stand_in}");
}

#[test]
fn hosts_come_from_settings_and_keys_but_a_browsers_port_is_withheld() {
    let Some(site) = Site::new() else { return };
    let with = |env| json!({"command": "server", "env": env});
    let file = site.servers(json!({
        "usual": with(json!({"PGHOST": "db.invalid"})),
        "pair": with(json!({"DB_HOST": "127.0.0.1", "DB_PORT": "3307"})),
        "flags": {"command": "server", "args": ["--host", "localhost", "--port=6380"]},
        "listens": with(json!({"HOST": "localhost", "PORT": "3000"})),
        "key": with(json!({"OPENAI_API_KEY": "a"})),
        "browser": {"command": "server", "args": ["--browser-url=http://127.0.0.1:9222"]},
    }));
    let run = site.protect(&[]);
    for (name, flags) in [
        ("usual", "--allow-host db.invalid:5432 --env PGHOST"),
        ("pair", "--allow-host 127.0.0.1:3307 --env DB_HOST --env DB_PORT"),
        ("flags", "--allow-host localhost:6380"),
        ("listens", "--env HOST --env PORT"),
        ("key", "--allow-host api.openai.com --env OPENAI_API_KEY"),
        ("browser", ""),
    ] {
        assert_eq!(granted(&file, name), flags);
    }
    assert_has(&row(&run, "browser"), "needs a grant");
}
