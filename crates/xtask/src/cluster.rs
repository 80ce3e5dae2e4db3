//! `cargo xtask cluster`: the image and the Helm chart, on a real one-node Kubernetes.
//! `tests/cluster` has the cluster and the checks.

use std::path::PathBuf;
use std::process::Command;

use crate::test::peers;
use crate::{Result, cargo, isolated, process};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Only these checks, of those in tests/cluster/checks.py
    checks: Vec<String>,
    /// Test this mecha-run, and build nothing [default: a release build]
    #[arg(long, value_parser = crate::absolute)]
    bin: Option<PathBuf>,
}

pub(crate) fn run(options: Options) -> Result<()> {
    if !isolated::is_root() {
        return Err("a cluster needs root".into());
    }
    let build =
        || cargo::program(&cargo::build(&["--release", "--bin", "mecha-run"])?, "mecha-run");
    let mecha_run = options.bin.map_or_else(build, Ok)?;
    let peers = peers::directory(true, &mecha_run);
    peers::fetch_for_cluster(&peers)?;
    let mut python = Command::new(peers.join("python/bin/python"));
    python.arg("-B").arg(cargo::root().join("tests/cluster/run.py"));
    process::run(python.arg(mecha_run).arg(peers).args(options.checks))
}
