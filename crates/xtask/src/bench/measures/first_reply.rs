//! From spawning a server to its first reply.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use crate::Result;
use crate::bench::client::INITIALIZE;
use crate::bench::fixture::{Fixture, on_path};
use crate::bench::rounds::{Contender, interleave, millis_since};
use crate::bench::summary::{Row, Target};
use crate::bench::table::Table;

pub(super) const OURS: &str = "mecha-run";
const BUBBLEWRAP: &str = "lean bubblewrap";

pub(super) fn take(fixture: &Fixture, runs: usize) -> Result<Vec<Row>> {
    let mut mecha = fixture.command(&fixture.mecha_run);
    mecha.arg("--").arg(&fixture.server);
    let mut contenders =
        vec![contender("unconfined", fixture.command(&fixture.server)), contender(OURS, mecha)];
    contenders
        .extend(on_path("bwrap").map(|bwrap| contender(BUBBLEWRAP, bubblewrap(fixture, &bwrap))));
    let table = table("spawn to first reply", contenders, runs)?;
    Ok(vec![table.compare(OURS, BUBBLEWRAP, Target::AtMost(1.0))])
}

/// Times `command`, which starts a server.
pub(super) fn contender(name: &'static str, mut command: Command) -> Contender<'static, f64> {
    Contender::new(name, move || time(&mut command))
}

pub(super) fn table(title: &str, contenders: Vec<Contender<f64>>, runs: usize) -> Result<Table> {
    Ok(Table::new(title, "ms", &interleave(contenders, runs)?, |&millis| [millis]))
}

/// The least that runs the server: no seccomp, no Landlock, no `/etc`, nothing protected.
fn bubblewrap(fixture: &Fixture, bwrap: &Path) -> Command {
    let mut command = fixture.command(bwrap);
    command.args(["--unshare-all", "--ro-bind", "/usr", "/usr"]);
    // The dynamic loader is named through these.
    for dir in ["/lib", "/lib64"] {
        match std::fs::read_link(dir) {
            Ok(target) => command.arg("--symlink").arg(target).arg(dir),
            Err(_) => command.args(["--ro-bind-try", dir, dir]),
        };
    }
    command.args(["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]);
    command.arg("--ro-bind").args([&fixture.server; 2]).arg("--bind").args([&fixture.workspace; 2]);
    command.arg(&fixture.server);
    command
}

fn time(command: &mut Command) -> Result<f64> {
    command.stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut reply = String::new();

    let start = Instant::now();
    let mut child = command.spawn()?;
    let (mut input, output) = child.stdin.take().zip(child.stdout.take()).ok_or("no pipes")?;
    let exchange = input
        .write_all(INITIALIZE.as_bytes())
        .and_then(|()| BufReader::new(output).read_line(&mut reply));
    let taken = millis_since(start);

    drop(input);
    let status = child.wait()?;
    if exchange.is_err() || !reply.contains("serverInfo") || !status.success() {
        return Err(format!("the server did not answer and end cleanly ({status})").into());
    }
    Ok(taken)
}
