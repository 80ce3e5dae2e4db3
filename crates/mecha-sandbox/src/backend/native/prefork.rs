//! The launcher's side of helpers that were [forked ahead](mecha_jail::prefork).

use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Mutex;
use std::time::Duration;

use mecha_jail::{Role, Spec, wire};
use mecha_state::lock;
use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};
use tokio::signal::unix::{SignalKind, signal};

/// How long the fork server may take to answer before it is given up.
const TIMEOUT: Duration = Duration::from_secs(5);

/// The process that is waiting for a launch.
static WAITING: Mutex<Option<(Role, Pid, UnixStream)>> = Mutex::new(None);

/// Helpers whose launch was cancelled. They end by themselves, and are reaped with the next.
static ABANDONED: Mutex<Vec<Pid>> = Mutex::new(Vec::new());

/// Keeps a forked process ready for this program's launches, until it is dropped.
#[derive(Debug)]
#[must_use]
pub struct Prefork(());

impl Prefork {
    /// For a program that will start one server. `own_network` is whether that is to be without
    /// the host's network.
    ///
    /// Call it before any thread is started or any secret read, and do not change this process's
    /// user, namespaces or restrictions afterwards: the fork would not follow. Where it cannot be
    /// used, the helper is executed as usual.
    pub fn for_one(own_network: bool) -> Self {
        Self::fork(if own_network { Role::HelperInNamespaces } else { Role::Helper })
    }

    /// The same for any number of servers.
    pub fn for_many() -> Self {
        Self::fork(Role::ForkServer)
    }

    fn fork(role: Role) -> Self {
        let mut waiting = lock(&WAITING);
        if waiting.is_none() {
            *waiting = mecha_jail::prefork(role).ok().map(|(pid, socket)| (role, pid, socket));
        }
        Self(())
    }
}

impl Drop for Prefork {
    fn drop(&mut self) {
        kill_waiting(&mut lock(&WAITING));
    }
}

/// A helper for `spec` and its control socket, if one can be had without executing it.
pub(super) fn take(spec: &Spec) -> Option<(Forked, UnixStream)> {
    reap_abandoned();
    let mut waiting = lock(&WAITING);
    let (pid, control) = match waiting.as_ref()? {
        (Role::HelperInNamespaces, ..) if spec.host_network || spec.outside.is_some() => {
            return None;
        }
        (Role::HelperInNamespaces | Role::Helper, ..) => {
            waiting.take().map(|(_, pid, ours)| (pid, ours))?
        }
        (Role::ForkServer, fork_server, socket) => request_fork(*fork_server, socket)
            .inspect_err(|_| kill_waiting(&mut waiting))
            .ok()??,
    };
    Some((Forked(Some(pid)), control))
}

/// Blocks for as long as a fork takes. An error means that the fork server is of no more use.
fn request_fork(fork_server: Pid, socket: &UnixStream) -> io::Result<Option<(Pid, UnixStream)>> {
    let Ok((ours, theirs)) = UnixStream::pair() else { return Ok(None) };
    // Someone may have stopped it.
    kill_process(fork_server, Signal::CONT)?;
    socket.set_read_timeout(Some(TIMEOUT))?;
    wire::send(socket.as_fd(), &(), &[theirs.as_fd()])?;
    let id = wire::Receiver::default().receive::<Option<i32>>(socket.as_fd())?;
    let id = id.ok_or(io::ErrorKind::UnexpectedEof)?;
    Ok(id.and_then(Pid::from_raw).map(|pid| (pid, ours)))
}

fn kill_waiting(waiting: &mut Option<(Role, Pid, UnixStream)>) {
    if let Some((_, pid, _socket)) = waiting.take() {
        let _gone = kill_process(pid, Signal::KILL);
        let _reaped = waitpid(Some(pid), WaitOptions::empty());
    }
}

/// A child of this process, until it has been reaped.
pub(super) struct Forked(Option<Pid>);

impl Forked {
    pub(super) fn id(&self) -> Option<Pid> {
        self.0
    }

    /// Safe to cancel.
    pub(super) async fn wait(&mut self) -> io::Result<ExitStatus> {
        let pid = self.0.ok_or(io::ErrorKind::NotFound)?;
        let mut ends = signal(SignalKind::child())?;
        loop {
            if let Some(ended) = waitpid(Some(pid), WaitOptions::NOHANG).transpose() {
                self.0 = None;
                reap_abandoned();
                return Ok(ExitStatus::from_raw(ended?.1.as_raw()));
            }
            ends.recv().await.ok_or(io::ErrorKind::Interrupted)?;
        }
    }
}

impl Drop for Forked {
    fn drop(&mut self) {
        lock(&ABANDONED).extend(self.0);
    }
}

fn reap_abandoned() {
    lock(&ABANDONED).retain(|pid| matches!(waitpid(Some(*pid), WaitOptions::NOHANG), Ok(None)));
}
