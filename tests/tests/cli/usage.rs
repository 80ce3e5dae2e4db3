//! Help, and mistakes on the command line.

use crate::run::{SERVER, marked, run, scene};

#[test]
fn every_help_page_has_examples() {
    let scene = scene();
    for subcommand in ["", "tools", "call", "explain"] {
        let help = run(&scene, &format!("{subcommand} --help")).exits(0).stdout;
        assert!(help.contains(&format!("Examples:\n  mecha-run {subcommand}")), "{help}");
    }
}

#[test]
fn the_everyday_commands_come_first() {
    let help = run(&scene(), "--help").exits(0).stdout;
    let listed = help.lines().take(15).skip_while(|line| *line != "Commands:").skip(1).take(5);
    let names = Vec::from_iter(listed.filter_map(|line| line.split_whitespace().next()));
    assert_eq!(names, ["protect", "list", "log", "allow", "revoke"]);
}

#[test]
fn a_mistake_exits_with_2_and_starts_nothing() {
    let scene = scene();
    for (line, words) in [
        ("--read-only", "no command was given"),
        ("python3 server.py one", "after `--`"),
        ("tools python3 server.py one", "after `--`"),
        (&format!("--read-only tools {SERVER}"), "a subcommand comes before every flag"),
        (&format!("tools --config m.toml {SERVER}"), "cannot be used with"),
        (&format!("tools --workspace . --no-workspace {SERVER}"), "cannot be used with"),
        (&format!("tools --image x {SERVER}"), "`--image` conflicts"),
        (&format!("tools --call-timeout 0 {SERVER}"), "above 0"),
        (&format!("tools --memory lots {SERVER}"), "a size"),
        (&format!("tools --user me {SERVER}"), "UID:GID"),
        (&format!("tools --allow-host https://a.example {SERVER}"), "no URL"),
        (&format!("tools --limit tool=1 {SERVER}"), "the limits are"),
        ("tools --name n", "none was given"),
        ("tools", "no server was named"),
    ] {
        run(&scene, line).fails(2, words);
    }
    run(&scene, "").exits(2).says("Usage:");
    assert!(!marked(&scene, "one.started"));
}
