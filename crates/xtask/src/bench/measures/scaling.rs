//! Ten times the work, which may take ten times the time and the memory.

use std::time::Instant;

use super::gateways::SERVED_TOOL;
use super::results::{self, Cost};
use super::{list, memory};
use crate::Result;
use crate::bench::client::{Client, Stdio};
use crate::bench::fixture::{Fixture, Load};
use crate::bench::resident::{self, MIB};
use crate::bench::rounds::{Contender, interleave, millis_since};
use crate::bench::summary::{Row, Target};
use crate::bench::table::Table;

const LINEAR: Target = Target::AtMost(10.0);

/// A size's name, and the size.
type Sizes = [(&'static str, usize); 2];

pub(super) fn servers(fixture: &Fixture, runs: usize) -> Result<Vec<Row>> {
    let sizes = [("20 servers", 20), ("200 servers", 200)];
    compare(sizes, ["start, list and call each", "PSS, helpers included"], runs, |name, servers| {
        let load = Load { servers, ..Load::SMALL };
        let mut serve = fixture.serve(load)?;
        Ok(Contender::new(name, move || {
            let start = Instant::now();
            let mut client = Client::initialize(Stdio::spawn(&mut serve)?)?;
            memory::call_each(&mut client, load)?;
            let millis = millis_since(start);
            Ok(Cost {
                millis,
                bytes: resident::with_helpers(fixture, client.transport.pid(), servers)?,
            })
        }))
    })
}

/// The call makes the server list its tools, and `serve` check them against the pin.
pub(super) fn tools(fixture: &Fixture, runs: usize) -> Result<Vec<Row>> {
    let sizes = [("1,000 tools", 1_000), ("10,000 tools", 10_000)];
    compare(sizes, ["start, list and call one", "peak memory"], runs, |name, tools| {
        let load = Load { tools, ..Load::SMALL };
        let mut serve = fixture.serve(load)?;
        Ok(Contender::new(name, move || {
            let start = Instant::now();
            let mut client = Client::initialize(Stdio::spawn(&mut serve)?)?;
            let listed = list::time(start, &mut client, load)?;
            let millis = listed + client.call(SERVED_TOOL, load.bytes)?;
            Ok(Cost { millis, bytes: resident::peak(client.transport.pid())? })
        }))
    })
}

pub(super) fn bytes(fixture: &Fixture, runs: usize) -> Result<Vec<Row>> {
    let sizes = [("5 MB", 5_000_000), ("50 MB", 50_000_000)];
    compare(sizes, ["a result", "peak memory"], runs, |name, bytes| {
        results::contender(name, fixture.serve(Load { bytes, ..Load::SMALL })?, SERVED_TOOL, bytes)
    })
}

fn compare<'a>(
    sizes: Sizes,
    [work, memory]: [&str; 2],
    runs: usize,
    contender: impl Fn(&'static str, usize) -> Result<Contender<'a, Cost>>,
) -> Result<Vec<Row>> {
    let [(small, _), (large, _)] = sizes;
    let contenders = sizes.into_iter().map(|(name, size)| contender(name, size));
    let taken = interleave(contenders.collect::<Result<_>>()?, runs)?;
    let time = Table::new(format!("{large}: {work}"), "ms", &taken, |cost| [cost.millis]);
    let memory = Table::new(format!("{large}: {memory}"), "MiB", &taken, |cost| [cost.bytes / MIB]);
    Ok(vec![time.compare(large, small, LINEAR), memory.compare(large, small, LINEAR)])
}
