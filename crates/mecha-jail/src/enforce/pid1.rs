//! PID 1 of the sandbox. When it exits, the kernel kills every other process there.

use std::io::Write;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;

use nix::sys::signal::SIGCHLD;
use nix::sys::signalfd::{SfdFlags, SignalFd};
use rustix::event::{PollFd, PollFlags};
use rustix::process::{self, Pid, Signal, WaitOptions, set_parent_process_death_signal};

use super::{CONTROL, landlock, privileges, root, seccomp, server};
use crate::context::{Call, During};
use crate::{Reply, Request, SetupError, Spec, Step, network, wire};

/// Confines this process, starts the server, and returns when the sandbox is to end.
pub(super) fn run(
    spec: &Spec,
    streams: [OwnedFd; 3],
    sources: root::Sources,
    host_root: bool,
    mut monitor: UnixStream,
) -> Result<(), SetupError> {
    // The sandbox ends with the monitor. If that is dead already, the `send` below fails.
    set_parent_process_death_signal(Some(Signal::KILL)).call("prctl").during(Step::Fork)?;
    let enforced = root::enter(&spec.entries, sources, host_root)?;
    let ruleset = spec.landlock_abi.map(|abi| landlock::ruleset(abi, &spec.entries, &streams));
    let ruleset = ruleset.transpose().during(Step::Landlock)?;
    let sockets = (!spec.host_network).then(|| network::listen(&spec.listen));
    let sockets = sockets.transpose().during(Step::Network)?;
    privileges::drop_all(spec.rules.is_some()).during(Step::Privileges)?;
    let listener = seccomp::install(spec, host_root).during(Step::Seccomp)?;
    let sent = wire::send(monitor.as_fd(), &(), listener.as_ref().map(AsFd::as_fd).as_slice());
    sent.call("sendmsg").during(Step::Fork)?;
    drop(listener);

    let sigchld = SignalFd::with_flags(&SIGCHLD.into(), SfdFlags::SFD_CLOEXEC);
    let sigchld = sigchld.call("signalfd").during(Step::Fork)?;
    let server = server::start(spec, streams, ruleset)?;
    let fds: Vec<_> = sockets.iter().flatten().map(AsFd::as_fd).collect();
    let sent = wire::send(CONTROL, &Reply::Started(enforced), &fds);
    drop(sockets);
    if let Some(status) = sent.ok().and_then(|()| wait(server, &sigchld)) {
        let _gone = monitor.write_all(&status.to_le_bytes());
    }
    Ok(())
}

/// Forwards signals and reaps children, until the server has ended or the launcher is gone.
fn wait(server: Pid, sigchld: &SignalFd) -> Option<i32> {
    let mut requests = wire::Receiver::default();
    loop {
        let mut fds = [PollFd::new(&CONTROL, PollFlags::IN), PollFd::new(sigchld, PollFlags::IN)];
        rustix::io::retry_on_intr(|| rustix::event::poll(&mut fds, None)).ok()?;
        if !fds[0].revents().is_empty() {
            let Request::Signal(number) = requests.receive(CONTROL).ok()??;
            if let Some(signal) = Signal::from_named_raw(number) {
                let _gone = process::kill_process_group(server, signal);
            }
        }
        if !fds[1].revents().is_empty() {
            sigchld.read_signal().ok()?;
            while let Some((child, status)) = process::wait(WaitOptions::NOHANG).ok()? {
                if child == server {
                    return Some(status.as_raw());
                }
            }
        }
    }
}
