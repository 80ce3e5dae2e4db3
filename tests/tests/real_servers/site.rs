//! A user with the servers on their `PATH`, in one kind of workspace or another.

use std::path::{Path, PathBuf};
use std::process::Command;

pub(crate) use mecha_harness::{assert_has, printed};
use mecha_tests::{Scene, peers};
use serde_json::Value;

pub(crate) struct Site {
    pub(crate) scene: Scene,
    pub(crate) path: String,
}

impl Site {
    pub(crate) fn with_npm_servers() -> Option<Self> {
        Self::with(&[&peers::node_modules()?.join(".bin"), peers::node()?.parent()?])
    }

    pub(crate) fn with_pypi_servers() -> Option<Self> {
        Self::with(&[&peers::venv()?.join("bin")])
    }

    fn with(dirs: &[&Path]) -> Option<Self> {
        peers::native()?;
        peers::git()?;
        let dirs: String = dirs.iter().map(|dir| format!("{}:", dir.display())).collect();
        let scene = Scene::new();
        let identity = "[user]\nname = Ada Example\nemail = ada@example.com\n";
        scene.write(scene.home.join(".gitconfig"), identity);
        Some(Self { scene, path: dirs + Scene::PATH })
    }

    /// A repository with one commit, a linked worktree of it, and a clone at an awkward path.
    pub(crate) fn workspaces(&self) -> [PathBuf; 3] {
        let main = self.scene.workspace.clone();
        let [linked, spaced] =
            ["linked", "my projects/it's (é) here"].map(|name| self.scene.home.join(name));
        self.scene.write("README.md", "first words\n");
        self.git(&main, &["init", "--quiet", "--initial-branch=main"]);
        self.git(&main, &["add", "."]);
        self.git(&main, &["commit", "--quiet", "--message=The first commit"]);
        self.git(&main, &["worktree", "add", "--quiet", linked.to_str().unwrap()]);
        self.git(&main, &["clone", "--quiet", ".", spaced.to_str().unwrap()]);
        [main, linked, spaced]
    }

    #[track_caller]
    pub(crate) fn git(&self, dir: &Path, args: &[&str]) -> String {
        printed(self.scene.command("git").args(args).current_dir(dir))
    }

    /// `mecha-run call` in `dir`. The line is split at spaces, and holds the `--`.
    pub(crate) fn call(&self, dir: &Path, tool: &str, arguments: &Value, line: &str) -> Command {
        let mut command = self.scene.mecha_run();
        command.args(["call", tool, &arguments.to_string()]).args(line.split(' '));
        command.env("PATH", &self.path).current_dir(dir);
        command
    }
}

/// All that a call printed whose tool must report an error.
#[track_caller]
pub(crate) fn refusal(command: &mut Command) -> String {
    let ended = command.output().unwrap();
    assert_eq!(ended.status.code(), Some(1), "{command:?}: {ended:?}");
    String::from_utf8([ended.stdout, ended.stderr].concat()).unwrap()
}
