//! `cargo xtask fuzz`: builds the targets in `fuzz/` for libFuzzer, and runs one after another.

use std::fs;
use std::num::NonZeroU32;
use std::path::Path;

use crate::{Result, cargo, process};

const TARGETS: [&str; 10] = [
    "framing", "protocol", "abridged", "sse", "proxy", "inspect", "dns", "hosts", "config",
    "packages",
];

/// Coverage and no sanitizer: the parsers are safe Rust, and a sanitizer needs a nightly compiler.
const RUSTFLAGS: &str = "--cfg=fuzzing -Cpasses=sancov-module \
    -Cllvm-args=-sanitizer-coverage-level=4 \
    -Cllvm-args=-sanitizer-coverage-inline-8bit-counters \
    -Cllvm-args=-sanitizer-coverage-pc-table \
    -Cllvm-args=-sanitizer-coverage-trace-compares";

#[derive(clap::Args)]
pub(crate) struct Options {
    #[arg(value_parser = TARGETS, default_values = TARGETS)]
    targets: Vec<String>,
    /// How long to run each target
    #[arg(long, default_value = "600")]
    seconds: NonZeroU32,
}

pub(crate) fn run(Options { targets, seconds }: &Options) -> Result<()> {
    for target in targets {
        println!("==> {target}, for {seconds} s");
        fuzz(&cargo::root().join("fuzz"), target, seconds.get())?;
    }
    Ok(())
}

fn fuzz(dir: &Path, target: &str, seconds: u32) -> Result<()> {
    let corpus = format!("corpus/{target}");
    fs::create_dir_all(dir.join(&corpus))?;
    fs::create_dir_all(dir.join("artifacts"))?;
    let mut cargo = cargo::command();
    cargo.current_dir(dir).env("RUSTFLAGS", RUSTFLAGS);
    // With a named target, the flags stay off build scripts and macros.
    cargo.args(["run", "--release", "--target=host-tuple", "--bin", target, "--"]);
    cargo.args(["-max_len=4096", "-timeout=30", "-print_final_stats=1"]).args([
        format!("-max_total_time={seconds}"),
        format!("-dict=dictionaries/{target}.dict"),
        format!("-artifact_prefix=artifacts/{target}-"),
        corpus,
        format!("seeds/{target}"),
    ]);
    process::run(&mut cargo).map_err(|error| {
        format!("{target}: {error}; an input that failed is kept in fuzz/artifacts").into()
    })
}
