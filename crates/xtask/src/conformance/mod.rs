//! `cargo xtask conformance`: the official suite, against the client and against the gateway.

mod gateway;
mod namespace;
mod options;
mod plan;
mod suite;
mod verdict;

use std::path::{Path, PathBuf};

use self::gateway::Gateway;
use self::options::Options;
use self::plan::{Leg, Side};
use self::suite::Suite;
use self::verdict::Verdict;
use crate::test::peers;
use crate::{Result, cargo};

pub(crate) fn run(args: &[String]) -> Result<()> {
    let options = Options::parse(args)?;
    // Asked first, since the build may replace this program's file.
    let xtask = std::env::current_exe()?;
    let programs = match &options.bin_dir {
        Some(dir) => std::path::absolute(dir)?,
        None => build()?,
    };
    let is_root = rustix::process::geteuid().is_root();
    let peers = peers::directory(is_root, &programs.join("mecha-run"));
    if !namespace::is_entered()? {
        peers::fetch_conformance_suite(&peers)?;
        return Err(namespace::enter(&xtask, args, &programs));
    }
    namespace::raise_loopback()?;
    judge(&options, &Suite::new(&peers, options.output.as_deref())?, &programs)
}

/// Returns the directory of the programs.
fn build() -> Result<PathBuf> {
    // What `cargo xtask test` builds, so that neither makes the other build again.
    let mecha_run = cargo::program(&cargo::build(&["--workspace", "--all-targets"])?, "mecha-run")?;
    Ok(mecha_run.parent().ok_or("mecha-run is in no directory")?.into())
}

fn judge(options: &Options, suite: &Suite, programs: &Path) -> Result<()> {
    let (mut ran, mut missed) = (0, 0);
    for leg in plan::LEGS.iter().filter(|leg| options.wants(leg)) {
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
