//! A confined process that is running.

use std::fmt;

use mecha_sandbox::{Pipes, Process};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};

use super::{Exit, Report};

/// The pipe to a [`Child`]'s standard input.
pub type ChildInput = Box<dyn AsyncWrite + Send + Sync + Unpin>;
/// The pipe from its standard output or error.
pub type ChildOutput = Box<dyn AsyncRead + Send + Sync + Unpin>;

/// A running process. Dropping it kills the process and all that it started.
///
/// A process that fills a pipe waits until that is read.
pub struct Child {
    /// Its standard input, if that is piped. Dropping it gives the process EOF.
    pub stdin: Option<ChildInput>,
    /// Its standard output, if that is piped.
    pub stdout: Option<ChildOutput>,
    /// Its standard error, if that is piped.
    pub stderr: Option<ChildOutput>,
    process: Process,
}

/// How a process ended, and what it wrote.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Output {
    /// How it ended.
    pub status: Exit,
    /// Its standard output.
    pub stdout: Vec<u8>,
    /// Its standard error.
    pub stderr: Vec<u8>,
    /// What the sandbox really enforced.
    pub report: Report,
}

impl Child {
    pub(super) fn new(mut process: Process) -> Self {
        let Pipes { stdin, stdout, stderr } = std::mem::take(&mut process.pipes);
        Self { stdin, stdout, stderr, process }
    }

    /// What the sandbox really enforced.
    pub fn report(&self) -> &Report {
        self.process.report()
    }

    /// Closes [`stdin`](Self::stdin), and waits until the process has ended and been cleaned up.
    /// Safe to cancel and to repeat.
    pub async fn wait(&mut self) -> Exit {
        self.stdin = None;
        self.process.wait().await
    }

    /// Closes [`stdin`](Self::stdin), and waits. SIGTERM follows after `grace`, and SIGKILL after another.
    pub async fn stop(&mut self, grace: std::time::Duration) -> Exit {
        self.stdin = None;
        self.process.stop(grace).await
    }

    /// Kills the process and all that it started, and waits for that.
    pub async fn kill(&mut self) -> Exit {
        self.process.kill();
        self.wait().await
    }

    /// Sends the process a signal, by number. After its end this does nothing.
    pub fn signal(&self, signal: i32) {
        self.process.signal(signal);
    }

    /// Once it has ended: where on the host the files are that it left in its own `/tmp` and home,
    /// in words for a person. This blocks.
    pub fn saved_files(&self) -> Vec<String> {
        self.process.saved_files().map(|files| files.notes()).unwrap_or_default()
    }

    pub(super) async fn output(self, max_bytes: usize) -> Output {
        let Self { stdin, stdout, stderr, process } = self;
        drop(stdin);
        let collect = async |pipe: Option<ChildOutput>| {
            let mut bytes = Vec::new();
            if let Some(pipe) = pipe {
                let limit = (max_bytes as u64).saturating_add(1);
                let _ended_early = pipe.take(limit).read_to_end(&mut bytes).await;
            }
            let is_cut = bytes.len() > max_bytes;
            if is_cut {
                process.kill();
            }
            bytes.truncate(max_bytes);
            (bytes, is_cut)
        };
        let (stdout, stderr) = tokio::join!(collect(stdout), collect(stderr));
        let mut status = process.wait().await;
        if stdout.1 || stderr.1 {
            status =
                status.with_cause(format!("it wrote over {max_bytes} bytes, which is the limit"));
        }
        Output { status, stdout: stdout.0, stderr: stderr.0, report: process.report().clone() }
    }
}

impl fmt::Debug for Child {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Child").field("report", self.report()).finish_non_exhaustive()
    }
}
