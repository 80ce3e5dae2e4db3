//! The helper's first process, as its parent sees it.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;

use mecha_jail::{Reply, Request, Spec};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tokio::net::UnixStream;
use tokio::process::Child;

use super::Control;
use super::prefork::{self, Forked};
use crate::fallback::Watcher;
use crate::{Exit, SandboxError, Signals, helper};

pub(super) enum Monitor {
    Executed(Child),
    Forked(Forked),
}

impl Monitor {
    /// A helper that is waiting for `spec`, and its control socket.
    pub(super) fn start(program: &Path, spec: &Spec) -> Result<(Self, UnixStream), SandboxError> {
        let is_this_program = program == Path::new(helper::THIS_PROGRAM);
        let Some((forked, socket)) = is_this_program.then(|| prefork::take(spec)).flatten() else {
            let (child, socket) = helper::spawn(program, helper::JAIL)?;
            return Ok((Self::Executed(child), socket));
        };
        let socket = socket.set_nonblocking(true).and_then(|()| UnixStream::from_std(socket));
        let socket = socket.map_err(|error| helper::unusable(program, &error.to_string()))?;
        Ok((Self::Forked(forked), socket))
    }

    /// It is `None` once the process has been reaped, so it never names another.
    pub(super) fn id(&self) -> Option<Pid> {
        match self {
            Self::Executed(child) => Pid::from_raw(child.id()?.cast_signed()),
            Self::Forked(forked) => forked.id(),
        }
    }

    /// A helper that someone has stopped would pass on no signal, not even a kill. The monitor and
    /// PID 1 are alone in their process group.
    fn resume(&self) {
        let _gone = self.id().map(|group| kill_process_group(group, Signal::CONT));
    }

    async fn wait(&mut self) -> io::Result<ExitStatus> {
        match self {
            Self::Executed(child) => child.wait().await,
            Self::Forked(forked) => forked.wait().await,
        }
    }

    /// Passes signals on until the server has ended, and gives its status.
    pub(super) async fn run(
        mut self,
        mut control: Control,
        mut watcher: Watcher,
        mut signals: Signals,
    ) -> Exit {
        let reply = loop {
            tokio::select! {
                reply = control.receive() => break reply,
                signal = watcher.next_signal(&mut signals) => {
                    self.resume();
                    let _gone = control.send(&Request::Signal(signal), &[]).await;
                }
            }
        };
        drop(control);
        let helper = self.wait().await;
        let exit = match reply {
            Ok(Some(Reply::Ended { status, cause })) => {
                let exit =
                    status.map(|status| ExitStatus::from_raw(status).into()).unwrap_or_default();
                cause.into_iter().fold(exit, Exit::with_cause)
            }
            _ => helper
                .map(Exit::from)
                .unwrap_or_default()
                .with_cause("the sandbox's helper was ended"),
        };
        watcher.finish(exit).await
    }

    pub(super) async fn kill(mut self) {
        let _gone = self.id().map(|id| kill_process(id, Signal::KILL));
        let _reaped = self.wait().await;
    }
}
