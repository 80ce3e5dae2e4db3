//! Completions, typed into real shells.

use mecha_harness::or_skip;
use mecha_tests::{Scene, mecha_run, ran};
use serde_json::json;

/// Types each line into the shell `argv[1]`, with a TAB at its end. The completed line is
/// given to `./last`, which prints its last word.
const TYPIST: &str = r#"
import os, pty, re, signal, sys
signal.alarm(100)
pid, terminal = pty.fork()
if pid == 0:
    os.execvp(sys.argv[1].split()[0], sys.argv[1].split())
def enter(line):
    os.write(terminal, line.encode() + b"\r")
    seen = b""
    while not (word := re.search(rb"<<(.*)>>", seen)):
        seen += os.read(terminal, 4096)
    return word[1].decode()
enter(sys.argv[2] + "; ./last ready")
for line in sys.argv[3:]:
    print(enter(line + "\t\x01./last \x05"))
os.kill(pid, signal.SIGKILL)
"#;

fn completes_names(shell: &str, start: &str, load: &str) {
    let scene = Scene::new();
    let found = scene.command(shell).args(["-c", "true"]).output().ok();
    let Some(_) = or_skip(found, &format!("{shell} is not installed")) else { return };
    let servers =
        json!({"notes": {"command": "true"}, "odd $(touch ran) 'x'": {"command": "true"}});
    scene.write(".mcp.json", json!({"mcpServers": servers}).to_string());
    scene.write("script", ran(scene.mecha_run().args(["completions", shell])).ok());
    scene.write("last", "#!/bin/sh\nfor word; do :; done; echo \"<<$word>>\"");
    ran(scene.command("chmod").args(["+x", "last"])).ok();
    // Or fish would make completions from the manual pages.
    scene.write(scene.home.join(".local/share/fish/generated_completions/none"), "");
    let typed = [
        ("mecha-run doc", "doctor"),
        ("mecha-run log --den", "--denied"),
        ("mecha-run log not", "notes"),
        ("mecha-run explain --json not", "notes"),
        ("mecha-run pin od", "odd $(touch ran) 'x'"),
        ("mecha-run pin -- ./las", "./last"),
        ("mecha-run log --origin not", "not"),
    ];
    let mut typist = scene.command("python3");
    let path = format!("{}:{}", mecha_run().parent().unwrap().display(), Scene::PATH);
    typist.args(["-c", TYPIST, start, load]).args(typed.map(|(line, _)| line));
    let words = ran(typist.env("PATH", path).env("TERM", "vt100")).ok();
    assert_eq!(Vec::from_iter(words.lines()), typed.map(|(_, word)| word));
    assert!(!scene.workspace.join("ran").exists());
}

#[test]
fn bash_completes_the_names_of_servers() {
    completes_names("bash", "bash --norc", ". ./script");
}

#[test]
fn zsh_completes_the_names_of_servers() {
    completes_names("zsh", "zsh -f", "bindkey -e; autoload compinit; compinit -uD; . ./script");
}

#[test]
fn fish_completes_the_names_of_servers() {
    completes_names("fish", "fish --no-config", "source ./script");
}
