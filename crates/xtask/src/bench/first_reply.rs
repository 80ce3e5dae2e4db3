//! From spawning a server to its first reply.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use super::{Contender, Measure, Rig};
use crate::Result;

const BUBBLEWRAP: &str = "lean bubblewrap";

pub(super) const MEASURE: Measure =
    Measure { title: "Spawn to first reply", baseline: BUBBLEWRAP, runs: 300, contenders };

const REQUEST: &str = concat!(
    r#"{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","#,
    r#""capabilities":{},"clientInfo":{"name":"bench","version":"0"}}}"#,
    "\n",
);

fn contenders(rig: &Rig) -> Result<Vec<Contender>> {
    let mut mecha = rig.command(&rig.mecha_run);
    mecha.arg("--").arg(&rig.server);
    let mut commands = vec![("unconfined", rig.command(&rig.server)), ("mecha-run", mecha)];
    match on_path("bwrap") {
        Some(bwrap) => commands.push((BUBBLEWRAP, bubblewrap(rig, &bwrap))),
        None => {
            eprintln!("note: bwrap is not installed, so there is no bubblewrap to compare with")
        }
    }
    Ok(commands.into_iter().map(|(name, command)| contender(name, command)).collect())
}

/// Times `command`, which starts a server.
pub(super) fn contender(name: &'static str, mut command: Command) -> Contender {
    Contender { name, time: Box::new(move || time(&mut command)) }
}

/// Searched once, so that no contender is timed searching.
pub(super) fn on_path(name: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH")?;
    std::env::split_paths(&path).map(|dir| dir.join(name)).find(|file| file.is_file())
}

/// The least that runs the server: no seccomp, no Landlock, no `/etc`, nothing protected.
fn bubblewrap(rig: &Rig, bwrap: &Path) -> Command {
    let mut command = rig.command(bwrap);
    command.args(["--unshare-all", "--ro-bind", "/usr", "/usr"]);
    // The dynamic loader is named through these.
    for dir in ["/lib", "/lib64"] {
        match std::fs::read_link(dir) {
            Ok(target) => command.arg("--symlink").arg(target).arg(dir),
            Err(_) => command.args(["--ro-bind-try", dir, dir]),
        };
    }
    command.args(["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]);
    command.arg("--ro-bind").args([&rig.server; 2]).arg("--bind").args([&rig.workspace; 2]);
    command.arg(&rig.server);
    command
}

fn time(command: &mut Command) -> Result<Duration> {
    command.stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut reply = String::new();

    let start = Instant::now();
    let mut child = command.spawn()?;
    let (mut input, output) = child.stdin.take().zip(child.stdout.take()).ok_or("no pipes")?;
    let exchange = input
        .write_all(REQUEST.as_bytes())
        .and_then(|()| BufReader::new(output).read_line(&mut reply));
    let taken = start.elapsed();

    drop(input);
    let status = child.wait()?;
    if exchange.is_err() || !reply.contains("serverInfo") || !status.success() {
        return Err(format!("the server did not answer and end cleanly ({status})").into());
    }
    Ok(taken)
}
