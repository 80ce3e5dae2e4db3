//! `cargo xtask check`: the quick part of CI, to run before each commit.

use crate::{Result, cargo, process};

/// All take the whole workspace, as `cargo xtask test` does, so no dependency is built twice.
const STEPS: [&str; 3] = [
    "fmt --all --check",
    "clippy --workspace --all-targets -- -D warnings",
    "test --workspace --lib --bins",
];

pub(crate) fn run() -> Result<()> {
    for step in STEPS {
        eprintln!("==> cargo {step}");
        process::run(cargo::command().args(step.split(' ')))?;
    }
    Ok(())
}
