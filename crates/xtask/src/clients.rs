//! `cargo xtask clients`: the real agent clients, in front of protected servers.
//!
//! They report to their makers, so each runs in a network namespace that has only loopback. Its PID
//! namespace ends the daemons that it leaves. `tests/clients` has the checks.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::test::{peers, unprivileged};
use crate::{Result, cargo, process};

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
    let is_root = rustix::process::geteuid().is_root();
    let installed = peers::fetch_clients(&peers::directory(is_root, &mecha_run))?;

    // The checkout may be closed to other users.
    let stage = tempfile::Builder::new().prefix("mecha-clients-").tempdir_in("/tmp")?;
    fs::set_permissions(stage.path(), Permissions::from_mode(0o755))?;
    unprivileged::copy_into(stage.path(), &mecha_run)?;
    for script in fs::read_dir(cargo::root().join("tests/clients"))? {
        let script = script?.path();
        if script.is_file() {
            unprivileged::copy_into(stage.path(), &script)?;
        }
    }
    let wanted =
        |name: &&str| options.clients.is_empty() || options.clients.contains(&(*name).into());
    let mut failed = Vec::new();
    for name in CLIENTS.into_iter().filter(wanted) {
        let mut command = isolated(is_root, stage.path())?;
        command.args(["/usr/bin/python3", "-B", "check.py", name]).arg(&installed);
        if process::run(&mut command).is_err() {
            failed.push(name);
        }
    }
    if failed.is_empty() { Ok(()) } else { Err(format!("failed: {}", failed.join(", ")).into()) }
}

/// Runs the words that are added to it with no network, no privilege and none of the user's variables.
fn isolated(is_root: bool, stage: &Path) -> Result<Command> {
    let mut command = Command::new("unshare");
    if !is_root {
        command.args(["--map-current-user", "--keep-caps"]);
    }
    command.args(["--net", "--pid", "--mount-proc", "--kill-child", "--", "sh", "-c"]);
    command.args([r#"PATH=$PATH:/usr/sbin:/sbin ip link set lo up && exec "$@""#, "sh"]);
    command.args(["setpriv", "--inh-caps=-all", "--ambient-caps=-all"]);
    if is_root {
        let id = unprivileged::ID.to_string();
        command.args(["--reuid", &id, "--regid", &id, "--clear-groups"]);
    }
    let path = match is_root {
        true => std::env::join_paths(unprivileged::open_part_of_path())?,
        false => std::env::var_os("PATH").unwrap_or_default(),
    };
    command.current_dir(stage).env_clear().env("PATH", path);
    Ok(command)
}
