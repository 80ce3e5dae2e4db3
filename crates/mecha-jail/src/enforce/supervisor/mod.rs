//! The seccomp supervisor: a thread of the monitor that makes the server's calls on files for it.
//!
//! Mounts cannot protect a path that does not exist yet, and seccomp cannot read a path. So the
//! filter hands each such call to this thread, which copies its arguments ([`request`]), resolves
//! its paths to descriptors ([`resolve`]), checks where those lie ([`check`]), and acts on the same
//! descriptors. The server's own call never runs, so changing a path in the meantime gains nothing.
//!
//! The thread has the server's user and root directory. It is outside the server's Landlock domain,
//! so it must itself refuse what Landlock would: see [`mounts`] and [`mecha_rules::Scope`].

mod attributes;
mod caches;
mod caller;
mod check;
mod entries;
mod fifo;
mod listener;
mod mounts;
mod nested;
mod open;
mod openat2;
mod request;
mod resolve;
mod substitute;

use std::collections::{BTreeSet, HashSet};
use std::os::fd::{AsFd, OwnedFd};
use std::panic::{AssertUnwindSafe, catch_unwind};

use libc::seccomp_notif;
use mecha_rules::{Checker, Denial, Policy};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::thread::{CapabilitySet, CapabilitySets, set_capabilities};

pub(super) use self::caches::remove_mount_points;
use self::caller::Caller;
use self::listener::{Listener, Opened};
pub(super) use self::mounts::Mounts;
use self::request::Request;
use super::{mount, sys};
use crate::context::{Call, SysResult};

type Result<T = ()> = std::result::Result<T, Errno>;

/// Starts the thread, in a process that is inside the new root. If the thread fails, the monitor
/// exits, and the sandbox with it.
pub(super) fn start(
    listener: OwnedFd,
    policy: Policy,
    mounts: Mounts,
    may_nest: bool,
) -> SysResult {
    let supervisor = Supervisor {
        listener: Listener::new(listener),
        checker: Checker::new(policy),
        root: mount::open_root()?,
        own_fds: open(&mounts.proc, "self/fd", OFlags::PATH | OFlags::DIRECTORY).call("open")?,
        caller: Caller::new(mounts.proc.try_clone().call("fcntl")?),
        mounts,
        may_nest,
        caches: BTreeSet::new(),
        waiting: Vec::new(),
        created: HashSet::new(),
        reported: BTreeSet::new(),
    };
    let run = || match catch_unwind(AssertUnwindSafe(|| supervisor.run())) {
        Ok(Ok(())) => {}
        _ => sys::exit(1),
    };
    std::thread::Builder::new().spawn(run).call("clone").map(drop)
}

struct Supervisor {
    listener: Listener,
    checker: Checker,
    root: OwnedFd,
    /// This process's `/proc/self/fd`, through which a handle is opened or named.
    own_fds: OwnedFd,
    /// The thread whose call is being made.
    caller: Caller,
    mounts: Mounts,
    /// Whether a caller may be in [`nested`] namespaces.
    may_nest: bool,
    /// The mount ids of the caches that are in memory.
    caches: BTreeSet<u64>,
    /// Calls that open a FIFO whose other end is not open yet.
    waiting: Vec<(seccomp_notif, fifo::Fifo)>,
    /// The newest files that the server has made. A private key in one is the server's own.
    created: HashSet<resolve::FileId>,
    /// The denials that the launcher has been told of.
    reported: BTreeSet<Denial>,
}

/// How a call that did not fail ends.
enum Answer {
    /// It returns 0.
    Done,
    /// It returns a descriptor of this file.
    Opened(Opened),
    /// It is answered once the FIFO's other end is open.
    Later(fifo::Fifo),
    /// The kernel runs it. This is only for a call whose registers alone show that it is harmless.
    Continue,
}

impl Supervisor {
    /// Returns once the sandbox has no process left.
    fn run(mut self) -> Result {
        use_capabilities(CapabilitySet::empty())?;
        loop {
            let timeout = (!self.waiting.is_empty()).then_some(fifo::POLL_INTERVAL);
            let call = match self.listener.receive(timeout) {
                Err(Errno::SRCH) => return Ok(()),
                call => call?,
            };
            let answer = call.map(|call| match self.emulate(&call) {
                // A cache was mounted on the way to its path.
                Err(Errno::RESTART) => self.emulate(&call),
                answer => answer,
            });
            // First, so that a reader finds the writer that was waiting for it.
            self.retry_fifos();
            if let Some((call, answer)) = call.zip(answer) {
                self.answer(call, answer);
            }
        }
    }

    fn emulate(&mut self, call: &seccomp_notif) -> Result<Answer> {
        self.caller.switch_to(call);
        match Request::decode(&call.data, &self.caller)? {
            Request::Open(_, flags, _) if flags.contains(OFlags::PATH) => {
                return Ok(Answer::Continue);
            }
            Request::Open(at, flags, mode) => return self.open(&at, flags, mode),
            Request::Open2(at, how) => return self.openat2(&at, &how),
            Request::Create(at, new) => self.create(&at, &new)?,
            Request::Remove(at, flags) => self.remove(&at, flags)?,
            Request::Link(from, to) => self.link(&from, &to)?,
            Request::Rename(from, to, flags) => self.rename(&from, &to, flags)?,
            Request::Bind(socket, address) => self.bind(socket, &address)?,
            Request::Set(file, attribute) => self.set(&file, &attribute)?,
        }
        Ok(Answer::Done)
    }

    fn answer(&mut self, call: seccomp_notif, answer: Result<Answer>) {
        let (listener, run_it) = (&self.listener, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE);
        let sent = match answer {
            Ok(Answer::Done) => listener.reply(call.id, Ok(0), 0),
            Ok(Answer::Opened(opened)) => listener.reply_with(&call, opened),
            Ok(Answer::Later(fifo)) => return self.waiting.push((call, fifo)),
            Ok(Answer::Continue) => listener.reply(call.id, Ok(0), run_it),
            Err(error) => Err(error),
        };
        if let Err(error) = sent {
            let _caller_was_killed = listener.reply(call.id, Err(error), 0);
        }
    }
}

/// Sets this thread's effective capabilities, which apply only in the sandbox's user namespace.
/// Reading a caller's arguments always takes `SYS_PTRACE`. With no other, it has the server's rights.
fn use_capabilities(more: CapabilitySet) -> Result {
    let (effective, inheritable) = (more | CapabilitySet::SYS_PTRACE, CapabilitySet::empty());
    let permitted = effective | CapabilitySet::DAC_READ_SEARCH | caches::CAPABILITIES;
    set_capabilities(None, CapabilitySets { effective, permitted, inheritable })
}

/// Runs `work` with more capabilities.
fn with_capabilities<T>(more: CapabilitySet, work: impl FnOnce() -> T) -> Result<T> {
    use_capabilities(more)?;
    let result = work();
    if use_capabilities(CapabilitySet::empty()).is_err() {
        sys::exit(1);
    }
    Ok(result)
}

/// Opens a file that exists.
fn open(directory: impl AsFd, path: impl rustix::path::Arg, flags: OFlags) -> Result<OwnedFd> {
    rustix::fs::openat(directory, path, flags | OFlags::CLOEXEC, Mode::empty())
}

fn errno(error: impl Into<std::io::Error>) -> Errno {
    Errno::from_io_error(&error.into()).unwrap_or(Errno::IO)
}
