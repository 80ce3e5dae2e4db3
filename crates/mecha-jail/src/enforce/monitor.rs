//! The monitor, the helper's first process. It stays outside the PID namespace, where the server
//! can neither see nor signal it, so it alone keeps the right to mount.

use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;

use nix::sched::{CloneFlags, unshare};
use rustix::io::Errno;
use rustix::process::{Signal, WaitOptions, geteuid, kill_process, waitpid};

use super::supervisor::{self, Mounts};
use super::{CONTROL, namespaces, pid1, root, sys};
use crate::context::{Call, During};
use crate::remount::Watcher;
use crate::{Reply, SetupError, Spec, Step, wire};

/// Serves as the helper, with the control socket as standard input, and exits.
pub fn run() -> ! {
    start(false)
}

/// With `unshare_early`, the first namespaces are made while the launcher is still planning.
pub(crate) fn start(unshare_early: bool) -> ! {
    // Only the control socket decides when the sandbox ends.
    sys::block_signals();
    sys::reset_signal_actions();
    let reply = launch(unshare_early).unwrap_or_else(Reply::Failed);
    sys::exit(wire::send(CONTROL, &reply, &[]).map_or(1, |()| 0))
}

fn launch(unshare_early: bool) -> Result<Reply, SetupError> {
    sys::close_inherited().during(Step::Streams)?;
    become_single_threaded()?;
    let is_root = geteuid().is_root();
    let early = unshare_early.then(|| namespaces::begin(None, false)).transpose()?;
    let (spec, streams) = receive::<Spec>().call("recvmsg").during(Step::Streams)?;
    let host_root = is_root && spec.outside.is_none();
    let sources = spec.outside.map(|_| root::copy_sources(&spec.entries)).unwrap_or_default();
    let mounts = spec.rules.as_ref().map(|_| Mounts::new(&streams));
    let mounts = mounts.transpose().during(Step::Supervisor)?;
    // `pivot_root` moves a process's working directory only if that is the old root.
    rustix::process::chdir("/").call("chdir").during(Step::Root)?;
    namespaces::enter(&spec, early)?;

    let (mut to_pid1, to_monitor) = UnixStream::pair().call("socketpair").during(Step::Fork)?;
    // After `unshare(CLONE_NEWPID)`, this process could not start the supervisor's thread.
    let forked = sys::fork_with(CloneFlags::CLONE_NEWPID);
    let is_exhausted = forked.is_err_and(|e| matches!(e.errno, Errno::AGAIN | Errno::NOMEM));
    let Some(pid1) = forked.during(if is_exhausted { Step::Fork } else { Step::Namespaces })?
    else {
        drop((to_pid1, mounts));
        if let Err(error) = pid1::run(&spec, streams, sources, host_root, to_monitor) {
            let _gone = wire::send(CONTROL, &Reply::Failed(error), &[]);
        }
        sys::exit(0)
    };
    drop((streams, sources, to_monitor));

    // Closing an inotify instance is slow, so the watcher is dropped only after the kill.
    let mut watcher = Watcher::new(&spec.entries);
    let failure = supervise(&spec, &to_pid1, mounts, &mut watcher).err();
    if failure.is_some() {
        let _gone = kill_process(pid1, Signal::KILL);
    }
    // PID 1 can be reaped only once every process of its namespace is gone.
    let _status = waitpid(Some(pid1), WaitOptions::empty());
    supervisor::remove_mount_points();
    let mut status = [0; 4];
    let status = to_pid1.read_exact(&mut status).ok().map(|()| i32::from_le_bytes(status));
    Ok(Reply::Ended { status, cause: failure.map(|error| error.to_string()) })
}

/// The launcher's first message, and the server's standard streams that come with it.
pub(crate) fn receive<T: serde::de::DeserializeOwned>() -> io::Result<(T, [OwnedFd; 3])> {
    let mut receiver = wire::Receiver::default();
    let message = receiver.receive(CONTROL)?.ok_or(io::ErrorKind::UnexpectedEof)?;
    Ok((message, receiver.fds.try_into().map_err(|_| io::ErrorKind::InvalidInput)?))
}

/// A process with threads cannot enter a user namespace, and `#[tokio::main]` starts some before
/// `init()` is called. In that case a forked child carries on, and this process only waits for it.
fn become_single_threaded() -> Result<(), SetupError> {
    let has_threads = unshare(CloneFlags::CLONE_THREAD) == Err(nix::Error::EINVAL);
    if has_threads && let Some(child) = sys::fork().during(Step::Fork)? {
        let _status = waitpid(Some(child), WaitOptions::empty());
        sys::exit(0);
    }
    Ok(())
}

/// Starts the seccomp supervisor, and keeps restrictions mounted. After an error the server must end.
fn supervise(
    spec: &Spec,
    pid1: &UnixStream,
    mounts: Option<Mounts>,
    watcher: &mut Watcher<'_>,
) -> Result<(), SetupError> {
    // PID 1 sends the seccomp listener once the root is in place, or else reports why it failed.
    let mut receiver = wire::Receiver::default();
    let Ok(Some(())) = receiver.receive(pid1.as_fd()) else { return Ok(()) };
    if let Some((mounts, rules)) = mounts.zip(spec.rules.clone()) {
        let listener = receiver.fds.pop().ok_or(Errno::MFILE).call("recvmsg");
        let start = |fd| supervisor::start(fd, rules, mounts, spec.nested_namespaces);
        listener.and_then(start).during(Step::Supervisor)?;
    }
    watcher.run_until(pid1.as_fd())
}
