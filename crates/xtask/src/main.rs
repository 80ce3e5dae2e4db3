//! The project's own commands, run as `cargo xtask COMMAND`.
#![forbid(unsafe_code)]
#![allow(clippy::print_stdout, clippy::print_stderr, reason = "a program for the terminal")]

mod bench;
mod cargo;
mod conformance;
mod dist;
mod engine;
mod fuzz;
mod package;
mod process;
mod registries;
mod soak;
mod test;

use std::process::ExitCode;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const USAGE: &str = "\
usage: cargo xtask test [ARG...]                  fetch the test peers and run every test;
                                                  each ARG goes to the test binaries
       cargo xtask bench [NAME...] [--runs N]     measure a release build; only the named measures
           [--bin PATH] [--bin-dir DIR]           measure the mecha-run at PATH; build nothing
       cargo xtask soak [--short] [--seed N]      call many servers while they are made to fail
           [--servers N] [--clients N]            by default 200, 64 and a million, within an hour
           [--calls N] [--seconds N]
           [--bin PATH] [--server PATH]           take mecha-run, or soak-server, from PATH
       cargo xtask conformance [server|client]    run the official conformance suite
           [--revision R] [--scenario S]          only for R; only scenarios whose names hold S
           [--bin-dir DIR] [--output DIR]         build nothing; keep the suite's records
       cargo xtask fuzz [TARGET...] [--seconds N] fuzz the parsers, each for N seconds or 600
       cargo xtask dist [--bin PATH]              make a release archive, or one of the mecha-run
           [--output DIR]                         at PATH; by default in target/dist
       cargo xtask package [--verify]             pack every published crate; also build each";

fn main() -> ExitCode {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let result = match args.split_first().map(|(command, rest)| (command.as_str(), rest)) {
        Some(("test", rest)) => test::run(rest),
        Some(("bench", rest)) => bench::run(rest),
        Some(("soak", rest)) => soak::run(rest),
        Some(("conformance", rest)) => conformance::run(rest),
        Some(("fuzz", rest)) => fuzz::run(rest),
        Some(("dist", rest)) => dist::run(rest),
        Some(("package", rest)) => package::run(rest),
        Some(("help" | "-h" | "--help", _)) => {
            println!("{USAGE}");
            Ok(())
        }
        _ => {
            eprintln!("{USAGE}");
            return ExitCode::from(2);
        }
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
