//! Running real servers and clients, which report to their makers, where they can reach nobody.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::test::unprivileged;
use crate::{Result, cargo};

/// A directory with `mecha-run` and the scripts of `tests/NAME`. The checkout may be closed to other users.
pub(crate) fn stage(mecha_run: &Path, name: &str) -> Result<TempDir> {
    // Not /tmp, since a server could make the paths of a home there in its own.
    let stage =
        tempfile::Builder::new().prefix(&format!("mecha-{name}-")).tempdir_in("/var/tmp")?;
    fs::set_permissions(stage.path(), Permissions::from_mode(0o755))?;
    unprivileged::copy_into(stage.path(), mecha_run)?;
    for script in fs::read_dir(cargo::root().join("tests").join(name))? {
        let script = script?.path();
        if script.is_file() {
            unprivileged::copy_into(stage.path(), &script)?;
        }
    }
    Ok(stage)
}

/// Runs the words that are added to it with no privilege and none of the user's variables, in a
/// network namespace that has only loopback. Its PID namespace ends the daemons that they leave.
/// `set_up` is a script that runs first, with privileges in those namespaces.
pub(crate) fn command(set_up: &str, path: &[PathBuf]) -> Result<Command> {
    let mut command = Command::new("unshare");
    if !is_root() {
        command.args(["--map-current-user", "--keep-caps"]);
    }
    command.args(["--net", "--pid", "--mount-proc", "--kill-child", "--", "sh", "-ec"]);
    let script = format!("(PATH=$PATH:/usr/sbin:/sbin; ip link set lo up; {set_up})\nexec \"$@\"");
    let inner = without_privileges(path)?;
    command.args([&script, "sh"]).arg(inner.get_program()).args(inner.get_args());
    command.env_clear().envs(inner.get_envs().filter_map(|(name, value)| Some((name, value?))));
    Ok(command)
}

/// The same with the machine's network. The directories of `path` come before the user's own.
pub(crate) fn without_privileges(path: &[PathBuf]) -> Result<Command> {
    let mut command = Command::new("setpriv");
    command.args(["--inh-caps=-all", "--ambient-caps=-all"]);
    let own = match is_root() {
        true => unprivileged::open_part_of_path(),
        false => std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect(),
    };
    if is_root() {
        let id = unprivileged::ID.to_string();
        command.args(["--reuid", &id, "--regid", &id, "--clear-groups"]);
    }
    command.env_clear().env("PATH", std::env::join_paths(path.iter().chain(&own))?);
    Ok(command)
}

/// Makes a directory that those commands can write.
pub(crate) fn writable(directory: PathBuf) -> Result<PathBuf> {
    fs::create_dir_all(&directory)?;
    if is_root() {
        std::os::unix::fs::chown(&directory, Some(unprivileged::ID), Some(unprivileged::ID))?;
    }
    Ok(directory)
}

pub(crate) fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}
