//! What a test needs from the machine. Each function skips the test, and returns `None`, without it.

use std::path::{Path, PathBuf};
use std::process::Command;

use mecha_harness::{Scene, backends, or_skip};

/// A machine on which the native backend can run.
pub fn native() -> Option<()> {
    backends::native().map(drop)
}

/// The real path of the Node.js on this process's `PATH`.
pub fn node() -> Option<PathBuf> {
    let path = printed(Command::new("node").args(["-p", "process.execPath"]));
    or_skip(path.map(PathBuf::from), "Node.js is not installed")
}

/// The real path of a Python 3 outside any venv, the system's if there is one.
pub fn python() -> Option<PathBuf> {
    let code = "import os, sys, venv; print(os.path.realpath(sys._base_executable))";
    let ask = |python| printed(Command::new(python).args(["-c", code]));
    let path = ["/usr/bin/python3", "python3"].into_iter().find_map(ask);
    or_skip(path.map(PathBuf::from), "Python 3 is not installed")
}

/// A machine with git on [`Scene::PATH`].
pub fn git() -> Option<()> {
    or_skip(printed(Scene::new().command("git").arg("--version")).map(drop), "git is not installed")
}

/// The `node_modules` that holds the pinned npm servers.
pub fn node_modules() -> Option<PathBuf> {
    Some(fetched("npm")?.join("node_modules"))
}

/// The venv that holds the pinned PyPI servers.
pub fn venv() -> Option<PathBuf> {
    runnable(fetched("python")?)
}

/// The venv that holds `mcp` 1.9.
pub fn old_venv() -> Option<PathBuf> {
    runnable(fetched("python-1.9")?)
}

/// The program that is a client and a server on rmcp.
pub fn rmcp() -> Option<PathBuf> {
    Some(fetched("rmcp")?.join("bin/rmcp-peer"))
}

/// The directory of databases and their clients, Node.js 20, Java, a Go client and the PostgreSQL server.
pub fn network() -> Option<PathBuf> {
    fetched("network")
}

/// A machine with Debian's Chromium.
pub fn chromium() -> Option<()> {
    or_skip(
        Path::new("/usr/lib/chromium/chromium").is_file().then_some(()),
        "Chromium is not installed",
    )
}

/// The `node_modules` that holds Playwright and its server.
pub fn playwright() -> Option<PathBuf> {
    Some(fetched("browser")?.join("node_modules"))
}

fn runnable(venv: PathBuf) -> Option<PathBuf> {
    let runs = printed(Command::new(venv.join("bin/python")).arg("--version"));
    or_skip(runs.map(|_| venv), "this user cannot run the Python of the peers")
}

fn fetched(group: &str) -> Option<PathBuf> {
    let dir = std::env::var_os("MECHA_TEST_PEERS").map(|peers| Path::new(&peers).join(group));
    let reason = format!("the {group} peers are missing; `cargo xtask test` fetches them");
    or_skip(dir.filter(|dir| dir.join("fetched").is_file()), &reason)
}

fn printed(command: &mut Command) -> Option<String> {
    let ended = command.output().ok().filter(|ended| ended.status.success())?;
    Some(String::from_utf8_lossy(&ended.stdout).trim_end().to_owned())
}
