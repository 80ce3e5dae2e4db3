//! Seccomp's notification descriptor: `seccomp_unotify(2)`.

use std::os::fd::{AsRawFd, OwnedFd};

use libc::{seccomp_notif, seccomp_notif_addfd, seccomp_notif_resp};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::OFlags;
use rustix::io::Errno;
use rustix::process::Pid;
use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

use super::{Result, errno};

nix::ioctl_write_int_bad!(set_flags, libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS);
nix::ioctl_read_bad!(receive, libc::SECCOMP_IOCTL_NOTIF_RECV, seccomp_notif);
nix::ioctl_write_ptr_bad!(id_valid, libc::SECCOMP_IOCTL_NOTIF_ID_VALID, u64);
nix::ioctl_write_ptr_bad!(send, libc::SECCOMP_IOCTL_NOTIF_SEND, seccomp_notif_resp);
nix::ioctl_write_ptr_bad!(add_fd, libc::SECCOMP_IOCTL_NOTIF_ADDFD, seccomp_notif_addfd);

/// Wakes each side on the core of the other, which is about to sleep. From Linux 6.6.
const SYNC_WAKE_UP: libc::c_int = 1;

/// A file that the supervisor has opened for a caller.
pub(super) struct Opened {
    pub(super) file: OwnedFd,
    pub(super) flags: OFlags,
    /// Whether the supervisor must close its copy before the caller resumes. A program cannot be
    /// executed while it is open for writing, and a FIFO counts its readers and writers.
    pub(super) close_first: bool,
}

pub(super) struct Listener {
    fd: OwnedFd,
    /// The cores that this thread may use, if there are several and the kernel has [`SYNC_WAKE_UP`].
    cores: Option<CpuSet>,
}

impl Listener {
    pub(super) fn new(fd: OwnedFd) -> Self {
        // SAFETY: this request takes an integer.
        let is_sync = unsafe { set_flags(fd.as_raw_fd(), SYNC_WAKE_UP) }.is_ok();
        Self { fd, cores: sched_getaffinity(None).ok().filter(|all| is_sync && all.count() > 1) }
    }

    /// The next call, or `None` if none came in time or it was withdrawn. The error is `SRCH` once
    /// the sandbox has no process left.
    pub(super) fn receive(&self, timeout: Option<Timespec>) -> Result<Option<seccomp_notif>> {
        if let Some(timeout) = timeout
            && !self.poll(timeout)?
        {
            return Ok(None);
        }
        // SAFETY: all zeroes is a valid `seccomp_notif`, and what the kernel asks for.
        let mut call = unsafe { std::mem::zeroed() };
        // SAFETY: this request writes one `seccomp_notif`.
        match unsafe { receive(self.fd.as_raw_fd(), &mut call) }.map_err(errno) {
            Err(Errno::NOENT | Errno::INTR) => self.poll(Timespec::default()).map(|_| None),
            result => result.map(|_| Some(call)),
        }
    }

    /// Whether a call can be received.
    fn poll(&self, timeout: Timespec) -> Result<bool> {
        let mut fds = [PollFd::new(&self.fd, PollFlags::IN)];
        rustix::io::retry_on_intr(|| rustix::event::poll(&mut fds, Some(&timeout)))?;
        match fds[0].revents() {
            events if events.contains(PollFlags::HUP) => Err(Errno::SRCH),
            events => Ok(events.contains(PollFlags::IN)),
        }
    }

    pub(super) fn is_waiting(&self, id: u64) -> bool {
        // SAFETY: this request reads one `u64`.
        unsafe { id_valid(self.fd.as_raw_fd(), &id) }.is_ok()
    }

    /// Ends a call with this result. With the flag `CONTINUE`, the kernel runs it instead.
    pub(super) fn reply(&self, id: u64, result: Result<i64>, flags: libc::c_ulong) -> Result {
        let error = result.err().map_or(0, |error| -error.raw_os_error());
        let reply = seccomp_notif_resp { id, val: result.unwrap_or(0), error, flags: flags as u32 };
        // SAFETY: this request reads one `seccomp_notif_resp`.
        unsafe { send(self.fd.as_raw_fd(), &reply) }.map(drop).map_err(errno)
    }

    /// Ends a call with a new descriptor of the caller's for this file.
    pub(super) fn reply_with(&self, call: &seccomp_notif, opened: Opened) -> Result {
        let (id, Opened { file, flags, close_first }) = (call.id, opened);
        let same_core = self.cores.as_ref().and_then(|own| SameCoreGuard::new(call, own));
        // The caller runs none of its own code before the reply, so it never sees that restriction.
        let replies_later = close_first || same_core.is_some();
        let request = seccomp_notif_addfd {
            id,
            flags: if replies_later { 0 } else { libc::SECCOMP_ADDFD_FLAG_SEND as u32 },
            srcfd: file.as_raw_fd().cast_unsigned(),
            newfd: 0,
            newfd_flags: (flags & OFlags::CLOEXEC).bits(),
        };
        // SAFETY: this request reads one `seccomp_notif_addfd`.
        let number = unsafe { add_fd(self.fd.as_raw_fd(), &request) }.map_err(errno)?;
        drop((file, same_core));
        if replies_later { self.reply(id, Ok(number.into()), 0) } else { Ok(()) }
    }
}

/// Keeps a waiting caller and this thread on the present core.
///
/// [`SYNC_WAKE_UP`] does not apply to adding a descriptor, for which the two wake each other once
/// more. Each `open` would move the caller to an idle core, which has to wake up and has cold caches.
struct SameCoreGuard<'a> {
    caller: Pid,
    callers_cores: CpuSet,
    own_cores: &'a CpuSet,
}

impl<'a> SameCoreGuard<'a> {
    fn new(call: &seccomp_notif, own_cores: &'a CpuSet) -> Option<Self> {
        let (caller, core) = (Pid::from_raw(call.pid.cast_signed())?, sched_getcpu());
        let callers_cores = sched_getaffinity(Some(caller)).ok().filter(|all| all.is_set(core))?;
        let mut here = CpuSet::new();
        here.set(core);
        sched_setaffinity(Some(caller), &here).ok()?;
        let _only_slower_without = sched_setaffinity(None, &here);
        Some(Self { caller, callers_cores, own_cores })
    }
}

impl Drop for SameCoreGuard<'_> {
    fn drop(&mut self) {
        let _caller_was_killed = sched_setaffinity(Some(self.caller), &self.callers_cores);
        let _cores_were_taken_away = sched_setaffinity(None, self.own_cores);
    }
}
