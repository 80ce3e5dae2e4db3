//! The project's own commands, run as `cargo xtask COMMAND`.
#![forbid(unsafe_code)]
#![allow(clippy::print_stdout, clippy::print_stderr, reason = "a program for the terminal")]

mod bench;
mod cargo;
mod check;
mod clients;
mod cluster;
mod conformance;
mod cross;
mod dist;
mod docs;
mod engine;
mod fuzz;
mod isolated;
mod package;
mod process;
mod registries;
mod servers;
mod soak;
mod test;
mod vm;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

#[derive(Parser)]
#[command(bin_name = "cargo xtask", args_override_self = true)]
enum Task {
    /// Run formatting, clippy and the unit tests
    Check,
    /// Fetch the test peers and run every test
    Test {
        /// Passed to the test binaries
        #[arg(allow_hyphen_values = true)]
        args: Vec<String>,
    },
    /// Rewrite the generated parts of docs/reference
    Docs,
    /// Measure a release build
    Bench(bench::Options),
    /// Call many servers while they are made to fail
    Soak(soak::Options),
    /// Run the official conformance suite
    Conformance(conformance::Options),
    /// Run the real agent clients in front of protected servers
    Clients(clients::Options),
    /// Protect popular servers, and call their tools
    Servers(servers::Options),
    /// Run the tests on other kernels, in emulated machines
    Vm(vm::Options),
    /// Install the Helm chart in a one-node cluster, and check it
    Cluster(cluster::Options),
    /// Fuzz the parsers
    Fuzz(fuzz::Options),
    /// Make the archives, wheels, npm packages and Debian packages of a release
    Dist(dist::Options),
    /// Pack every published crate
    Package {
        /// Also build each from its archive
        #[arg(long)]
        verify: bool,
    },
}

/// Parses a path that must still hold when a command runs in another directory.
fn absolute(path: &str) -> std::io::Result<PathBuf> {
    std::path::absolute(path)
}

fn main() -> ExitCode {
    let result = match Task::parse() {
        Task::Check => check::run(),
        Task::Test { args } => test::run(&args),
        Task::Docs => docs::run(),
        Task::Bench(options) => bench::run(&options),
        Task::Soak(options) => soak::run(options),
        Task::Conformance(options) => conformance::run(&options),
        Task::Clients(options) => clients::run(options),
        Task::Servers(options) => servers::run(options),
        Task::Vm(options) => vm::run(&options),
        Task::Cluster(options) => cluster::run(options),
        Task::Fuzz(options) => fuzz::run(&options),
        Task::Dist(options) => dist::run(options),
        Task::Package { verify } => package::run(verify),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
