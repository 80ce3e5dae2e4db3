//! Trying each server, and asking first.

use mecha_harness::assert_has;
use mecha_tests::{mecha_run, peers, ran};
use serde_json::json;

use crate::site::{Site, args, evaluate, read, text};

/// Runs its arguments after the first on a terminal, and types the first at each question.
pub(crate) const TERMINAL: &str = "
import os, pty, sys
pid, terminal = pty.fork()
if pid == 0:
    os.execv(sys.argv[2], sys.argv[2:])
answers, seen = sys.argv[1].split(','), b''
try:
    while chunk := os.read(terminal, 4096):
        seen += chunk
        if seen.lower().endswith(b'[y/n] '):
            os.write(terminal, answers.pop(0).encode() + b'\\n')
except OSError:
    pass
os.wait()
print(seen.decode())
";

#[test]
fn the_likely_grant_is_the_refused_name_and_not_its_placeholder() {
    const DIAL: &str = "(lambda s: (lambda at: (s.socket().connect_ex((at, 5432)), \
        sys.exit('connect ECONNREFUSED ' + at + ':5432')))(s.gethostbyname('db.invalid')))(__import__('socket'))";
    let Some(site) = Site::new() else { return };
    site.servers(json!({"dials": {"command": "server", "args": ["--first", DIAL]}}));
    let run = ran(&mut site.command(&[]));
    assert_has(&run.out, "ECONNREFUSED 198.18.");
    assert_has(&run.out, "likely grant: --allow-host db.invalid:5432\n");
}

#[test]
fn a_server_that_fails_confined_is_left_as_it_was_with_the_likely_grant() {
    let Some(site) = Site::new() else { return };
    let needed = site.in_home("data/needed", "");
    let first = |code: &str| json!({"command": "server", "args": ["--first", code, "${KEY}", "https://api.invalid"]});
    let file = site.servers(json!({
        "reads": first(&format!("open({needed:?})")),
        "calls": first("urlopen('http://other.invalid:8080')"),
        "leaks": first("sys.exit('bad key ' + sys.argv[3])"),
        "inherits": first("os.environ['ITS_TOKEN']"),
        "works": first("0"),
    }));
    let (before, run) =
        (read(&file), ran(site.command(&[]).env("KEY", "s3cret").env("ITS_TOKEN", "s3cret")));
    assert!(run.code == Some(1) && !format!("{run:?}").contains("s3cret"), "{run:#?}");
    assert_has(&run.out, &format!("likely grant: --ro {}", needed.display()));
    assert_has(&run.out, "likely grant: --allow-host other.invalid:8080");
    assert_has(&run.out, "likely grant: --env ITS_TOKEN");
    assert_has(&run.out, "bad key [REDACTED]");
    for name in ["reads", "calls", "leaks", "inherits"] {
        assert_has(&run.out, &format!("{name}: UNPROTECTED"));
        assert_eq!(read(&file)["mcpServers"][name], before["mcpServers"][name]);
    }
    assert_eq!(args(&file, "works")[0], "serve");
}

#[test]
fn a_project_that_was_only_found_is_tried_without_what_it_asks_for() {
    let Some(site) = Site::new() else { return };
    let code = "sys.exit(f\"has it: {os.environ['KEY'].startswith('s3')}\")";
    let entry = json!({"command": "server", "args": ["--first", code], "env": {"KEY": "${TOKEN}"}});
    site.scene.write(".mcp.json", json!({"mcpServers": {"s": entry}}).to_string());
    let protect = |flags: &[&str]| ran(site.command(flags).env("TOKEN", "s3cret")).out;
    let found = protect(&["--yes"]);
    for words in ["has it: False", "it takes values of yours: TOKEN", "until you name its file"] {
        assert_has(&found, words);
    }
    assert_has(&protect(&["--yes", ".mcp.json"]), "has it: True");
}

#[test]
fn a_server_that_writes_at_its_start_passes_and_changes_nothing() {
    let Some(site) = Site::new() else { return };
    let files = [site.scene.write("kept", "mine"), site.in_home("data/kept", "mine")];
    let code = "[(os.rename(d + '/kept', d + '/moved'), open(d + '/moved', 'w').close()) \
        for d in ('.', sys.argv[3])]";
    let servers = json!({"s": {"command": "server", "args": ["--first", code, files[1].parent()]}});
    let project = site.scene.write(".mcp.json", json!({"mcpServers": servers}).to_string());
    site.servers(servers);
    assert_has(&site.protect(&["--yes"]).ok(), "Protected 2 servers");
    assert!(
        files.iter().all(|file| text(file) == "mine" && !file.with_file_name("moved").exists())
    );

    // The control: as a client starts it, it does write.
    assert_eq!(evaluate(&mut site.start(&project, "s"), "1"), "1");
    assert!(files.iter().all(|file| text(&file.with_file_name("moved")).is_empty()));
}

#[test]
fn a_write_that_only_the_trial_refuses_is_not_blamed_on_the_grants() {
    let Some(site) = Site::new() else { return };
    let code = "sys.exit(f'EROFS: {os.getcwd()}/a')";
    site.servers(json!({"s": {"command": "server", "args": ["--first", code]}}));
    let report = site.protect(&[]).out;
    assert_has(&report, "where it can have no overlay");
    assert!(!report.contains("likely grant"), "{report}");
}

#[test]
fn on_a_terminal_it_asks_and_a_project_needs_a_yes() {
    let Some((site, python)) = Site::new().zip(peers::python()) else { return };
    let entry = json!({"command": "server", "env": {"KEY": "value"}});
    let own = site.servers(json!({"a": entry, "b": entry}));
    let project =
        site.scene.write(".mcp.json", json!({"mcpServers": {"c": entry, "d": entry}}).to_string());
    let mut terminal = site.scene.command(python);
    terminal.args(["-c", TERMINAL, ",n,,y"]).arg(mecha_run()).arg("protect");
    let seen = ran(terminal.env("PATH", &site.path)).ok();
    assert!(seen.find("--env KEY").unwrap() < seen.find("[Y/n]").unwrap(), "{seen}");
    let entries = [(&own, "a"), (&own, "b"), (&project, "c"), (&project, "d")];
    assert_eq!(
        entries.map(|(file, name)| !args(file, name).is_empty()),
        [true, false, false, true]
    );
}
