//! What every measure runs in: a home, a git workspace and the server, all temporary.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::{Result, process};

pub(super) struct Rig {
    pub(super) mecha_run: PathBuf,
    /// Outside the workspace and the system's directories, so each sandbox has to mount it.
    pub(super) server: PathBuf,
    pub(super) workspace: PathBuf,
    pub(super) home: PathBuf,
    _removed_on_drop: TempDir,
}

impl Rig {
    pub(super) fn new(mecha_run: PathBuf, server: &Path) -> Result<Self> {
        let dir = tempfile::Builder::new().prefix("mecha-bench-").tempdir()?;
        let root = dir.path().canonicalize()?;
        let [home, workspace, copy] = ["home", "workspace", "server"].map(|name| root.join(name));
        fs::create_dir(&home)?;
        fs::create_dir(&workspace)?;
        fs::copy(server, &copy)?;
        fs::write(home.join(".gitconfig"), "[user]\nname = A User\nemail = user@example.com\n")?;
        let rig = Self { mecha_run, server: copy, workspace, home, _removed_on_drop: dir };
        process::run(rig.command("git").args(["init", "--quiet", "--initial-branch=main"]))?;
        Ok(rig)
    }

    /// `program`, to start in the workspace with `HOME`, `PATH`, and a `DOCKER_HOST` that keeps
    /// it from the user's own engine.
    pub(super) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().env("HOME", &self.home).env("PATH", "/usr/local/bin:/usr/bin:/bin");
        command.env("DOCKER_HOST", "unix:///nonexistent").current_dir(&self.workspace);
        command
    }
}
