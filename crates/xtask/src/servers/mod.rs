//! `cargo xtask servers`: popular servers after `protect`, with their tools called.
//! `tests/servers` has the cases, the mocks and the checks.
//!
//! Each call must first work unconfined. All run as a user who is not root, on Node.js 20 and 22,
//! in a network namespace with only loopback. The table has the versions that npm chose for 20.
//!
//! It needs Debian's `chromium`, and micromamba for the other programs. The packages stay in
//! `servers-store` among the test peers; remove that to get their newest versions.

mod record;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde::Deserialize;

use crate::test::peers;
use crate::{Result, cargo, isolated, process, registries};

/// Two addresses lead to the mocks, and the only names are those that they write to `hosts`.
/// PostgreSQL wants its user to have a name.
const SET_UP: &str = "ip route add local 93.184.216.34 dev lo; ip route add local 10.1.2.3 dev lo
    echo 0 > /proc/sys/net/ipv4/ip_unprivileged_port_start
    touch hosts resolv.conf && chmod 666 hosts
    { cat /etc/passwd; echo user:x:61000:61000::/nonexistent:/bin/sh; } > passwd
    for file in hosts resolv.conf passwd; do mount --bind $file /etc/$file; done";

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Only these cases of tests/servers/cases.toml
    cases: Vec<String>,
    /// Test this mecha-run, and build nothing
    #[arg(long, value_parser = crate::absolute)]
    bin: Option<PathBuf>,
    /// Write what the run showed into the catalogue's marks and the manual's table
    #[arg(long, conflicts_with = "cases")]
    record: bool,
}

/// One case under one Node.js, as `run.py` prints it.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Outcome {
    case: String,
    package: String,
    version: String,
    /// `protected` or `needs a grant`.
    verdict: String,
    /// The flags that `protect` printed.
    fix: Vec<String>,
    /// The flags that brought it back once its hosts and paths were taken away, if it had any.
    hints: Option<Vec<String>>,
    /// Whether it had only a stand-in for its token.
    has_stand_in: bool,
    /// The first step that failed.
    failed: Option<String>,
}

impl Outcome {
    fn works(&self) -> bool {
        self.failed.is_none()
    }
}

pub(crate) fn run(options: Options) -> Result<()> {
    let build = || cargo::program(&cargo::build(&["--workspace", "--all-targets"])?, "mecha-run");
    let mecha_run = options.bin.map_or_else(build, Ok)?;
    let peers = peers::directory(isolated::is_root(), &mecha_run);
    let [older, newer, uv] = peers::fetch_for_servers(&peers)?;
    let store = isolated::writable(peers.join("servers-store"))?;

    // Each case's first failure, or else its first outcome.
    let mut outcomes = BTreeMap::<String, Outcome>::new();
    for (version, node) in [(20, &older), (22, &newer)] {
        println!("Node.js {version}");
        let stage = isolated::stage(&mecha_run, "servers")?;
        let path = [stage.path(), node, &older, &uv].map(Path::to_owned);
        let script = |mut command: Command, phase: &str| -> Result<Command> {
            command.current_dir(isolated::writable(stage.path().join(phase))?);
            command.args(["/usr/bin/python3", "-B", "../run.py", phase]).arg(&store);
            command.args(&options.cases);
            Ok(command)
        };
        let fetch = isolated::without_privileges(&path)?;
        process::run(script(fetch, "fetch")?.envs(registries::variables()))?;
        let mut call = script(isolated::command(SET_UP, &path)?, "call")?;
        let mut running = call.stdout(Stdio::piped()).spawn()?;
        let lines = running.stdout.take().ok_or("no output")?;
        for outcome in serde_json::Deserializer::from_reader(lines).into_iter::<Outcome>() {
            let outcome = outcome?;
            println!("  {:<22}{}", outcome.case, record::result(&outcome));
            let kept = outcomes.entry(outcome.case.clone()).or_insert_with(|| outcome.clone());
            if kept.works() && !outcome.works() {
                *kept = outcome;
            }
        }
        if !running.wait()?.success() {
            return Err("the cases did not run to their end".into());
        }
    }
    let outcomes = Vec::from_iter(outcomes.into_values());
    println!("{}", record::total(&outcomes));
    record::catalogue(&outcomes, options.record)?;
    if options.record {
        record::table(&outcomes)?;
    }
    let failed = outcomes.iter().filter(|it| it.failed.is_some()).map(|it| it.case.as_str());
    match Vec::from_iter(failed).join(", ").as_str() {
        "" => Ok(()),
        names => Err(format!("failed: {names}").into()),
    }
}
