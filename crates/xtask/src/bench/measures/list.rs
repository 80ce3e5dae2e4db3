//! From starting a gateway to having the tools of all its servers, which it has seen before.

use std::path::Path;
use std::time::Instant;

use super::gateways::{self, MCP_PROXY, SERVE, SERVE_HTTP};
use crate::Result;
use crate::bench::client::{Client, Http, Stdio, Transport, expect_tools};
use crate::bench::fixture::{Fixture, Load};
use crate::bench::rounds::{Contender, interleave, millis_since};
use crate::bench::summary::{Row, Target};
use crate::bench::table::Table;

const LOAD: Load = Load { servers: 20, ..Load::SMALL };

/// The rounds that are dropped make the servers known.
pub(super) fn take(fixture: &Fixture, runs: usize) -> Result<Vec<Row>> {
    let mut serve = fixture.serve(LOAD)?;
    let mut contenders = vec![
        Contender::new(SERVE, move || {
            let start = Instant::now();
            time(start, &mut Client::initialize(Stdio::spawn(&mut serve)?)?, LOAD)
        }),
        Contender::new(SERVE_HTTP, || {
            let start = Instant::now();
            let mut gateway = gateways::serve_http(fixture, LOAD)?;
            time(start, &mut Client::initialize(Http::new(gateway.connect()?, "/mcp")?)?, LOAD)
        }),
    ];
    if let Some(program) = gateways::mcp_proxy_program(fixture) {
        contenders.push(Contender::new(MCP_PROXY, move || mcp_proxy(fixture, &program)));
    }
    let title = "start to a complete list of 20 known servers";
    let table = Table::new(title, "ms", &interleave(contenders, runs)?, |&millis| [millis]);
    let target = Target::AtMost(0.02);
    let title = "the same with `--http`".into();
    Ok(vec![
        table.compare(SERVE, MCP_PROXY, target),
        Row { title, target, ..table.also(SERVE_HTTP, MCP_PROXY) },
    ])
}

/// The milliseconds from `start` until `client` has every tool of `load`.
pub(super) fn time(start: Instant, client: &mut Client<impl Transport>, load: Load) -> Result<f64> {
    let reply = client.list()?;
    let taken = millis_since(start);
    expect_tools(reply, load.servers * load.tools)?;
    Ok(taken)
}

/// It does not merge lists, so all of its servers are asked at once.
fn mcp_proxy(fixture: &Fixture, program: &Path) -> Result<f64> {
    let start = Instant::now();
    let mut proxy = gateways::mcp_proxy(fixture, program, LOAD)?;
    std::thread::scope(|scope| {
        let mut asking = Vec::new();
        for server in 0..LOAD.servers {
            let http = Http::new(proxy.connect()?, &gateways::mcp_proxy_path(server))?;
            let ask = move || time(start, &mut Client::initialize(http)?, Load::SMALL);
            asking.push(scope.spawn(|| ask().map_err(|error| error.to_string())));
        }
        asking.into_iter().try_fold(0.0, |last: f64, thread| {
            Ok(last.max(thread.join().map_err(|_| "a client panicked")??))
        })
    })
}
