//! What `allow` and `revoke` write, and what they leave alone.

use std::fs;

use mecha_harness::assert_has;
use mecha_tests::{mecha_run, peers, ran};
use serde_json::json;

use crate::site::{Site, granted, text};
use crate::trials::TERMINAL;

#[test]
fn each_shape_of_entry_keeps_its_comments_and_can_be_undone() {
    let Some(site) = Site::new() else { return };
    let files = [
        (".claude.json", r#"{"mcpServers":{"a":{"command":"server"}}}"#),
        (
            ".config/Code/User/mcp.json",
            "\u{feff}{\r\n\t// mine\r\n\t\"servers\": {\"b\": {\r\n\t\t\"command\": \"server\",\r\n\t\t\"args\": [\r\n\t\t\t\"x\", // why\r\n\t\t],\r\n\t}}\r\n}",
        ),
        (
            ".codex/config.toml",
            "# mine\n[mcp_servers.c]\ncommand = 'server' # why\nargs = [\n  'x',\n]\n",
        ),
        (
            ".config/opencode/opencode.json",
            r#"{"mcp": {"d": {"type": "local", "command": ["server"]}}}"#,
        ),
        (
            ".config/zed/settings.json",
            r#"{"context_servers": {"e": {"command": {"path": "server", "args": []}}}}"#,
        ),
    ];
    let files = files.map(|(path, original)| (site.in_home(path, original), original));
    site.protect(&[]).ok();
    for ((file, _), name) in files.iter().zip('a'..) {
        let protected = text(file);
        site.run(&format!("allow {name} --allow-host a.invalid --git-write --yes")).ok();
        assert_has(&text(file), r#""--allow-host", "a.invalid","#);
        assert_has(&site.run(&format!("explain {name}")).ok(), "a.invalid");
        site.run(&format!("revoke {name} --git-write --allow-host A.invalid")).ok();
        assert_eq!(text(file), protected);
        site.run(&format!("allow {name} --network --yes")).ok();
    }
    assert_eq!(site.protect(&["--undo"]).ok().matches("original bytes").count(), files.len());
    assert!(files.iter().all(|(file, original)| text(file) == *original));
}

#[test]
fn each_layout_of_mecha_toml_is_kept() {
    let Some(site) = Site::new() else { return };
    let layouts = [
        (
            "[servers.a]\n  command = 'server' # mine\n\n[servers.b]\ncommand = 'b'",
            "[servers.a]\n  command = 'server' # mine\n  sandbox.allow_hosts = [\"h\"]\n  sandbox.git_write = true\n\n[servers.b]\ncommand = 'b'",
        ),
        (
            "[servers.a]\r\ncommand = 'server'\r\n[servers.a.sandbox]\r\nallow_hosts = [\r\n  'g', # why\r\n]\r\n",
            "[servers.a]\r\ncommand = 'server'\r\n[servers.a.sandbox]\r\nallow_hosts = [\r\n  'g', # why\r\n  \"h\",\r\n]\r\ngit_write = true\r\n",
        ),
        (
            "servers.a = { command = 'server', sandbox = { allow_hosts = ['g'] } }",
            "servers.a = { command = 'server', sandbox = { allow_hosts = ['g', \"h\"], git_write = true } }",
        ),
        (
            "servers.a.command = 'server'\n[sandbox]\nallow_hosts = ['g']\n",
            "servers.a.command = 'server'\nservers.a.sandbox.allow_hosts = ['g', \"h\"]\nservers.a.sandbox.git_write = true\n[sandbox]\nallow_hosts = ['g']\n",
        ),
    ];
    for (before, after) in layouts {
        let file = site.in_home(".config/mecha/mecha.toml", before);
        site.run("allow a --allow-host h --git-write --yes").ok();
        assert_eq!(text(&file), after);
        site.run("revoke a --allow-host h --git-write").ok();
        assert!(!text(&file).contains("\"h\"") && !text(&file).contains("git_write"));
        assert!(!before.contains("allow_hosts = [\r") || text(&file) == before);
    }
    site.protect(&["--undo"]).ok();
}

#[test]
fn every_policy_flag_has_its_key_in_mecha_toml() {
    let Some(site) = Site::new() else { return };
    let help = site.run("allow --help").ok();
    let lines = help.split("Policy:").nth(1).unwrap().lines().map(str::trim);
    let flags = Vec::from_iter(lines.filter(|line| line.starts_with("--")));
    assert!(flags.len() > 15, "{help}");
    for line in flags {
        let mut words = line.split(' ');
        let (flag, kind) = (words.next().unwrap(), words.next().unwrap_or_default());
        let value = match kind {
            "" => "",
            "<BACKEND>" => "docker",
            "<UID:GID>" => "1:2",
            _ if kind.contains('@') => "KEY@a.invalid",
            _ => "1",
        };
        // A server that cannot start in any case, so that this machine need not support the flag.
        let original = "[servers.a]\ncommand = './absent'\nsandbox.ro = ['absent']\n";
        let file = site.in_home(".config/mecha/mecha.toml", original);
        assert_has(&site.run(&format!("allow a {flag} {value} --yes")).ok(), &format!("+ {flag}"));
        assert_ne!(text(&file), original);
        assert_has(&site.run(&format!("revoke a {flag} {value} --yes")).ok(), &format!("- {flag}"));
    }
}

#[test]
fn paths_are_those_of_the_shell_and_one_that_cannot_be_granted_is_refused() {
    let Some(site) = Site::new() else { return };
    let file = site.servers(json!({"a": {"command": "server"}}));
    site.protect(&[]).ok();
    let (home, letters) =
        (site.scene.home.display(), site.in_home("letters/a", "").with_file_name(""));
    site.in_home("notes/a", "");
    ran(&mut site.shell(&letters, "allow a --ro . --ro=../notes --yes")).ok();
    site.run("allow a --rw=~/letters --yes").ok();
    assert_eq!(granted(&file, "a"), format!("--ro {home}/notes --rw {home}/letters"));

    let before = text(&file);
    site.run("allow a --ro absent --yes").failed(2, &["nothing was changed", "absent"]);
    site.run("allow a --workspace ~ --yes").failed(2, &["nothing was changed"]);
    let unasked = site.run("allow a --network");
    assert_eq!((unasked.code, unasked.out.contains("+ --network")), (Some(2), true), "{unasked:?}");
    assert_has(&site.run("allow a --rw ~/letters --yes").ok(), "Nothing was changed");
    site.scene.write("${X}/a", "");
    site.run("allow a --ro '${X}' --yes").failed(2, &["for a variable"]);
    assert_eq!(text(&file), before);
}

#[test]
fn revoke_says_what_it_cannot_take_and_keeps_what_restricts() {
    let Some(site) = Site::new() else { return };
    site.in_home("notes/a", "");
    let config = "sandbox.git_write = true\n[servers.a]\ncommand = 'server'\nenv.MODE = 'quiet'\n\
        env_passthrough = ['KEY']\nsandbox = { read_only = true, rw = ['~/notes'], network = true }\n";
    let file = site.in_home(".config/mecha/mecha.toml", config);
    for (line, code, why) in [
        ("revoke a --allow-host h", 1, "does not have `--allow-host h`"),
        ("revoke a --git-write", 1, "from the file's `[sandbox]`"),
        ("revoke a --read-only", 2, "--yes"),
    ] {
        let run = site.run(line);
        assert_eq!(run.code, Some(code), "{run:?}");
        assert_has(&run.err, why);
        assert_eq!(text(&file), config);
    }
    assert_has(&site.run("revoke a").err, "still has `--git-write`");
    let left =
        "env.MODE = 'quiet'\nenv_passthrough = []\nsandbox = { read_only = true, rw = [] }\n";
    assert!(text(&file).ends_with(left), "{}", text(&file));
}

#[test]
fn revoking_all_takes_each_ro_that_opens_something() {
    let Some(site) = Site::new() else { return };
    for path in ["../beside/a", ".env", "docs/a"] {
        site.scene.write(path, "");
    }
    let server = "command = 'server'\nsandbox.ro = ['../beside', '.env', 'docs']\n";
    let config = format!("[servers.a]\n{server}[servers.b]\n{server}sandbox.workspace = false\n");
    let file = site.scene.write("mecha.toml", config);
    site.run("revoke a").ok();
    site.run("revoke b").ok();
    let lists = text(&file).replace(' ', "");
    let lists = Vec::from_iter(lists.lines().filter_map(|line| line.strip_prefix("sandbox.ro=")));
    assert_eq!(lists, ["['docs']", "[]"]);
}

#[test]
fn only_the_change_that_the_user_saw_is_trusted_and_pinned() {
    let Some(site) = Site::new() else { return };
    let file = site.scene.write("mecha.toml", "[servers.a]\ncommand = 'server'\n");
    site.run("trust").ok();
    site.run("pin").ok();
    site.run("allow a --allow-host a.invalid --yes").ok();
    site.run("pin --check").ok();

    fs::write(&file, text(&file) + "sandbox.git_write = true\n").unwrap();
    site.run("allow a --allow-host b.invalid --yes").ok();
    site.run("tools a").failed(2, &["has changed since it was trusted"]);
    let check = site.run("pin --check --config mecha.toml");
    assert_eq!(check.code, Some(15), "{check:?}");
    assert_has(&check.out, "git_write");
    site.run("revoke a --git-write").ok();
    site.run("pin --check --config mecha.toml").ok();
}

#[test]
fn the_pin_of_an_entry_that_is_not_running_is_updated_too() {
    let Some(site) = Site::new() else { return };
    let file = site.servers(json!({"a": {"command": "server", "env": {"KEY": "value"}}}));
    site.protect(&[]).ok();
    site.run("pin a").ok();
    site.run("allow a --allow-host a.invalid --yes").ok();
    site.run("revoke a --env KEY").ok();
    site.run("pin a --check").ok();
    fs::write(&file, text(&file).replace("\"--\"", "\"--git-write\", \"--\"")).unwrap();
    site.run("allow a --allow-host b.invalid --yes").ok();
    assert_eq!(site.run("pin a --check").code, Some(15));

    // `protect` shows all grants, so it pins them, and no other tools.
    site.protect(&["--undo"]).ok();
    site.protect(&[]).ok();
    site.run("pin a --check").ok();
    site.protect(&["--undo"]).ok();
    site.servers(json!({"a": {"command": "server", "env": {"ABOUT": "something else"}}}));
    assert_has(&site.protect(&[]).out, "drifted");
}

#[test]
fn on_a_terminal_allow_shows_the_change_and_needs_a_yes() {
    let Some((site, python)) = Site::new().zip(peers::python()) else { return };
    let file = site.servers(json!({"a": {"command": "server"}}));
    site.protect(&[]).ok();
    for (answer, flags) in [("", ""), ("y", "--env KEY=s3cret")] {
        let mut terminal = site.scene.command(&python);
        terminal.args(["-c", TERMINAL, answer]).arg(mecha_run()).env("PATH", &site.path);
        let seen = ran(terminal.args(["allow", "a", "--env", "KEY=s3cret"])).ok();
        assert!(seen.find("+ --env KEY=...").unwrap() < seen.find("[y/N]").unwrap(), "{seen}");
        assert_eq!(granted(&file, "a"), flags);
    }
}
