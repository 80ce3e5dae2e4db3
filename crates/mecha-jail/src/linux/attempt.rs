//! Harmless tries at what the filter refuses, for the probe to make from inside.
//!
//! Each succeeds in an unconfined process on a kernel that has the feature.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};

use super::sys::{self, checked};

fn close_new(fd: libc::c_long) {
    // SAFETY: the descriptor was made a moment ago, and nothing else knows it.
    unsafe { libc::close(fd as libc::c_int) };
}

/// Makes an io_uring instance.
pub fn io_uring() -> io::Result<()> {
    let mut params = [0u64; 15];
    // SAFETY: `params` has the 120 bytes of `struct io_uring_params`.
    checked(unsafe { libc::syscall(libc::SYS_io_uring_setup, 1, params.as_mut_ptr()) })
        .map(close_new)
}

/// Looks up the user's session keyring.
pub fn keyring() -> io::Result<()> {
    let (get_id, user_session) = (libc::KEYCTL_GET_KEYRING_ID, libc::KEY_SPEC_USER_SESSION_KEYRING);
    // SAFETY: this operation takes integers only.
    checked(unsafe { libc::syscall(libc::SYS_keyctl, get_id, user_session, 0) }).map(drop)
}

/// Makes a vsock socket, without connecting it.
pub fn vsock() -> io::Result<()> {
    // SAFETY: the call takes integers only.
    checked(unsafe { libc::socket(libc::AF_VSOCK, libc::SOCK_STREAM, 0) }).map(close_new)
}

/// Enters a new user namespace, in a child.
pub fn user_namespace() -> io::Result<()> {
    in_child(|| sys::unshare(rustix::thread::UnshareFlags::NEWUSER).is_ok())
}

/// Types one byte into `terminal`, which the caller has made for the purpose, in a child that takes
/// it as its controlling terminal.
pub fn type_into(terminal: BorrowedFd<'_>) -> io::Result<()> {
    in_child(|| {
        rustix::process::setsid().is_ok()
            && rustix::process::ioctl_tiocsctty(terminal).is_ok()
            // SAFETY: this request reads one byte.
            && unsafe { libc::ioctl(terminal.as_raw_fd(), libc::TIOCSTI, c"x".as_ptr()) } == 0
    })
}

/// Calls `getpid` through the 32-bit ABI, in a child.
pub fn foreign_abi() -> io::Result<()> {
    #[cfg(target_arch = "x86_64")]
    return in_child(|| {
        // Being killed for this should not leave a core file.
        let _dumps =
            rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable);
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
    let ended = rustix::process::waitpid(Some(child), rustix::process::WaitOptions::empty())?;
    match ended.and_then(|(_, status)| status.exit_status()) {
        Some(0) => Ok(()),
        _ => Err(io::ErrorKind::PermissionDenied.into()),
    }
}
