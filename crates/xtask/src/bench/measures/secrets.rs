//! What a swapped secret adds to a request on a kept-alive HTTPS connection, and what mitmproxy adds.

use std::fs;
use std::path::Path;
use std::process::{self, Command};

use crate::bench::client::{Listening, Stdio, Transport};
use crate::bench::fixture::Fixture;
use crate::bench::rounds::{Contender, interleave};
use crate::bench::summary::{Row, Target};
use crate::bench::table::Table;
use crate::test::peers;
use crate::{Result, process::run};

/// Requests in a round, one after another.
const BURST: usize = 200;
const TOKEN: &str = "ghp_0123456789abcdefghijklmnopqrstuvwxyzAB";
const MECHA: &str = "--secret";
const MITMPROXY: &str = "mitmproxy";
const CERTIFICATE: &str = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -batch \
    -subj /CN=origin -addext subjectAltName=IP:127.0.0.1 -keyout origin.key -out origin.pem";

pub(super) fn take(fixture: &Fixture, runs: usize) -> Result<Vec<Row>> {
    let dir = tempfile::tempdir_in(&fixture.workspace)?;
    fs::write(dir.path().join("bench.py"), include_str!("secrets.py"))?;
    // Outside the workspace, since mecha trusts no root that a server could have written.
    let roots = tempfile::NamedTempFile::new()?;
    let command = |program: &Path| {
        let mut command = fixture.command(program);
        command.current_dir(&dir).env("SSL_CERT_FILE", roots.path());
        command.env("TOKEN", TOKEN);
        command
    };
    run(command("openssl".as_ref()).args(CERTIFICATE.split(' ')).stderr(process::Stdio::null()))?;
    fs::copy(dir.path().join("origin.pem"), &roots)?;
    let mut origin = listening(command("python3".as_ref()), |port| {
        ["bench.py", "origin", port, TOKEN].map(String::from).into()
    })?;
    origin.connect()?;
    let port = origin.address.port().to_string();
    let client =
        |name, mut python: Command| contender(name, python.args(["bench.py", "client", &port]));

    let mut confined = command(&fixture.mecha_run);
    confined.args([MECHA, &format!("TOKEN@127.0.0.1:{port}"), "--", "python3"]);
    let mut contenders =
        vec![client("direct", command("python3".as_ref()))?, client(MECHA, confined)?];
    let peers = peers::directory(rustix::process::geteuid().is_root(), &fixture.built.server);
    let program = peers::fetch_mitmproxy(&peers);
    let program = program.inspect_err(|error| eprintln!("note: mitmproxy is left out: {error}"));
    let mut peer = program.ok().map(|it| listening(command(&it), mitmproxy_args)).transpose()?;
    if let Some(peer) = &mut peer {
        peer.connect()?;
        let mut python = command("python3".as_ref());
        python.env("TOKEN", "stand-in").env("SSL_CERT_FILE", "mitmproxy-ca-cert.pem");
        python.env("https_proxy", format!("http://{}", peer.address));
        contenders.push(client(MITMPROXY, python)?);
    }

    let taken = interleave(contenders, runs)?;
    let mut direct = taken[0].1.concat();
    direct.sort_unstable_by(f64::total_cmp);
    let added =
        |times: &Vec<f64>| Vec::from_iter(times.iter().map(|ms| ms - direct[direct.len() / 2]));
    let table = Table::new("added to an HTTPS request by a swapped secret", "ms", &taken, added);
    Ok(vec![table.compare(MECHA, MITMPROXY, Target::AtMost(0.2))])
}

/// It sets the header, checks the origin's certificate, logs nothing, and does not search the reply.
fn mitmproxy_args(port: &str) -> Vec<String> {
    let settings = [
        "confdir=.",
        "listen_host=127.0.0.1",
        &format!("listen_port={port}"),
        "ssl_verify_upstream_trusted_ca=origin.pem",
        &format!("modify_headers=/~q/Authorization/Bearer {TOKEN}"),
    ];
    let settings = settings.into_iter().flat_map(|setting| ["--set", setting]);
    settings.chain(["--quiet"]).map(String::from).collect()
}

fn listening(mut command: Command, args: impl FnOnce(&str) -> Vec<String>) -> Result<Listening> {
    Listening::spawn(|port| {
        command.args(args(&port.to_string())).stderr(process::Stdio::null());
        Ok(command)
    })
}

fn contender(name: &'static str, command: &mut Command) -> Result<Contender<'static, Vec<f64>>> {
    let mut client = Stdio::spawn(command)?;
    let burst = move || Ok(serde_json::from_slice(client.exchange(&format!("{BURST}\n"))?)?);
    Ok(Contender::new(name, burst))
}
