//! What becomes of the file.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::path::Path;

use mecha_harness::assert_has;
use mecha_tests::{mecha_run, queued_at};
use serde_json::json;

use crate::site::{Site, args, read, text};

#[test]
fn each_clients_shape_is_rewritten_in_place_and_put_back_without_a_backup() {
    let Some(site) = Site::new() else { return };
    let zed = r#"{"theme": "x", /* mine */ "context_servers": {"s": {"command": {"path": "server", "args": ["a"]}}}}"#;
    let opencode = r#"{"mcp": {"s": {"type": "local", "command": ["server", "a"], "environment": {"K": "{env:HOME}"}}}}"#;
    let cases = [
        (".config/zed/settings.json", zed, r#""--", "server", "a"]}}}}"#),
        (
            ".config/opencode/opencode.json",
            opencode,
            r#""--env", "K", "--", "server", "a"], "environment": {"K": "{env:HOME}"}"#,
        ),
        (
            ".codex/config.toml",
            "[mcp_servers]\ns = { command = 'server', env_vars = ['K'], tool_timeout_sec = 600 }\n",
            r#""--env", "K", "--call-timeout", "600", "--", 'server'], env_vars"#,
        ),
        (
            ".gemini/settings.json",
            r#"{"mcpServers": {"s": {"command": "server"}}}"#,
            r#""--", "server"]}}}"#,
        ),
    ];
    let files = cases.map(|(path, original, _)| site.in_home(path, original));
    site.protect(&[]).ok();
    for (file, (_, _, end)) in files.iter().zip(cases) {
        assert_has(&text(file), &format!("{:?}", mecha_run().canonicalize().unwrap()));
        assert_has(&text(file), end);
    }
    fs::remove_dir_all(site.scene.home.join(".local/state")).unwrap();
    site.protect(&["--undo"]).ok();
    assert_eq!(files.map(|file| text(&file)), cases.map(|(_, original, _)| original));
}

#[test]
fn a_link_a_mode_an_owner_and_an_encoding_survive_and_the_backup_is_private() {
    let Some(site) = Site::new() else { return };
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>();
    let original =
        utf16("\u{feff}{\"mcpServers\": {\"s\": {\"command\": \"server\", \"args\": null}}}");
    let (real, link) = (site.in_home("dotfiles/mcp", &original), site.scene.root.join("any.json"));
    symlink(&real, &link).unwrap();
    fs::set_permissions(&real, Permissions::from_mode(0o640)).unwrap();
    let _only_root_can = chown(&real, Some(61001), Some(61002));
    let status = || fs::metadata(&real).map(|it| (it.mode(), it.uid(), it.gid())).unwrap();
    let before = status();

    let report = site.protect(&[link.to_str().unwrap()]).ok();
    assert!(link.is_symlink() && status() == before);
    assert!(fs::read(&real).unwrap().ends_with(&utf16("\"--\", \"server\"]}}}")));
    let backup = Path::new(report.split("the backup is ").nth(1).unwrap().lines().next().unwrap());
    assert!(backup.starts_with(site.scene.home.join(".local/state/mecha/backups/v1")));
    assert_eq!(
        (backup.metadata().unwrap().mode() & 0o777, fs::read(backup).unwrap()),
        (0o600, original.clone())
    );

    // The file is found by its backup.
    site.protect(&["--undo"]).ok();
    assert!(link.is_symlink() && status() == before && !backup.exists());
    assert_eq!(fs::read(&real).unwrap(), original);
}

#[test]
fn undo_keeps_the_edits_made_since_across_several_runs() {
    let Some(site) = Site::new() else { return };
    let original = "{\"mcpServers\": {\n  \"a\": {\"command\": \"server\", \"args\": [\"old\"]},\n  \"b\": {\"command\": \"server\", \"args\": []}\n}}";
    let edit = |text: &str| {
        text.replace("old", "new")
            .replace("\n}}", ",\n  \"c\": {\"command\": \"server\"} // mine\n}}")
    };
    let file = site.in_home(".cursor/mcp.json", original);
    site.protect(&[]).ok();
    fs::write(&file, edit(&text(&file))).unwrap();
    assert_has(&site.protect(&[]).ok(), "Protected 1 server;");
    assert_has(&site.protect(&["--undo"]).ok(), "put back a, b, c; other edits were kept");
    assert_eq!(text(&file), edit(original));
    assert_has(&site.protect(&["--undo"]).ok(), "nothing to undo");
}

#[test]
fn a_dry_run_prints_a_diff_without_secrets_and_starts_and_writes_nothing() {
    let Some(site) = Site::new() else { return };
    let entry = json!({"command": "server", "env": {"KEY": "s3cret-1", "API": "https://me:s3cret-2@api.invalid/s3cret-3"},
        "args": ["--first", "0", "--token", "s3cret-4"]});
    let original = json!({"account": "s3cret-5", "mcpServers": {"s": entry}}).to_string();
    let file = site.in_home(".claude.json", &original);
    let dry = site.protect(&["--dry-run"]);
    assert!(!format!("{dry:?}").contains("s3cret"), "{dry:?}");
    let dry = dry.ok();
    assert_has(
        &dry,
        "@@ line 1: s @@\n-\"command\": \"server\"\n-\"args\": [...]\n+\"command\": \"/",
    );
    assert_has(
        &dry,
        r#""--allow-host", "api.invalid:443", "--env", "API", "--env", "KEY", "--", "server", ...]"#,
    );
    assert!(text(&file) == original && !site.scene.home.join(".local").exists());
    assert!(!dry.contains("it starts confined"), "{dry}");

    let report = site.protect(&[]).ok();
    assert!(!report.contains("s3cret") && report.contains("it starts confined"), "{report}");
    let protected = text(&file);
    assert_eq!(protected.matches("s3cret").count(), 5, "none is copied into the arguments");
    let undo = site.protect(&["--undo", "--dry-run"]).ok();
    assert!(undo.contains("+\"command\": \"server\"") && !undo.contains("s3cret"), "{undo}");
    assert_eq!(text(&file), protected);
}

#[test]
fn entries_with_nothing_to_confine_are_left_and_reported() {
    let Some(site) = Site::new() else { return };
    let file = site.servers(json!({
        "web": {"type": "http", "url": "https://mcp.invalid/"},
        "boxed": {"command": "/usr/bin/docker", "args": ["exec", "-i", "box"]},
        "own": {"command": "mecha-run", "args": ["--", "server"]},
    }));
    let (original, report) = (text(&file), site.protect(&[]).ok());
    for words in ["web: left: it is remote", "boxed: left: it starts a container", "own: already"] {
        assert_has(&report, words);
    }
    site.protect(&["--undo"]).ok();
    assert_eq!(text(&file), original);
}

#[test]
fn one_bad_file_or_entry_does_not_stop_the_others() {
    let Some(site) = Site::new() else { return };
    let file = site.servers(json!({"bad": {"command": 1}, "open": {"command": "mecha-run", "args": ["--backend", "none", "--", "server"]}, "good": {"command": "server"}}));
    site.in_home(".cursor/mcp.json", "{\n\"mcpServers\": ");
    let locked = site.in_home(".codex/config.toml", "mcp_servers.s.command = 'server'");
    fs::set_permissions(&locked, Permissions::from_mode(0o444)).unwrap();
    let run = site.protect(&[]);
    assert_has(&run.out, "Protected 1 server; 3 left unprotected");
    run.failed(2, &["mcp.json:2", "config.toml: it is read-only"]);
    assert_eq!(args(&file, "good")[0], "serve");
    assert_eq!(text(&locked), "mcp_servers.s.command = 'server'");
}

#[test]
fn what_a_client_saves_during_the_trials_is_kept() {
    let Some(site) = Site::new() else { return };
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let wait = &*format!("__import__('socket').create_connection(('127.0.0.1', {port})).recv(1)");
    let url = &*format!("http://127.0.0.1:{port}");
    let meanwhile = |from: &str, to: &str| {
        let file = site
            .servers(json!({"s": {"command": "server", "args": ["--first", wait, url, "old"]}}));
        std::thread::scope(|scope| {
            let run = scope.spawn(|| site.protect(&[]));
            let gate = listener.accept().unwrap();
            fs::write(&file, text(&file).replace(from, to)).unwrap();
            drop(gate);
            (run.join().unwrap(), file)
        })
    };
    let (run, file) = meanwhile("\"mcpServers\"", "\"saved\": 1, \"mcpServers\"");
    run.ok();
    assert!(read(&file)["saved"] == 1 && args(&file, "s")[0] == "serve");

    let (run, file) = meanwhile("old", "new");
    run.failed(1, &["changed by another program"]);
    assert_eq!(args(&file, "s"), ["--first", wait, url, "new"]);
}

#[test]
fn two_runs_at_once_take_turns_and_the_backup_stays() {
    let Some(site) = Site::new() else { return };
    let file = site.servers(json!({"a": {"command": "server"}}));
    let (original, lock) =
        (text(&file), site.scene.home.join(".local/state/mecha/backups/v1/lock"));
    let (turn, runs) = queued_at(&lock, [(); 2].map(|()| site.command(&["--yes"])));
    assert_eq!(text(&file), original);
    drop(turn);
    assert!(runs.map(|mut run| run.wait().unwrap().success()).contains(&true));
    assert_has(&site.protect(&["--undo"]).ok(), "its original bytes");
}
