//! What this host's kernel can enforce.

use std::io::{self, IoSliceMut};
use std::os::fd::AsRawFd;

use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use rustix::process::{PidfdFlags, PidfdGetfdFlags, getpid, pidfd_getfd, pidfd_open};
use rustix::thread::{SecureComputingMode, secure_computing_mode};

use crate::context::{Call, SysResult};
use crate::enforce::{bpf, seccomp, sys};

/// The newest Landlock ABI that the ruleset uses anything of.
const MAX_LANDLOCK_ABI: u32 = 9;

/// The Landlock ABI that can be enforced here, or 0.
pub fn landlock_abi() -> u32 {
    let (null, get_version) = (std::ptr::null::<u8>(), 1_u32);
    // SAFETY: with this flag the call takes a null pointer and a size of zero.
    let abi =
        unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, null, 0usize, get_version) };
    u32::try_from(abi).unwrap_or(0).min(MAX_LANDLOCK_ABI)
}

/// Whether the seccomp supervisor can run here, and if not, why.
pub fn can_supervise() -> Result<(), &'static str> {
    if !sys::supports_seccomp_flags(seccomp::LISTENER) {
        return Err("it needs Linux 5.19 or later");
    }
    if std::fs::read("/proc/sys/kernel/yama/ptrace_scope").is_ok_and(|it| it.starts_with(b"3")) {
        return Err("kernel.yama.ptrace_scope is 3");
    }
    let own = std::fs::read_link("/proc/self").ok();
    if own.is_none_or(|id| *id != *std::process::id().to_string()) {
        return Err("/proc belongs to another PID namespace");
    }
    if secure_computing_mode() == Ok(SecureComputingMode::Disabled) {
        return read_own_process().map_err(|_| "this kernel cannot read a process's memory");
    }
    // A filter cannot be removed again, so a short-lived thread tries to install one.
    let trial = std::thread::Builder::new().spawn(|| {
        read_own_process().map_err(|_| "a seccomp filter of the host's refuses what it needs")?;
        install_listener().map_err(|_| "the host has a seccomp listener already")
    });
    trial.ok().and_then(|thread| thread.join().ok()).unwrap_or(Err("no thread can be started"))
}

/// Copies a descriptor and a byte of memory, as the supervisor does from a caller.
fn read_own_process() -> io::Result<()> {
    let (id, byte) = (getpid(), RemoteIoVec { base: b"x".as_ptr().addr(), len: 1 });
    let pidfd = pidfd_open(id, PidfdFlags::empty())?;
    pidfd_getfd(&pidfd, pidfd.as_raw_fd(), PidfdGetfdFlags::empty())?;
    let id = nix::unistd::Pid::from_raw(id.as_raw_pid());
    Ok(process_vm_readv(id, &mut [IoSliceMut::new(&mut [0])], &[byte]).map(drop)?)
}

/// Gives this thread a listener that is sent no call. A thread can have only one.
fn install_listener() -> SysResult {
    rustix::thread::set_no_new_privs(true).call("prctl")?;
    sys::seccomp(&bpf::assemble(&[], &[])?, seccomp::LISTENER).map(drop)
}
