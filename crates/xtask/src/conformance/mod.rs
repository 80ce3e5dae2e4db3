//! `cargo xtask conformance`: the official suite, against the client and against the gateway.
//!
//! The server behind the gateway is a confined stdio fixture. The client is the library with
//! `protocol` and `transport` at `auto`. Scenarios that the suite does not score, such as those for
//! tasks, DPoP and client credentials, are not judged.

mod gateway;
mod namespace;
mod plan;
mod suite;
mod verdict;

use std::path::{Path, PathBuf};

use self::gateway::Gateway;
use self::plan::{Leg, Side};
use self::suite::Suite;
use self::verdict::Verdict;
use crate::test::peers;
use crate::{Result, cargo};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Test only the gateway, or only the client
    #[arg(value_parser = ["server", "client"])]
    side: Option<String>,
    /// Test only this revision of the protocol
    #[arg(long)]
    revision: Option<String>,
    /// Run only the scenarios whose names hold this
    #[arg(long)]
    scenario: Option<String>,
    /// Take mecha-run and conformance-client from this directory, and build nothing
    #[arg(long, value_parser = crate::absolute)]
    bin_dir: Option<PathBuf>,
    /// Keep the suite's records in this directory
    #[arg(long)]
    output: Option<PathBuf>,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    // Asked first, since the build may replace this program's file.
    let xtask = std::env::current_exe()?;
    let programs = options.bin_dir.clone().map_or_else(build, Ok)?;
    let is_root = rustix::process::geteuid().is_root();
    let peers = peers::directory(is_root, &programs.join("mecha-run"));
    if !namespace::is_entered()? {
        peers::fetch_conformance_suite(&peers)?;
        return namespace::enter(&xtask, &programs);
    }
    namespace::raise_loopback()?;
    run_all(options, &Suite::new(&peers, options.output.as_deref())?, &programs)
}

/// Returns the directory of the programs.
fn build() -> Result<PathBuf> {
    // What `cargo xtask test` builds, so that neither makes the other build again.
    let mecha_run = cargo::program(&cargo::build(&["--workspace", "--all-targets"])?, "mecha-run")?;
    Ok(mecha_run.parent().ok_or("mecha-run is in no directory")?.into())
}

fn run_all(options: &Options, suite: &Suite, programs: &Path) -> Result<()> {
    let (mut ran, mut missed) = (0, 0);
    let wants = |leg: &&Leg| {
        options.side.as_ref().is_none_or(|side| side == leg.side.name())
            && options.revision.as_ref().is_none_or(|revision| revision == leg.revision)
    };
    for leg in plan::LEGS.iter().filter(wants) {
        let mut scenarios = suite.required(leg)?;
        scenarios.retain(|name| options.scenario.as_ref().is_none_or(|part| name.contains(part)));
        if scenarios.is_empty() {
            continue;
        }
        let verdicts = run_leg(leg, &scenarios, suite, programs)?;
        let passed = verdicts.iter().filter(|verdict| verdict.is_pass()).count();
        println!("{leg}: {passed} of {} passed", scenarios.len());
        for miss in verdicts.iter().filter(|verdict| !verdict.is_pass()) {
            print!("{miss}");
        }
        ran += scenarios.len();
        missed += scenarios.len() - passed;
    }
    match (ran, missed) {
        (0, _) => Err("no required scenario matches these options".into()),
        (_, 0) => Ok(()),
        _ => Err(format!("{missed} of {ran} scenarios missed").into()),
    }
}

fn run_leg(leg: &Leg, names: &[String], suite: &Suite, programs: &Path) -> Result<Vec<Verdict>> {
    match leg.side {
        Side::Client => suite.test_client(leg, names, &programs.join("conformance-client")),
        Side::Server { fixture } => {
            let gateway = Gateway::start(&programs.join("mecha-run"), fixture)?;
            suite.test_server(leg, names, gateway.url())
        }
    }
}
