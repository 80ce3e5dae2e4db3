//! A network namespace for the run, because the suite's mocks listen on every interface.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{Result, process};

/// Set for the second process, to the namespace that it left.
const LEFT: &str = "MECHA_CONFORMANCE_LEFT";

fn current() -> Result<PathBuf> {
    Ok(std::fs::read_link("/proc/self/ns/net")?)
}

/// Whether [`enter`] started this process.
pub(super) fn is_entered() -> Result<bool> {
    let current = current()?;
    Ok(std::env::var_os(LEFT).is_some_and(|left| current != left))
}

/// Replaces this process with the same command of `xtask` in a new namespace. Returns only on failure.
pub(super) fn enter(xtask: &Path, programs: &Path) -> Result<()> {
    let mut unshare = Command::new("unshare");
    if !rustix::process::geteuid().is_root() {
        unshare.args(["--map-current-user", "--keep-caps"]);
    }
    unshare.args(["--net", "--"]).arg(xtask).env(LEFT, current()?);
    let error = unshare.args(std::env::args_os().skip(1)).arg("--bin-dir").arg(programs).exec();
    Err(format!("cannot run unshare, which util-linux provides: {error}").into())
}

pub(super) fn raise_loopback() -> Result<()> {
    let mut path = std::env::var_os("PATH").unwrap_or_default();
    path.push(":/usr/sbin:/sbin");
    process::run(Command::new("ip").args(["link", "set", "lo", "up"]).env("PATH", path))
}
