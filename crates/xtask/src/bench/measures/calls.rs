//! A small call to a running server, from its first byte to the reply's last.

use std::process::Command;

use super::gateways::{self, MCP_PROXY, SERVE, SERVE_HTTP, SERVED_TOOL, SOCAT, TOOL};
use crate::Result;
use crate::bench::client::{Client, Http, Listening, Stdio, Transport};
use crate::bench::fixture::{Fixture, Load};
use crate::bench::rounds::{Contender, interleave};
use crate::bench::summary::{Row, Target};
use crate::bench::table::Table;

/// Calls in a round, one after another.
const BURST: usize = 200;
const LOAD: Load = Load::SMALL;
const DIRECT: &str = "direct";

type Caller = Contender<'static, Vec<f64>>;

pub(super) fn pass_through(fixture: &Fixture, runs: usize) -> Result<Vec<Row>> {
    let mut mecha = fixture.command(&fixture.mecha_run);
    mecha.arg("--").arg(&fixture.server).args(LOAD.args());
    let direct = on_stdio(DIRECT, gateways::direct(fixture, LOAD), TOOL)?;
    let contenders = vec![direct, on_stdio("mecha-run", mecha, TOOL)?];
    let table = table("a call through the pass-through form", contenders, runs)?;
    Ok(vec![table.compare("mecha-run", DIRECT, Target::AtMost(1.1))])
}

pub(super) fn stdio(fixture: &Fixture, runs: usize) -> Result<Vec<Row>> {
    let direct = on_stdio(DIRECT, gateways::direct(fixture, LOAD), TOOL)?;
    let mut contenders = vec![direct, on_stdio(SERVE, fixture.serve(LOAD)?, SERVED_TOOL)?];
    if let Some((name, mut socat)) = gateways::socats(fixture).into_iter().next() {
        gateways::in_front(&mut socat, fixture, LOAD);
        contenders.push(on_stdio(name, socat, TOOL)?);
    }
    let table = table("a call through `serve` on stdio, guards on", contenders, runs)?;
    Ok(vec![table.compare(SERVE, SOCAT, Target::AtMost(1.2))])
}

pub(super) fn history(fixture: &Fixture, runs: usize) -> Result<Vec<Row>> {
    const WITHOUT: &str = "without history";
    let mut without = fixture.serve(LOAD)?;
    without.env("MECHA_NO_HISTORY", "1");
    let with = on_stdio(SERVE, fixture.serve(LOAD)?, SERVED_TOOL)?;
    let contenders = vec![on_stdio(WITHOUT, without, SERVED_TOOL)?, with];
    let table = table("a call through `serve` on stdio, with history", contenders, runs)?;
    // Or both may have run without.
    let mut log = fixture.command(&fixture.mecha_run);
    if !String::from_utf8_lossy(&log.arg("log").output()?.stdout).contains(SERVED_TOOL) {
        return Err("no call is in the history".into());
    }
    Ok(vec![table.compare(SERVE, WITHOUT, Target::AtMost(1.05))])
}

pub(super) fn http(fixture: &Fixture, runs: usize) -> Result<Vec<Row>> {
    let mut ours = gateways::serve_http(fixture, LOAD)?;
    let program = gateways::mcp_proxy_program(fixture);
    let mut peer =
        program.map(|program| gateways::mcp_proxy(fixture, &program, LOAD)).transpose()?;
    let connect = |to: &mut Listening, path: &str| Http::new(to.connect()?, path);
    let peer_path = gateways::mcp_proxy_path(0);
    let theirs = peer.as_mut().map(|peer| connect(peer, &peer_path)).transpose()?;
    let mut contenders = vec![caller(SERVE_HTTP, connect(&mut ours, "/mcp")?, SERVED_TOOL)?];
    contenders.extend(theirs.map(|http| caller(MCP_PROXY, http, TOOL)).transpose()?);
    let table = table("a call through `serve --http`", contenders, runs)?;
    Ok(vec![table.compare(SERVE_HTTP, MCP_PROXY, Target::AtMost(0.2))])
}

fn on_stdio(name: &'static str, mut command: Command, tool: &'static str) -> Result<Caller> {
    caller(name, Stdio::spawn(&mut command)?, tool)
}

fn caller(name: &'static str, to: impl Transport + 'static, tool: &'static str) -> Result<Caller> {
    let mut client = Client::initialize(to)?;
    client.list()?;
    Ok(Contender::new(name, move || (0..BURST).map(|_| client.call(tool, LOAD.bytes)).collect()))
}

fn table(title: &str, contenders: Vec<Caller>, runs: usize) -> Result<Table> {
    Ok(Table::new(title, "ms", &interleave(contenders, runs)?, Vec::clone))
}
