//! A confined shell that stays alive while the host changes things around it.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdout, Stdio};

use mecha_tests::Scene;

use crate::backend::Backend;

pub(crate) struct Shell {
    pub(crate) launcher: Child,
    out: BufReader<ChildStdout>,
}

impl Shell {
    pub(crate) fn start(backend: &Backend, scene: &Scene, flags: &[&str]) -> Self {
        let mut command = backend.command(scene, flags);
        command.arg("sh").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut launcher = command.spawn().unwrap();
        let out = BufReader::new(launcher.stdout.take().unwrap());
        let mut shell = Self { launcher, out };
        assert_eq!(shell.run("true"), Some(true), "{}", shell.end().1);
        shell
    }

    /// Whether `script` succeeded, or `None` if the shell has ended.
    pub(crate) fn run(&mut self, script: &str) -> Option<bool> {
        let input = self.launcher.stdin.as_mut()?;
        writeln!(input, "({script}) </dev/null >/dev/null 2>&1; echo $?").ok()?;
        let mut status = String::new();
        (self.out.read_line(&mut status).ok()? > 0).then(|| status.trim() == "0")
    }

    /// Closes the shell's input, and gives the launcher's exit code and standard error.
    pub(crate) fn end(&mut self) -> (Option<i32>, String) {
        let code = self.launcher.wait().unwrap().code();
        let mut err = String::new();
        self.launcher.stderr.take().unwrap().read_to_string(&mut err).unwrap();
        (code, err)
    }
}

impl Drop for Shell {
    fn drop(&mut self) {
        let _ended = self.launcher.kill().and_then(|()| self.launcher.wait());
    }
}
