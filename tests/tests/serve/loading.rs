//! Reading a config takes time in proportion to its size, and signals work meanwhile.

use std::fs::{self, File};
use std::process::Command;

use mecha_tests::ran;
use rustix::process::Signal;
use serde_json::json;

use crate::client::Client;
use crate::site::Site;

/// So many that comparing each with each takes several times the processor time that is allowed.
#[cfg(target_os = "linux")]
#[test]
fn no_kind_of_entry_is_compared_with_every_other() {
    let many = |each: &dyn Fn(usize) -> String| (0..30_000).map(each).collect::<String>();
    let servers = many(&|n| format!(r#""s{n}": {{"command": "true", "enabled": false}},"#));
    let groups = format!(
        "groups.all.members = [{}]\n{}",
        many(&|n| format!("'s{n}',")),
        many(&|n| format!("servers.s{n}.command = 'true'\ngroups.g{n}.members = ['s{n}']\n"))
    );
    let rules = format!(
        r#"{{"mcp": {{{}}}, "tools": {{{}}}}}"#,
        servers.replace(r#""command": "true""#, r#""type": "local", "command": ["true"]"#),
        many(&|n| format!(r#""s{n}_tool": false,"#))
    );
    let site = Site::of(&[]);
    let (here, others) = (json!(site.0.workspace), servers.replace(r#""s"#, r#""t"#));
    let projects = format!(
        r#"{{"mcpServers": {{{servers}}}, "projects": {{{here}: {{"mcpServers": {{{others}}}}}}}}}"#
    );
    for (file, text) in [("m.toml", groups), ("opencode.json", rules), ("c.json", projects)] {
        site.0.write(file, text);
        let mut command = site.0.command("prlimit");
        command.arg("--cpu=10").arg(mecha_tests::mecha_run()).args(["serve", "--config", file]);
        ran(&mut command).ok();
    }
}

/// Puts a named pipe in the config's place, so that reading it never ends.
fn stall(site: &Site) -> impl FnOnce() -> File {
    let path = site.0.workspace.join("servers.toml");
    fs::remove_file(&path).unwrap();
    ran(Command::new("mkfifo").arg(&path)).ok();
    // This returns once the gateway has opened it.
    move || File::options().write(true).open(path).unwrap()
}

#[test]
fn a_signal_ends_the_first_read() {
    let site = Site::of(&["a"]);
    let being_read = stall(&site);
    let mut client = Client::start(site.command(""));
    let _open = being_read();
    client.signal(Signal::TERM);
    assert_eq!(client.exit_code(), None);
}

#[test]
fn calls_and_signals_go_on_during_a_reload() {
    let site = Site::of(&["a", "b"]);
    let mut client = site.serve("");
    let being_read = stall(&site);
    client.signal(Signal::HUP);
    let _open = being_read();
    assert_eq!(client.text("a__do", json!({})), "a");
    client.signal(Signal::TERM);
    assert_eq!(client.exit_code(), Some(0));
}
