//! The system calls that neither `rustix` nor `nix` wraps safely.

use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::{io, ptr};

use libc::{c_long, c_ulong, syscall};
use nix::errno::Errno;
use nix::sched::CloneFlags;
use nix::sys::signal::{SIGCHLD, SigHandler, SigSet};
use rustix::mount::MountAttrFlags;
use rustix::process::Pid;

use crate::context::{Call, SysResult};

/// Forks. The parent gets the child's id, and the child `None`.
pub(crate) fn fork() -> SysResult<Option<Pid>> {
    // SAFETY: the caller is a fresh process that has started no threads, so no lock is held across
    // the fork. Where its `main` made an idle thread pool first, the C library's fork handlers keep
    // the allocator usable, and the child takes no other lock.
    Ok(match unsafe { nix::unistd::fork() }.call("fork")? {
        nix::unistd::ForkResult::Parent { child } => Pid::from_raw(child.as_raw()),
        nix::unistd::ForkResult::Child => None,
    })
}

/// The same with `CLONE_PARENT` or `CLONE_NEWPID`, in a process that has one thread.
pub(crate) fn fork_with(flag: CloneFlags) -> SysResult<Option<Pid>> {
    let flags = c_long::from(flag.bits() | libc::SIGCHLD);
    // SAFETY: with no stack and no pointers this is a fork. The caller has one thread, so the C
    // library's fork handlers would have nothing to do. The thread id that it caches goes stale,
    // which only signals to oneself and locks between processes would read.
    let pid = unsafe { syscall(libc::SYS_clone, flags, 0usize, 0usize, 0usize, 0usize) };
    Errno::result(pid).call("clone").map(|pid| Pid::from_raw(pid as libc::pid_t))
}

/// Runs `child` in a new process that shares this one's memory, which saves copying it. Returns
/// once that process has executed a program or exited. Descriptors are not shared.
pub(super) fn vfork(child: impl FnMut() -> isize) -> SysResult<Pid> {
    let (mut stack, flags) = (vec![0; 256 << 10], CloneFlags::CLONE_VM | CloneFlags::CLONE_VFORK);
    // SAFETY: the only thread of this process is suspended for as long as the child runs in its
    // memory, so that is no more than a call on another stack. No signal has a handler.
    let pid = unsafe { nix::sched::clone(Box::new(child), &mut stack, flags, Some(libc::SIGCHLD)) };
    Pid::from_raw(pid.call("clone")?.as_raw()).ok_or(Errno::ESRCH).call("clone")
}

/// Exits without running the exit handlers of the embedding program.
pub(crate) fn exit(code: i32) -> ! {
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(code) }
}

/// Closes every descriptor above standard error. Call it before opening any.
pub(crate) fn close_inherited() -> SysResult {
    // SAFETY: the helper owns none yet, and never returns to the code that might.
    let result = unsafe { syscall(libc::SYS_close_range, 3, u32::MAX, 0) };
    Errno::result(result).call("close_range").map(drop)
}

/// Adds `attributes` to a mount, and to those below it if `recursive`. It also makes them private,
/// so that nothing mounted on them later can reach the host.
pub(super) fn mount_setattr(mount: impl AsFd, add: MountAttrFlags, recursive: bool) -> SysResult {
    // `struct mount_attr`: attr_set, attr_clr, propagation (`MS_PRIVATE`), userns_fd.
    let attr: [u64; 4] = [add.bits().into(), 0, 1 << 18, 0];
    let (fd, path, size) = (mount.as_fd().as_raw_fd(), c"".as_ptr(), size_of_val(&attr));
    let flags = libc::AT_EMPTY_PATH | if recursive { libc::AT_RECURSIVE } else { 0 };
    // SAFETY: the path and `attr` outlive the call, and the size is that of `attr`.
    let result = unsafe { syscall(libc::SYS_mount_setattr, fd, path, flags, &attr, size) };
    Errno::result(result).call("mount_setattr").map(drop)
}

pub(crate) fn block_signals() {
    let _cannot_fail = SigSet::all().thread_set_mask();
}

/// Gives every signal its default action. The server would inherit an ignored one, and with SIGCHLD
/// ignored its status would be lost.
pub(super) fn reset_signal_actions() {
    // The kernel's `sigaction` for `SIG_DFL`, with no flag and an empty mask.
    let (action, none) = ([0_u64; 4], ptr::null_mut::<u8>());
    // The C library's wrapper refuses the two signals that its own `posix_spawn` leaves ignored.
    for signal in 1..=libc::SIGRTMAX() {
        // SAFETY: `action` is live and as large as the kernel reads, and runs no code of ours. The
        // call fails harmlessly for SIGKILL and SIGSTOP.
        unsafe { syscall(libc::SYS_rt_sigaction, signal, &action, none, size_of::<u64>()) };
    }
}

/// Resets SIGCHLD, which the parent may have ignored or blocked. Children would then exit
/// unnoticed, and their ids be reused.
pub(crate) fn reset_sigchld() {
    // SAFETY: the default action runs no code of ours, and the previous handler is not called.
    let _previous = unsafe { nix::sys::signal::signal(SIGCHLD, SigHandler::SigDfl) };
    let _cannot_fail = SigSet::from(SIGCHLD).thread_unblock();
}

/// Installs a seccomp filter on this thread and all that it starts. Returns its listener, if
/// `flags` ask for one.
pub(crate) fn seccomp(program: &[libc::sock_filter], flags: c_ulong) -> SysResult<Option<OwnedFd>> {
    let len = u16::try_from(program.len()).map_err(io::Error::other).call("seccomp")?;
    let program = libc::sock_fprog { len, filter: program.as_ptr().cast_mut() };
    // SAFETY: the kernel only reads `len` instructions, and copies them before it returns.
    let fd = unsafe { syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program) };
    let fd = Errno::result(fd).call("seccomp")? as libc::c_int;
    let has_listener = flags & libc::SECCOMP_FILTER_FLAG_NEW_LISTENER != 0;
    // SAFETY: with that flag the result is a new descriptor.
    Ok(has_listener.then(|| unsafe { OwnedFd::from_raw_fd(fd) }))
}

/// Whether the kernel would install a filter with these flags.
pub(crate) fn supports_seccomp_flags(flags: c_ulong) -> bool {
    let null = ptr::null::<u8>();
    // SAFETY: the kernel checks the flags, and then fails on the null pointer.
    let result = unsafe { syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, null) };
    Errno::result(result) == Err(Errno::EFAULT)
}

/// Binds a socket to an address of any family, byte for byte.
pub(super) fn bind(socket: &OwnedFd, address: &[u8]) -> nix::Result<()> {
    let (start, length) = (address.as_ptr().cast(), address.len() as libc::socklen_t);
    // SAFETY: the kernel copies `length` bytes, at any alignment.
    Errno::result(unsafe { libc::bind(socket.as_raw_fd(), start, length) }).map(drop)
}

/// Restricts this process, and all that it starts, to a Landlock ruleset.
pub(super) fn landlock_restrict_self(ruleset: &OwnedFd) -> SysResult {
    // SAFETY: the call takes no pointer.
    let result = unsafe { syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0) };
    Errno::result(result).call("landlock_restrict_self").map(drop)
}
