//! `cargo xtask clients`: the real agent clients, in front of protected servers.
//! `tests/clients` has the checks.

use std::path::PathBuf;

use crate::test::peers;
use crate::{Result, cargo, isolated, process};

const CLIENTS: [&str; 6] = ["claude", "codex", "gemini", "opencode", "opencode2", "copilot"];

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Only these clients
    #[arg(value_parser = CLIENTS)]
    clients: Vec<String>,
    /// Test this mecha-run, and build nothing
    #[arg(long, value_parser = crate::absolute)]
    bin: Option<PathBuf>,
}

pub(crate) fn run(options: Options) -> Result<()> {
    let build = || cargo::program(&cargo::build(&["--workspace", "--all-targets"])?, "mecha-run");
    let mecha_run = options.bin.map_or_else(build, Ok)?;
    let installed = peers::fetch_clients(&peers::directory(isolated::is_root(), &mecha_run))?;
    let stage = isolated::stage(&mecha_run, "clients")?;
    let wanted =
        |name: &&str| options.clients.is_empty() || options.clients.contains(&(*name).into());
    let mut failed = Vec::new();
    for name in CLIENTS.into_iter().filter(wanted) {
        let mut command = isolated::command("", &[])?;
        command
            .current_dir(&stage)
            .args(["/usr/bin/python3", "-B", "check.py", name])
            .arg(&installed);
        if process::run(&mut command).is_err() {
            failed.push(name);
        }
    }
    if failed.is_empty() { Ok(()) } else { Err(format!("failed: {}", failed.join(", ")).into()) }
}
