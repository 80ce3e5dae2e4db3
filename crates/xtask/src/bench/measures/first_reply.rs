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
pub(super) const BEFORE: &str = "the earlier build";
const BUBBLEWRAP: &str = "lean bubblewrap";

pub(super) fn take(fixture: &Fixture, runs: usize) -> Result<Vec<Row>> {
    let confined = |name, mecha_run: &Path| {
        let mut command = fixture.command(mecha_run);
        command.arg("--").arg(&fixture.server);
        contender(name, command)
    };
    let mut contenders = vec![
        contender("unconfined", fixture.command(&fixture.server)),
        confined(OURS, &fixture.mecha_run),
    ];
    let before = fixture.built.before.as_ref();
    contenders.extend(before.map(|before| confined(BEFORE, before)));
    contenders
        .extend(on_path("bwrap").map(|bwrap| contender(BUBBLEWRAP, bubblewrap(fixture, &bwrap))));
    let table = table("spawn to first reply", contenders, runs)?;
    let before = before.map(|_| Row { target: Target::AtMost(1.03), ..table.also(OURS, BEFORE) });
    Ok([table.compare(OURS, BUBBLEWRAP, Target::AtMost(1.0))].into_iter().chain(before).collect())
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
