//! A call with a large result: its time, and the memory that it takes.
//!
//! The result is one text with three escapes in each line. One of many short values, or full of rare
//! escapes, is parsed in full, which takes two to three times as long.

use std::process::Command;

use super::gateways::{self, SERVE, SERVED_TOOL, SOCAT, TOOL, TUNED_SOCAT};
use crate::Result;
use crate::bench::client::{Client, Stdio};
use crate::bench::fixture::{Fixture, Load};
use crate::bench::resident;
use crate::bench::rounds::{Contender, interleave};
use crate::bench::summary::{Row, Target};
use crate::bench::table::Table;

const BYTES: usize = 10_000_000;

/// What a piece of work took.
pub(super) struct Cost {
    pub(super) millis: f64,
    pub(super) bytes: f64,
}

pub(super) fn take(fixture: &Fixture, runs: usize) -> Result<Vec<Row>> {
    let load = Load { bytes: BYTES, ..Load::SMALL };
    let mut contenders = vec![
        contender("direct", gateways::direct(fixture, load), TOOL, BYTES)?,
        contender(SERVE, fixture.serve(load)?, SERVED_TOOL, BYTES)?,
    ];
    for (name, mut socat) in gateways::socats(fixture) {
        gateways::in_front(&mut socat, fixture, load);
        contenders.push(contender(name, socat, TOOL, BYTES)?);
    }
    let mut taken = interleave(contenders, runs)?;
    let time = Table::new("a 10 MB result through `serve`", "ms", &taken, |cost| [cost.millis]);
    // A peak only rises, so the last one is that of all the calls.
    taken.retain(|(name, _)| *name == SERVE);
    taken.iter_mut().for_each(|(_, costs)| *costs = Vec::from_iter(costs.pop()));
    let title = "peak memory of `serve`, in 10 MB results";
    let memory = Table::new(title, "×", &taken, |cost| [cost.bytes / BYTES as f64]);
    Ok(vec![
        time.compare(SERVE, SOCAT, Target::AtMost(1.3)),
        time.also(SERVE, TUNED_SOCAT),
        memory.bound(SERVE, None, Target::AtMost(3.0)),
    ])
}

/// Calls `tool` once a round. The memory is the whole process's peak so far.
pub(super) fn contender(
    name: &'static str,
    mut command: Command,
    tool: &'static str,
    bytes: usize,
) -> Result<Contender<'static, Cost>> {
    let mut client = Client::initialize(Stdio::spawn(&mut command)?)?;
    client.list()?;
    Ok(Contender::new(name, move || {
        let millis = client.call(tool, bytes)?;
        Ok(Cost { millis, bytes: resident::peak(client.transport.pid())? })
    }))
}
