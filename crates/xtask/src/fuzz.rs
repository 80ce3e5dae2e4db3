//! `cargo xtask fuzz`: builds the targets in `fuzz/` for libFuzzer, and runs one after another.

use std::fs;
use std::path::Path;

use crate::{Result, cargo, process};

const TARGETS: [&str; 8] =
    ["framing", "protocol", "abridged", "sse", "proxy", "hosts", "config", "packages"];

/// Coverage and no sanitizer: the parsers are safe Rust, and a sanitizer needs a nightly compiler.
const RUSTFLAGS: &str = "--cfg=fuzzing -Cpasses=sancov-module \
    -Cllvm-args=-sanitizer-coverage-level=4 \
    -Cllvm-args=-sanitizer-coverage-inline-8bit-counters \
    -Cllvm-args=-sanitizer-coverage-pc-table \
    -Cllvm-args=-sanitizer-coverage-trace-compares";

pub(crate) fn run(args: &[String]) -> Result<()> {
    let (targets, seconds) = options(args)?;
    let dir = cargo::root().join("fuzz");
    for target in targets {
        println!("==> {target}, for {seconds} s");
        fuzz(&dir, target, seconds)?;
    }
    Ok(())
}

fn options(args: &[String]) -> Result<(Vec<&str>, u32)> {
    let (mut targets, mut seconds) = (Vec::new(), 600);
    let mut args = args.iter().map(String::as_str);
    while let Some(arg) = args.next() {
        if arg == "--seconds" {
            // To libFuzzer, 0 means for ever.
            let count = args.next().and_then(|text| text.parse().ok()).filter(|count| *count > 0);
            seconds = count.ok_or("--seconds needs a number above 0")?;
        } else if TARGETS.contains(&arg) {
            targets.push(arg);
        } else {
            return Err(format!("{arg} is no target; they are {}", TARGETS.join(", ")).into());
        }
    }
    Ok((if targets.is_empty() { TARGETS.into() } else { targets }, seconds))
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
