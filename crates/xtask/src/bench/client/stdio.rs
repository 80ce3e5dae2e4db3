//! Lines to and from a process.

use std::io::{BufRead, BufReader, Write};
use std::process::{self, ChildStdin, ChildStdout, Command};

use super::Transport;
use crate::Result;
use crate::bench::running::Running;

pub(crate) struct Stdio {
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    /// Kept, so that a large reply is not timed growing it.
    line: Vec<u8>,
    process: Running,
}

impl Stdio {
    pub(crate) fn spawn(command: &mut Command) -> Result<Self> {
        command.stdin(process::Stdio::piped()).stdout(process::Stdio::piped());
        let mut process = Running::spawn(command)?;
        let (input, output) =
            process.0.stdin.take().zip(process.0.stdout.take()).ok_or("no pipes")?;
        let output = BufReader::with_capacity(1 << 20, output);
        Ok(Self { input, output, line: Vec::new(), process })
    }

    pub(crate) fn pid(&self) -> u32 {
        self.process.0.id()
    }
}

impl Transport for Stdio {
    fn notify(&mut self, message: &str) -> Result<()> {
        Ok(self.input.write_all(message.as_bytes())?)
    }

    fn exchange(&mut self, request: &str) -> Result<&[u8]> {
        self.notify(request)?;
        loop {
            self.line.clear();
            if self.output.read_until(b'\n', &mut self.line)? == 0 {
                return Err("it ended without a reply".into());
            }
            if !self.line.starts_with(br#"{"jsonrpc":"2.0","method":"notifications/"#) {
                return Ok(&self.line);
            }
        }
    }
}
