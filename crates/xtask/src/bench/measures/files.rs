//! Work on files in the workspace: through the supervisor, and unconfined.

use std::fs;
use std::process::Command;
use std::time::Instant;

use super::first_reply::{OURS, table};
use crate::Result;
use crate::bench::client::{Stdio, Transport};
use crate::bench::fixture::Fixture;
use crate::bench::rounds::{Contender, millis_since};
use crate::bench::summary::{Row, Target};

const UNCONFINED: &str = "unconfined";
const LARGE_BYTES: usize = 512 << 20;

/// Each is a title, a script that prints one line, that line, and the target. Nothing is removed
/// between rounds, since ext4 is slow to allocate near inodes that were just freed.
const WORK: [(&str, &str, &str, f64); 3] = [
    (
        "creating 10,000 small files",
        "dir=$(mktemp -d files/XXXXXX) && seq 500000 | split -l 50 -a 3 - $dir/; echo $?",
        "0",
        4.0,
    ),
    ("`grep -r` over them", "grep -rx 5000 $dir | wc -l", "1", 3.0),
    ("reading one file of 512 MiB", "cat files/large > /dev/null; echo $?", "0", 1.05),
];

pub(super) fn take(fixture: &Fixture, runs: usize) -> Result<Vec<Row>> {
    let dir = fixture.workspace.join("files");
    fs::create_dir(&dir)?;
    fs::write(dir.join("large"), vec![b'x'; LARGE_BYTES])?;
    let mut confined = fixture.command(&fixture.mecha_run);
    confined.args(["--", "sh"]);
    let shell = |mut command: Command| Stdio::spawn(&mut command);
    let mut shells = [(OURS, shell(confined)?), (UNCONFINED, shell(fixture.command("sh"))?)];
    let mut rows = Vec::new();
    for (title, script, expected, at_most) in WORK {
        let contenders = shells.iter_mut().map(|(name, shell)| {
            Contender::new(name, move || {
                // Writing back the last round's files is not this round's cost.
                rustix::fs::sync();
                let start = Instant::now();
                let printed = shell.exchange(&format!("{script}\n"))?;
                let taken = millis_since(start);
                let is_right = printed.trim_ascii() == expected.as_bytes();
                is_right.then_some(taken).ok_or_else(|| format!("`{script}` failed").into())
            })
        });
        let table = table(title, contenders.collect(), runs)?;
        rows.push(table.compare(OURS, UNCONFINED, Target::AtMost(at_most)));
    }
    fs::remove_dir_all(dir)?;
    Ok(rows)
}
