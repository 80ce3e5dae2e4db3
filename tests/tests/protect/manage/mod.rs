//! Servers by name: `allow`, `revoke`, the commands that take NAME, and entries that a team shares.

mod edits;
mod live;
mod names;
mod team;

use std::path::Path;
use std::process::Command;

use mecha_tests::{Ran, ran};

use crate::site::Site;

impl Site {
    /// `mecha-run` with these words, as typed in a shell in `directory`.
    fn shell(&self, directory: &Path, line: &str) -> Command {
        let mut command = self.scene.mecha_run();
        command.args(shlex::split(line).unwrap()).env("PATH", &self.path).current_dir(directory);
        command
    }

    /// The same in the workspace, run to its end.
    fn run(&self, line: &str) -> Ran {
        ran(&mut self.shell(&self.scene.workspace, line))
    }
}
