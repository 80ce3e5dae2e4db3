//! A scene that knows the program under test.

use std::ops::{Deref, DerefMut};
use std::process::Command;

/// The harness's [`Scene`](mecha_harness::Scene), and `mecha-run` in it.
#[derive(Debug, Default)]
pub struct Scene(mecha_harness::Scene);

impl Scene {
    /// The `PATH` of every command.
    pub const PATH: &str = mecha_harness::Scene::PATH;

    /// Makes an empty home and an empty workspace.
    pub fn new() -> Self {
        Self::default()
    }

    /// A command for the program under test.
    pub fn mecha_run(&self) -> Command {
        self.command(crate::mecha_run())
    }
}

impl Deref for Scene {
    type Target = mecha_harness::Scene;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for Scene {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

/// The same command of a [`Scene`], on a host that refuses user namespaces.
pub fn without_user_namespaces(command: &Command) -> Command {
    let script = "echo 0 >/proc/sys/user/max_user_namespaces && exec \"$@\"";
    let mut outer = Command::new("unshare");
    outer.args(["-Ur", "sh", "-c", script, "sh"]).arg(command.get_program());
    outer.args(command.get_args()).env_clear();
    outer.current_dir(command.get_current_dir().unwrap_or(".".as_ref()));
    outer.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    outer
}
