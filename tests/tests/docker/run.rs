//! Running commands, to their end or in the background.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};

pub(crate) use mecha_tests::{Ran, ran};

/// A launcher in the background. Dropping it sends SIGKILL.
pub(crate) struct Launcher(pub(crate) Child);

impl Launcher {
    pub(crate) fn spawn(command: &mut Command) -> Self {
        Self(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap())
    }

    /// Starts a server that echoes lines, and waits until it does.
    #[track_caller]
    pub(crate) fn echoing(command: &mut Command) -> Self {
        let mut launcher = Self::spawn(command);
        assert!(launcher.echoes(), "{command:?} did not start");
        launcher
    }

    pub(crate) fn echoes(&mut self) -> bool {
        let mut line = String::new();
        let _ended = self.0.stdin.as_mut().unwrap().write_all(b"echo\n");
        BufReader::new(self.0.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        line == "echo\n"
    }
}

impl Drop for Launcher {
    fn drop(&mut self) {
        let _ended = self.0.kill().and_then(|()| self.0.wait());
    }
}
