//! A user who has moved the XDG directories, and a client that does not pass the variables on.

use std::process::Command;

use mecha_harness::assert_has;
use mecha_tests::ran;
use serde_json::json;

use crate::site::{Site, text};

const LIST: &str = r#"env_vars = ["XDG_DATA_HOME", "XDG_STATE_HOME"]"#;

/// The cache's variable has its default value.
fn moved(site: &Site, subcommand: &str) -> Command {
    let mut command = site.scene.mecha_run();
    command.arg(subcommand).env("PATH", &site.path);
    command.env("XDG_DATA_HOME", site.scene.root.join("data"));
    command.env("XDG_STATE_HOME", site.scene.root.join("state"));
    command.env("XDG_CACHE_HOME", site.scene.home.join(".cache"));
    command
}

#[test]
fn codex_is_told_to_pass_them_and_doctor_finds_an_entry_that_lacks_them() {
    let Some(site) = Site::new() else { return };
    let file = site.in_home(".codex/config.toml", "[mcp_servers.s]\ncommand = 'server'\n");
    ran(&mut moved(&site, "protect")).ok();
    assert_has(&text(&file), LIST);
    for default in [".local/share/mecha", ".local/state/mecha"] {
        assert!(site.scene.home.join(default).symlink_metadata().is_err(), "{default}");
    }
    assert!(!ran(&mut moved(&site, "doctor")).out.contains("withholds"));

    site.scene.write(&file, text(&file).replace(LIST, ""));
    let doctor = ran(&mut moved(&site, "doctor"));
    assert_has(&doctor.out, "Codex withholds XDG_DATA_HOME, XDG_STATE_HOME,");
    assert_eq!(doctor.code, Some(1));
}

#[test]
fn a_desktop_entry_is_reported_until_it_sets_them() {
    let Some(site) = Site::new() else { return };
    let root = &site.scene.root;
    let env = json!({"XDG_DATA_HOME": root.join("data"), "XDG_STATE_HOME": root.join("state")});
    let servers = json!({"bare": {"command": "server"}, "set": {"command": "server", "env": env}});
    let file = ".config/Claude/claude_desktop_config.json";
    site.in_home(file, json!({"mcpServers": servers}).to_string());
    let protect = ran(&mut moved(&site, "protect"));
    assert_eq!(protect.ok().matches("withholds XDG_DATA_HOME").count(), 1);
    let doctor = ran(&mut moved(&site, "doctor")).out;
    assert_has(&doctor, "\"bare\": Claude Desktop withholds");
    assert_eq!(doctor.matches("withholds").count(), 1);
}
