//! Colour, tables and progress: on a terminal, and nowhere else.

use std::process::Command;

use mecha_tests::Scene;

use crate::run::{Ran, SERVER, assert_inert, command, run, scene};

/// Runs its arguments on a terminal, and makes the file `seen` once it shows progress.
const TERMINAL: &str = "\
import os, pty, sys
pid, terminal = pty.fork()
if pid == 0:
    os.execv(sys.argv[1], sys.argv[1:])
try:
    while chunk := os.read(terminal, 4096):
        os.write(1, chunk)
        if b'waiting' in chunk:
            open('seen', 'w').close()
except OSError:
    pass
";

fn on_a_terminal(scene: &Scene, line: &str) -> Command {
    let mut command = scene.command("python3");
    command.args(["-c", TERMINAL]).arg(mecha_tests::mecha_run()).args(line.split_whitespace());
    command.env("TERM", "xterm");
    command
}

fn shown(command: &mut Command) -> String {
    String::from_utf8(command.output().unwrap().stdout).unwrap()
}

/// A slow machine may show some.
fn without_progress(text: &str) -> String {
    text.split("\r\x1b[K").filter(|part| !part.starts_with("\x1b[?7l")).collect()
}

#[test]
fn errors_and_verdicts_have_colour_only_on_a_terminal() {
    let scene = scene();
    let (check, missing) = (format!("check {SERVER}"), format!("call nope {SERVER}"));
    for (line, coloured) in [(&check, "\x1b[32mOK\x1b[0m: "), (&missing, "\x1b[31merror:\x1b[0m ")]
    {
        let text = shown(&mut on_a_terminal(&scene, line));
        assert!(text.contains(coloured), "{text:?}");
        assert_inert(&without_progress(&shown(on_a_terminal(&scene, line).env("NO_COLOR", "1"))));
        assert_inert(&shown(on_a_terminal(&scene, line).env("TERM", "dumb")));
        let piped = Ran::of(command(&scene, line).env("TERM", "xterm").env("CLICOLOR_FORCE", "1"));
        assert_inert(&(piped.stdout + &piped.stderr));
    }
}

#[test]
fn a_coloured_table_is_the_plain_one_with_only_our_own_sequences() {
    let (scene, line) = (scene(), format!("tools {SERVER}"));
    let coloured = without_progress(&shown(&mut on_a_terminal(&scene, &line)));
    assert!(coloured.contains("\x1b[1mTOOL\x1b[0m"), "{coloured:?}");
    let ours = ["\x1b[1m", "\x1b[0m", "\r"];
    let plain =
        ours.iter().fold(coloured.replacen("\x1b[31m", "", 1), |it, our| it.replace(our, ""));
    assert!(plain.contains(&run(&scene, &line).exits(0).stdout), "{plain:?}");
    assert_inert(&plain);
}

#[test]
fn a_slow_start_shows_one_line_of_progress_and_erases_it() {
    let scene = scene();
    scene.write("slow", "until [ -e seen ]; do sleep 0.05; done; exec python3 server.py one");
    let text = shown(&mut on_a_terminal(&scene, "tools --name slow --backend none -- sh slow"));
    assert!(text.starts_with("\r\x1b[K") && text.contains("s waiting for slow"), "{text:?}");
    assert!(text.contains("\r\x1b[Kserver \""), "{text:?}");
}
