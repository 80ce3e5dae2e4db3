//! Connections to the loopback: from a sandbox through its allowlist, and through a plain relay.

use std::io::Write;
use std::net::{Ipv4Addr, TcpListener};
use std::process::{self, Command};
use std::time::{Duration, Instant};

use super::gateways::{self, TUNED_SOCAT};
use crate::Result;
use crate::bench::client::{Listening, Stdio, Transport};
use crate::bench::fixture::Fixture;
use crate::bench::rounds::{Contender, Taken, interleave};
use crate::bench::summary::{Row, Target};
use crate::bench::table::Table;

const BULK_BYTES: usize = 256 << 20;
const CONNECTIONS: usize = 100;
const MECHA: &str = "--allow-host";

pub(super) fn take(fixture: &Fixture, runs: usize) -> Result<Vec<Row>> {
    let bulk = sample(fixture, runs, 1, BULK_BYTES)?;
    let rate = |taken: &Duration| [BULK_BYTES as f64 / 1e6 / taken.as_secs_f64()];
    let bulk =
        Table::new("bulk transfer from an allowed host", "MB/s", &bulk, rate).higher_is_better();
    let opening = sample(fixture, runs, CONNECTIONS, 1)?;
    let each = |taken: &Duration| [taken.as_secs_f64() * 1e3 / CONNECTIONS as f64];
    let opening = Table::new("a connection to an allowed host", "ms", &opening, each);
    Ok(vec![
        bulk.compare(MECHA, TUNED_SOCAT, Target::AtLeast(0.9)),
        opening.compare(MECHA, TUNED_SOCAT, Target::AtMost(1.2)),
    ])
}

/// How long each contender takes to download `bytes` over each of `connections`.
fn sample(
    fixture: &Fixture,
    runs: usize,
    connections: usize,
    bytes: usize,
) -> Result<Taken<Duration>> {
    let source = start_source(bytes)?;
    let contender = |name, command| contender(name, command, connections, bytes);
    let client = |port: u16| {
        let mut command = fixture.command(&fixture.built.bulk_client);
        command.arg(port.to_string());
        command
    };
    let mut confined = fixture.command(&fixture.mecha_run);
    confined.args(["--allow-host", &format!("127.0.0.1:{source}"), "--"]);
    confined.arg(&fixture.built.bulk_client).arg(source.to_string());
    let mut contenders = vec![contender("direct", client(source))?, contender(MECHA, confined)?];
    let mut relays = Vec::new();
    for (name, mut socat) in gateways::socats(fixture) {
        let mut relay = Listening::spawn(|port| {
            socat.arg(format!("TCP4-LISTEN:{port},bind=127.0.0.1,reuseaddr,fork"));
            socat.arg(format!("TCP4:127.0.0.1:{source}")).stderr(process::Stdio::null());
            Ok(socat)
        })?;
        relay.connect()?;
        contenders.push(contender(name, client(relay.address.port()))?);
        relays.push(relay);
    }
    interleave(contenders, runs)
}

/// Sends `bytes` to whoever connects to the port that it returns, until this program ends.
fn start_source(bytes: usize) -> Result<u16> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let port = listener.local_addr()?.port();
    std::thread::spawn(move || {
        let block = vec![b'x'; bytes.min(256 << 10)];
        for mut stream in listener.incoming().flatten() {
            let _client_counts =
                (0..bytes / block.len()).try_for_each(|_| stream.write_all(&block));
        }
    });
    Ok(port)
}

fn contender(
    name: &'static str,
    mut command: Command,
    connections: usize,
    bytes: usize,
) -> Result<Contender<'static, Duration>> {
    let mut client = Stdio::spawn(&mut command)?;
    Ok(Contender::new(name, move || {
        let start = Instant::now();
        let count = client.exchange(&format!(
            "{connections}
"
        ))?;
        let (taken, expected) = (start.elapsed(), connections * bytes);
        match str::from_utf8(count)?.trim().parse::<usize>()? {
            count if count == expected => Ok(taken),
            count => Err(format!("{count} bytes of {expected} arrived").into()),
        }
    }))
}
