//! The memory of a gateway whose servers run and have each been called.

use std::path::Path;

use super::gateways::{self, MCP_PROXY, SERVE, TOOL};
use crate::Result;
use crate::bench::client::{Client, Http, Stdio};
use crate::bench::fixture::{Fixture, Load};
use crate::bench::resident::{self, MIB};
use crate::bench::rounds::{Contender, interleave};
use crate::bench::summary::{Row, Target};
use crate::bench::table::Table;

const FURTHER: usize = 20;

struct Held {
    /// The resident size of the gateway's own process.
    resident: f64,
    /// The PSS of it and its helpers.
    with_helpers: f64,
}

impl Held {
    fn by(pid: u32, fixture: &Fixture, load: Load) -> Result<Self> {
        let with_helpers = resident::with_helpers(fixture, pid, load.servers)?;
        Ok(Self { resident: resident::now(pid)? / MIB, with_helpers: with_helpers / MIB })
    }
}

pub(super) fn take(fixture: &Fixture, runs: usize) -> Result<Vec<Row>> {
    let (one, many) = (Load::SMALL, Load { servers: 1 + FURTHER, ..Load::SMALL });
    let mut contenders =
        vec![Contender::new(SERVE, || Ok((serve(fixture, one)?, serve(fixture, many)?)))];
    if let Some(program) = gateways::mcp_proxy_program(fixture) {
        let held = move |load| mcp_proxy(fixture, &program, load);
        contenders.push(Contender::new(MCP_PROXY, move || Ok((held(one)?, held(many)?))));
    }
    let taken = interleave(contenders, runs)?;
    let title = "resident memory of `serve` with one server";
    let first = Table::new(title, "MiB", &taken, |(one, _)| [one.resident]);
    let title = "the same as PSS, helpers included";
    let whole = Table::new(title, "MiB", &taken, |(one, _)| [one.with_helpers]);
    let title = "PSS for each further server, helpers included";
    let further = Table::new(title, "MiB", &taken, |(one, many)| {
        [(many.with_helpers - one.with_helpers) / FURTHER as f64]
    });
    Ok(vec![
        first.bound(SERVE, Some(MCP_PROXY), Target::AtMost(10.0)),
        whole.bound(SERVE, Some(MCP_PROXY), Target::None),
        further.bound(SERVE, Some(MCP_PROXY), Target::AtMost(0.5)),
    ])
}

fn serve(fixture: &Fixture, load: Load) -> Result<Held> {
    let mut client = Client::initialize(Stdio::spawn(&mut fixture.serve(load)?)?)?;
    call_each(&mut client, load)?;
    Held::by(client.transport.pid(), fixture, load)
}

/// Lists the tools, and calls one of each server, which makes it run.
pub(super) fn call_each(client: &mut Client<Stdio>, load: Load) -> Result<()> {
    client.list()?;
    (0..load.servers).try_for_each(|n| client.call(&format!("s{n}__{TOOL}"), load.bytes).map(drop))
}

fn mcp_proxy(fixture: &Fixture, program: &Path, load: Load) -> Result<Held> {
    let mut proxy = gateways::mcp_proxy(fixture, program, load)?;
    for server in 0..load.servers {
        let http = Http::new(proxy.connect()?, &gateways::mcp_proxy_path(server))?;
        let mut client = Client::initialize(http)?;
        client.list()?;
        client.call(TOOL, load.bytes)?;
    }
    Held::by(proxy.pid(), fixture, load)
}
