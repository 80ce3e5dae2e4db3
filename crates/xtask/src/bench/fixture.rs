//! What every measure runs in: a home, a git workspace and the programs, all temporary.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use super::Programs;
use crate::{Result, process};

pub(super) struct Fixture {
    /// A copy, so that no other process shares its pages.
    pub(super) mecha_run: PathBuf,
    /// Outside the workspace and the system's directories, so each sandbox has to mount it.
    pub(super) server: PathBuf,
    pub(super) workspace: PathBuf,
    pub(super) home: PathBuf,
    pub(super) built: Programs,
    root: TempDir,
}

/// What a config names: so many servers, each with so many tools and results of that size.
#[derive(Clone, Copy)]
pub(super) struct Load {
    pub(super) servers: usize,
    pub(super) tools: usize,
    pub(super) bytes: usize,
}

impl Load {
    pub(super) const SMALL: Self = Self { servers: 1, tools: 10, bytes: 64 };

    /// The server's arguments.
    pub(super) fn args(self) -> [String; 2] {
        [self.tools.to_string(), self.bytes.to_string()]
    }
}

impl Fixture {
    pub(super) fn new(built: Programs) -> Result<Self> {
        let temporary = std::env::temp_dir().canonicalize()?;
        let root = tempfile::Builder::new().prefix("mecha-bench-").tempdir_in(temporary)?;
        let [home, workspace, server, mecha_run] =
            ["home", "workspace", "server", "mecha-run"].map(|name| root.path().join(name));
        fs::create_dir(&home)?;
        fs::create_dir(&workspace)?;
        copy(&built.server, &server)?;
        copy(&built.mecha_run, &mecha_run)?;
        fs::write(home.join(".gitconfig"), "[user]\nname = A User\nemail = user@example.com\n")?;
        let fixture = Self { mecha_run, server, workspace, home, built, root };
        process::run(fixture.command("git").args(["init", "--quiet", "--initial-branch=main"]))?;
        Ok(fixture)
    }

    /// `program`, to start in the workspace with `HOME`, `PATH`, and a `DOCKER_HOST` that keeps
    /// it from the user's own engine.
    pub(super) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().env("HOME", &self.home).env("PATH", "/usr/local/bin:/usr/bin:/bin");
        command.env("DOCKER_HOST", "unix:///nonexistent").current_dir(&self.workspace);
        command
    }

    /// `mecha-run serve` with its guards on: the servers `s0`, `s1` and so on are confined and
    /// pinned, and the interlock blocks.
    pub(super) fn serve(&self, load: Load) -> Result<Command> {
        let Load { servers, tools, bytes } = load;
        let dir = self.root.path().join(format!("config-{servers}-{tools}-{bytes}"));
        let config = dir.join("mecha.toml");
        if !dir.join("mecha.lock").exists() {
            let (server, args) = (&self.server, load.args());
            let entry = |n| format!("[servers.s{n}]\ncommand = {server:?}\nargs = {args:?}\n");
            let entries: String = (0..servers).map(entry).collect();
            fs::create_dir_all(&dir)?;
            fs::write(&config, format!("interlock = \"block\"\n{entries}"))?;
            let mut pin = self.command(&self.mecha_run);
            let ended = pin.args(["pin", "--config"]).arg(&config).output()?;
            if !ended.status.success() {
                return Err(format!("pin: {}", String::from_utf8_lossy(&ended.stderr)).into());
            }
        }
        let mut command = self.command(&self.mecha_run);
        command.args(["serve", "--config"]).arg(config);
        Ok(command)
    }
}

fn copy(program: &Path, to: &Path) -> Result<u64> {
    Ok(fs::copy(program, to).map_err(|error| format!("{}: {error}", program.display()))?)
}

/// Searched once, so that no contender is timed searching. A note says if it is missing.
pub(super) fn on_path(name: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let found = std::env::split_paths(&path).map(|dir| dir.join(name)).find(|file| file.is_file());
    if found.is_none() {
        eprintln!("note: {name} is not on PATH, so it is left out");
    }
    found
}
