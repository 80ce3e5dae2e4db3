//! Harmless attempts at calls that the seccomp filter refuses, which the probe makes from inside.
//!
//! Each succeeds in an unconfined process on a kernel that has the feature.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use nix::errno::Errno;
use rustix::net::{AddressFamily, SocketType};
use rustix::process::{self, WaitOptions};

use crate::enforce::sys;

/// Makes an io_uring instance.
pub fn io_uring() -> io::Result<()> {
    let mut params = [0u64; 15];
    // SAFETY: `params` has the 120 bytes of `struct io_uring_params`.
    let fd = Errno::result(unsafe { libc::syscall(libc::SYS_io_uring_setup, 1, &mut params) })?;
    // SAFETY: the descriptor is new, and nothing else knows it.
    drop(unsafe { OwnedFd::from_raw_fd(fd as libc::c_int) });
    Ok(())
}

/// Looks up the user's session keyring.
pub fn keyring() -> io::Result<()> {
    let (get_id, user_session) = (libc::KEYCTL_GET_KEYRING_ID, libc::KEY_SPEC_USER_SESSION_KEYRING);
    // SAFETY: this operation takes integers only.
    Errno::result(unsafe { libc::syscall(libc::SYS_keyctl, get_id, user_session, 0) })?;
    Ok(())
}

/// Makes a vsock socket, without connecting it.
pub fn vsock() -> io::Result<()> {
    Ok(rustix::net::socket(AddressFamily::VSOCK, SocketType::STREAM, None).map(drop)?)
}

/// Enters a new user namespace, in a child.
pub fn user_namespace() -> io::Result<()> {
    in_child(|| nix::sched::unshare(nix::sched::CloneFlags::CLONE_NEWUSER).is_ok())
}

/// Types one byte into `terminal`, which the caller has made for the purpose, in a child that takes
/// it as its controlling terminal.
pub fn type_into(terminal: BorrowedFd<'_>) -> io::Result<()> {
    nix::ioctl_write_ptr_bad!(tiocsti, libc::TIOCSTI, u8);
    in_child(|| {
        process::setsid().is_ok()
            && process::ioctl_tiocsctty(terminal).is_ok()
            // SAFETY: this request reads one byte.
            && unsafe { tiocsti(terminal.as_raw_fd(), &b'x') }.is_ok()
    })
}

/// Calls `getpid` through the 32-bit ABI, in a child.
pub fn foreign_abi() -> io::Result<()> {
    #[cfg(target_arch = "x86_64")]
    return in_child(|| {
        // Being killed for this should not leave a core file.
        let _dumps = process::set_dumpable_behavior(process::DumpableBehavior::NotDumpable);
        let mut result: i32 = 20;
        // SAFETY: call 20 of that ABI takes no argument, and changes only the registers named.
        unsafe {
            std::arch::asm!("int 0x80", inout("eax") result, out("r8") _, out("r9") _, out("r10") _, out("r11") _);
        }
        result > 0
    });
    #[cfg(not(target_arch = "x86_64"))]
    Err(io::ErrorKind::Unsupported.into())
}

/// `attempt` must make system calls only, since the caller may have other threads.
fn in_child(attempt: impl FnOnce() -> bool) -> io::Result<()> {
    let Some(child) = sys::fork().map_err(|failed| failed.errno)? else {
        sys::exit(i32::from(!attempt()))
    };
    let ended = process::waitpid(Some(child), WaitOptions::empty())?;
    match ended.and_then(|(_, status)| status.exit_status()) {
        Some(0) => Ok(()),
        _ => Err(io::ErrorKind::PermissionDenied.into()),
    }
}
