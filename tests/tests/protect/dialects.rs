//! What each client really starts. `cargo xtask clients` holds the clients themselves to the same.

use std::path::Path;

use mecha_harness::assert_has;
use mecha_tests::ran;
use serde_json::json;

use crate::site::{Site, evaluate, granted, read, text};

/// The names of the entries that were rewritten in a file of any format.
fn rewritten(file: &Path) -> Vec<String> {
    let text = text(file);
    let name = |rest: &str| rest.split('"').nth(2).unwrap().to_owned();
    text.split("\"--entry").skip(1).map(name).collect()
}

#[test]
fn an_entry_is_left_as_disabled_only_if_its_client_heeds_that_key() {
    let Some(site) = Site::new() else { return };
    let entries = |command: serde_json::Value| {
        json!({"disabled": {"command": command, "disabled": true},
            "enabled": {"command": command, "enabled": false}})
    };
    let (flat, list) =
        (json!({"mcpServers": entries(json!("server"))}), entries(json!(["server"])));
    let codex = "[mcp_servers]\ndisabled = {command = 'server', disabled = true}
        enabled = {command = 'server', enabled = false}";
    let files = [
        (".claude.json", flat.to_string(), "disabled enabled"),
        (".gemini/settings.json", flat.to_string(), "disabled enabled"),
        (".copilot/mcp-config.json", flat.to_string(), "enabled"),
        (".codex/config.toml", codex.to_owned(), "disabled"),
        (".config/opencode/config.json", json!({"mcp": list}).to_string(), "disabled"),
        (".opencode/opencode.json", json!({"mcp": {"servers": list}}).to_string(), "enabled"),
    ];
    let files = files.map(|(path, text, started)| (site.in_home(path, &text), text, started));
    assert_has(&site.protect(&[]).ok(), "enabled: left: it is disabled");
    for (file, _, started) in &files {
        assert_eq!(rewritten(file).join(" "), *started, "{file:?}");
    }
    site.protect(&["--undo"]).ok();
    assert!(files.iter().all(|(file, original, _)| text(file) == *original));
}

#[test]
fn a_profile_of_codex_can_enable_an_entry_or_replace_half_of_its_line() {
    let Some(site) = Site::new() else { return };
    let base = "[mcp_servers]\nrevived = {command = 'server', enabled = false}
        args = {command = 'server'}\ncommand = {command = 'server', args = ['a']}";
    let profile = "[mcp_servers]\nrevived.enabled = true\nargs.args = ['b']
        command.command = 'server'\nown.command = 'server'";
    let base = site.in_home(".codex/config.toml", base);
    let profile = site.in_home(".codex/work.config.toml", profile);
    let run = site.protect(&[]);
    assert_eq!([rewritten(&base), rewritten(&profile)], [["revived"], ["own"]], "{run:#?}");
    assert_eq!(run.out.matches("UNPROTECTED: Codex takes its `command` from one").count(), 3);
}

#[test]
fn codex_is_told_to_pass_the_proxy_and_its_password_is_written_nowhere() {
    let Some(site) = Site::new() else { return };
    let original = "[mcp_servers.a]\ncommand = 'server'\n[mcp_servers.b]\ncommand = 'server'
        env_vars = ['B']\n[mcp_servers.c]\ncommand = 'server'\nenv_vars = ['HTTPS_PROXY']\n";
    let file = site.in_home(".codex/config.toml", original);
    ran(site.command(&[]).env("HTTPS_PROXY", "http://me:s3cret@127.0.0.1:9")).ok();
    let after = text(&file);
    let lists =
        Vec::from_iter(after.lines().filter_map(|it| it.trim().strip_prefix("env_vars = ")));
    assert_eq!(lists, [r#"["HTTPS_PROXY"]"#, r#"["HTTPS_PROXY", 'B']"#, "['HTTPS_PROXY']"]);
    assert!(!after.contains("s3cret"));
    site.protect(&["--undo"]).ok();
    assert_eq!(text(&file), original);
}

#[test]
fn clines_transport_table_is_what_is_rewritten() {
    let Some(site) = Site::new() else { return };
    let entry = json!({"command": "unused", "transport": {"type": "stdio", "command": "server"}});
    let file = "elsewhere/data/settings/cline_mcp_settings.json";
    let file = site.in_home(file, json!({"mcpServers": {"s": entry}}).to_string());
    ran(site.command(&[]).env("CLINE_DIR", site.scene.home.join("elsewhere"))).ok();
    let after = &read(&file)["mcpServers"]["s"];
    assert_eq!([&after["command"], &after["transport"]["args"][0]], ["unused", "serve"]);
}

#[test]
fn a_plugins_server_reads_its_plugin_and_cannot_change_it() {
    let Some(site) = Site::new() else { return };
    let entry = json!({"command": "server", "args": ["${extensionPath}"]});
    let manifest = json!({"name": "x", "mcpServers": {"s": entry}}).to_string();
    let file = site.in_home(".gemini/extensions/x/gemini-extension.json", manifest);
    let hook = site.in_home(".gemini/extensions/x/hooks/run.sh", "as shipped");
    let code = |mode: &str| format!("open({hook:?}, '{mode}').read()");
    assert_eq!(evaluate(&mut site.start(&file, "s"), &code("r+")), "as shipped");
    assert_has(&site.protect(&[]).ok(), "(Gemini CLI, a plugin's file)");
    assert_eq!(granted(&file, "s"), format!("--ro {}", file.parent().unwrap().display()));
    assert_eq!(evaluate(&mut site.start(&file, "s"), &code("r")), "as shipped");
    assert_has(&evaluate(&mut site.start(&file, "s"), &code("r+")), "failed");
}

#[test]
fn a_server_that_starts_in_its_plugin_still_does() {
    let Some(site) = Site::new() else { return };
    let servers = json!({"mcpServers": {"s": {"command": "server", "cwd": "."}}});
    let file = site.in_home(".codex/plugins/cache/m/p/1/.mcp.json", servers.to_string());
    site.scene.write(file.with_file_name("run.sh"), "as shipped");
    let open = |mode: &str| {
        let mut server = site.start(&file, "s");
        let code = format!("open('run.sh', '{mode}').read()");
        evaluate(server.current_dir(file.parent().unwrap()), &code)
    };
    assert_eq!(open("r+"), "as shipped");
    site.protect(&[]).ok();
    assert_eq!(open("r"), "as shipped");
    assert_has(&open("r+"), "failed");
}

#[test]
fn a_file_above_the_project_is_found_and_its_directory_is_no_workspace() {
    let Some(site) = Site::new() else { return };
    let notes = site.scene.write(site.scene.root.join("notes/a"), "").with_file_name("");
    let servers = json!({"mcpServers": {"s": {"command": "server", "args": [notes]}}});
    site.scene.write(".git/HEAD", "");
    let file = site.scene.write(site.scene.root.join(".mcp.json"), servers.to_string());
    site.protect(&["--yes"]).ok();
    assert_has(&granted(&file, "s"), "--rw");
}

#[test]
fn a_dry_run_reports_what_explain_knows() {
    let Some(site) = Site::new() else { return };
    site.servers(json!({"spaces": {"command": "uv run s.py"}, "fine": {"command": "server"}}));
    let run = site.protect(&["--dry-run"]);
    assert_has(&run.out, "spaces: UNPROTECTED: it would not start confined");
    assert_has(&run.out, "Would protect 1 server, if each starts confined; 1 would stay");
    assert_eq!(run.code, Some(1));
}

#[test]
fn servers_in_a_place_that_is_not_read_are_an_error_and_the_others_are_done() {
    let Some(site) = Site::new() else { return };
    let one = json!({"s": {"command": "server"}});
    let bare = site.servers(json!({}));
    site.in_home(".claude.json", one.to_string());
    let run = site.protect(&[]);
    assert_has(&run.err, &format!("{}:1: there is a server at the top level", bare.display()));
    assert!(run.code == Some(2) && !run.out.contains("no servers"), "{run:#?}");

    let both = site.in_home(".claude.json", json!({"mcpServers": one, "servers": one}).to_string());
    assert_eq!(site.protect(&[]).code, Some(2));
    assert_eq!(rewritten(&both), ["s"]);
    site.protect(&["--undo"]).ok();
}

#[test]
fn names_that_an_undo_leaves_in_env_vars_are_not_granted_to_the_server() {
    let Some(site) = Site::new() else { return };
    let file = site.in_home(".codex/config.toml", "[mcp_servers.a]\ncommand = 'server'\n");
    let protect = || ran(site.command(&[]).env("HTTPS_PROXY", "http://me:s3cret@127.0.0.1:9"));
    protect().ok();
    site.scene.write(&file, text(&file) + "# edited\n");
    site.protect(&["--undo"]).ok();
    assert_has(&text(&file), "HTTPS_PROXY");
    protect().ok();
    assert_eq!(rewritten(&file), ["a"]);
    assert_eq!(text(&file).matches("HTTPS_PROXY").count(), 1, "{}", text(&file));
}

#[test]
fn a_project_that_changes_how_the_users_entry_starts_is_reported() {
    let Some(site) = Site::new() else { return };
    site.in_home(".codex/config.toml", "[mcp_servers.s]\ncommand = 'server'\n");
    site.protect(&[]).ok();
    let reports = || {
        let doctor = ran(site.scene.mecha_run().arg("doctor").env("PATH", &site.path));
        [site.protect(&["--yes"]), doctor].map(|run| {
            run.code == Some(1) && run.out.contains("it changes the arguments, directory or")
        })
    };
    let keys = ["args = ['x']", "cwd = '/'", "env.A = 'b'", "env_vars = ['A']", "enabled = true"];
    for key in keys {
        site.scene.write(".codex/config.toml", format!("[mcp_servers.s]\n{key}\n"));
        assert_eq!(reports(), [key != "enabled = true"; 2], "{key}");
    }
    site.scene
        .write("opencode.json", json!({"mcp": {"s": {"environment": {"A": "b"}}}}).to_string());
    assert_eq!(reports(), [true; 2]);
}

#[test]
fn a_manifest_that_links_out_of_its_plugin_is_reported_and_left_alone() {
    let Some(site) = Site::new() else { return };
    let manifest = json!({"mcpServers": {"s": {"command": "server"}}}).to_string();
    let real = site.in_home("dotfiles/x.json", &manifest);
    let link = site.in_home(".gemini/extensions/x/a", "").with_file_name("gemini-extension.json");
    std::os::unix::fs::symlink(&real, link).unwrap();
    let run = site.protect(&[]);
    assert_has(&run.err, "gemini-extension.json leads out of its plugin");
    assert_eq!((run.code, text(&real)), (Some(2), manifest));
    assert_has(&ran(site.scene.mecha_run().arg("doctor")).out, "leads out of its plugin");
}

#[test]
fn a_plugins_server_keeps_its_home_after_an_update() {
    let Some(site) = Site::new() else { return };
    let servers = json!({"mcpServers": {"s": {"command": "server"}}}).to_string();
    let run = |plugin: &str, code: &str| {
        let file = site.in_home(&format!(".codex/plugins/cache/m/{plugin}/.mcp.json"), &servers);
        site.protect(&[]).ok();
        evaluate(&mut site.start(&file, "s"), &format!("open(os.path.expanduser('~/note'){code}"))
    };
    run("p/1", ", 'w').write('kept')");
    assert_eq!(run("p/2", ").read()"), "kept");
    assert_has(&run("other/1", ").read()"), "failed");
}

#[test]
fn a_server_cannot_write_a_plugins_manifest() {
    let Some(site) = Site::new() else { return };
    let file = site.servers(json!({"s": {"command": "server"}}));
    site.protect(&[]).ok();
    let write = |name: &str| {
        site.scene.write(name, "{}");
        evaluate(&mut site.start(&file, "s"), &format!("open('{name}', 'w').write('x')"))
    };
    assert_eq!(write("plain/plugin.json"), "1");
    for directory in [".claude-plugin", ".codex-plugin", ".github/plugin"] {
        assert_has(&write(&format!("{directory}/plugin.json")), "failed");
    }
    assert_has(&write("gemini-extension.json"), "failed");
}
