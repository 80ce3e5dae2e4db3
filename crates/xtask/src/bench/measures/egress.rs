//! A download from the loopback: into a sandbox through the proxy, and through a plain relay.

use std::io::Write;
use std::net::{Ipv4Addr, TcpListener};
use std::process::{self, Command};
use std::time::Instant;

use super::gateways::{self, SOCAT, TUNED_SOCAT};
use crate::Result;
use crate::bench::client::{Listening, Stdio, Transport};
use crate::bench::fixture::Fixture;
use crate::bench::rounds::{Contender, interleave};
use crate::bench::summary::{Row, Target};
use crate::bench::table::Table;

const BYTES: usize = 256 << 20;
const PROXY: &str = "the egress proxy";

pub(super) fn take(fixture: &Fixture, runs: usize) -> Result<Vec<Row>> {
    let source = start_source()?;
    let client = |port: u16| {
        let mut command = fixture.command(&fixture.built.bulk_client);
        command.arg(port.to_string());
        command
    };
    let mut confined = fixture.command(&fixture.mecha_run);
    confined.args(["--allow-host", &format!("127.0.0.1:{source}"), "--"]);
    confined.arg(&fixture.built.bulk_client).arg(source.to_string());
    let mut contenders = vec![contender("direct", client(source))?, contender(PROXY, confined)?];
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
    let title = "bulk transfer through the egress proxy";
    let table = Table::new(title, "MB/s", &interleave(contenders, runs)?, |&rate| [rate])
        .higher_is_better();
    Ok(vec![table.compare(PROXY, SOCAT, Target::AtLeast(0.9)), table.also(PROXY, TUNED_SOCAT)])
}

/// Sends [`BYTES`] to whoever connects to the port that it returns, until this program ends.
fn start_source() -> Result<u16> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let port = listener.local_addr()?.port();
    std::thread::spawn(move || {
        let block = vec![b'x'; 256 << 10];
        for mut stream in listener.incoming().flatten() {
            let _client_counts =
                (0..BYTES / block.len()).try_for_each(|_| stream.write_all(&block));
        }
    });
    Ok(port)
}

fn contender(name: &'static str, mut command: Command) -> Result<Contender<'static, f64>> {
    let mut client = Stdio::spawn(&mut command)?;
    Ok(Contender::new(name, move || {
        let start = Instant::now();
        let count = client.exchange("\n")?;
        let taken = start.elapsed();
        match str::from_utf8(count)?.trim().parse()? {
            BYTES => Ok(BYTES as f64 / 1e6 / taken.as_secs_f64()),
            count => Err(format!("{count} bytes of {BYTES} arrived").into()),
        }
    }))
}
