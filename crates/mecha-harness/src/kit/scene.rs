//! A throwaway user: a home, a workspace and a clean environment.
#![allow(clippy::expect_used, clippy::panic, reason = "this is how a test fails")]

use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use mecha::env::HostEnv;
use tempfile::TempDir;

/// A temporary directory that holds a home and a workspace. Dropping it removes both.
///
/// ```
/// use mecha_harness::{Scene, ran};
///
/// let scene = Scene::new();
/// scene.write("notes/today", "rain");
/// assert_eq!(ran(scene.command("cat").arg("notes/today")).ok(), "rain");
/// ```
#[derive(Debug)]
pub struct Scene {
    /// The parent of the other two, with links resolved.
    pub root: PathBuf,
    /// The `HOME` of every command.
    pub home: PathBuf,
    /// The working directory of every command.
    pub workspace: PathBuf,
    _removed_on_drop: TempDir,
}

impl Scene {
    /// The `PATH` of every command: the system's directories, and no version manager's.
    pub const PATH: &str = "/usr/local/bin:/usr/bin:/bin";

    /// Makes an empty home and an empty workspace.
    pub fn new() -> Self {
        let dir =
            tempfile::Builder::new().prefix("mecha-").tempdir().expect("a temporary directory");
        let root = dir.path().canonicalize().expect("the temporary directory's real path");
        let [home, workspace] = ["home", "workspace"].map(|name| root.join(name));
        for dir in [&home, &workspace] {
            fs::create_dir(dir).expect("a directory of the scene");
        }
        Self { root, home, workspace, _removed_on_drop: dir }
    }

    /// `program`, to start in the workspace with three variables: `HOME`, `PATH`, and a
    /// `DOCKER_HOST` where nothing listens, so that it cannot find the user's own engine.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(self.variables()).current_dir(&self.workspace);
        command
    }

    /// The same three variables, for `Sandbox::with_host_env`.
    pub fn host_env(&self) -> HostEnv {
        self.variables().into_iter().collect()
    }

    /// Writes a file and its parents, and returns its path. A relative path is in the workspace.
    #[track_caller]
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.workspace.join(path);
        let written = path.parent().map_or(Ok(()), fs::create_dir_all);
        if let Err(error) = written.and_then(|()| fs::write(&path, content)) {
            panic!("cannot write {}: {error}", path.display());
        }
        path
    }

    pub(crate) fn variables(&self) -> [(&'static str, OsString); 3] {
        let nowhere = format!("unix://{}/no-engine", self.root.display());
        [
            ("HOME", (&self.home).into()),
            ("PATH", Self::PATH.into()),
            ("DOCKER_HOST", nowhere.into()),
        ]
    }
}

impl Default for Scene {
    fn default() -> Self {
        Self::new()
    }
}
