//! The directory that a soak runs in: a home, a git workspace, the programs and the journals.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use super::hosts::Hosts;
use crate::{Result, engine, process};

/// Every place that `serve` is told of, and so may write to.
pub(super) const PLACES: [&str; 4] = ["home", "workspace", "tmp", "run"];

pub(super) struct Fixture {
    pub(super) root: PathBuf,
    /// The tests' engine and its image.
    pub(super) engine: Option<(String, String)>,
    pub(super) hosts: Hosts,
    dir: TempDir,
}

impl Fixture {
    pub(super) fn new(mecha_run: &Path, server: &Path) -> Result<Self> {
        let dir = tempfile::Builder::new().prefix("mecha-soak-").tempdir()?;
        let (root, hosts) = (dir.path().canonicalize()?, Hosts::start()?);
        let fixture = Self { root, engine: engine::given(), hosts, dir };
        for name in PLACES.iter().chain(&["bin", "journals"]) {
            fs::create_dir(fixture.root.join(name))?;
        }
        // Copies, since a build may replace the originals meanwhile.
        for (program, copy) in [(mecha_run, fixture.mecha_run()), (server, fixture.server())] {
            fs::copy(program, copy)
                .map_err(|e| format!("cannot copy {}: {e}", program.display()))?;
        }
        process::run(fixture.command("git").args(["init", "--quiet", "--initial-branch=main"]))?;
        Ok(fixture)
    }

    pub(super) fn mecha_run(&self) -> PathBuf {
        self.root.join("bin/mecha-run")
    }

    pub(super) fn server(&self) -> PathBuf {
        self.root.join("bin/soak-server")
    }

    pub(super) fn config(&self) -> PathBuf {
        self.root.join("mecha.toml")
    }

    pub(super) fn journal(&self, slot: usize) -> PathBuf {
        self.root.join(format!("journals/{slot}"))
    }

    /// `program`, to start in the workspace with nothing of the user's, their engine least of all.
    pub(super) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let [home, workspace, tmp, run] = PLACES.map(|name| self.root.join(name));
        let engine = self.engine.as_ref().map_or("unix:///nonexistent", |(host, _)| host);
        let mut command = Command::new(program);
        command.env_clear().env("PATH", "/usr/local/bin:/usr/bin:/bin").env("DOCKER_HOST", engine);
        command.envs([("HOME", home), ("TMPDIR", tmp), ("XDG_RUNTIME_DIR", run)]);
        command.current_dir(workspace);
        command
    }

    /// Leaves the directory in place, for a look at what went wrong.
    pub(super) fn keep(self) -> PathBuf {
        self.dir.keep()
    }
}
