//! A program that serves HTTP on loopback.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

/// Dropping it ends the program.
pub(crate) struct Listener {
    process: Child,
    origin: String,
}

impl Listener {
    /// Waits until `command` says where it listens. The rest of its words go to the test's output.
    pub(crate) fn start(command: &mut Command) -> Self {
        let mut process = command.stdin(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let stderr = BufReader::new(process.stderr.take().unwrap());
        let mut listener = Self { process, origin: String::new() };
        let (sender, origin) = mpsc::channel();
        std::thread::spawn(move || {
            for line in stderr.lines().map_while(Result::ok) {
                match line.split_once("listening on ") {
                    Some((_, origin)) => drop(sender.send(origin.to_owned())),
                    #[allow(clippy::print_stderr, reason = "shown only if the test fails")]
                    None => eprintln!("{line}"),
                }
            }
        });
        listener.origin = origin.recv_timeout(Duration::from_secs(120)).unwrap();
        listener
    }

    pub(crate) fn url(&self, path: &str) -> String {
        format!("{}{path}", self.origin)
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
