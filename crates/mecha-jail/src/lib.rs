//! Linux namespaces, mounts, Landlock and seccomp: the helper behind mecha's native backend.
//!
//! This is an internal crate of mecha, and its API may change in any release. Use `mecha-launcher`.
//!
//! It holds all of the project's `unsafe` code, and no policy: it receives a [`Spec`] over a control
//! socket and carries it out. All that confines a server is in `enforce/` and in [`filter`].
//!
//! Under the seccomp supervisor, a call on an ordinary file ends as it would unconfined, except
//! that:
//!
//! - a signal handler without `SA_RESTART` can make `mkdir` and its like fail with `EINTR`, having
//!   done nothing, on a kernel without `SECCOMP_FILTER_FLAG_RESTART_BEFORE_RECV`;
//! - `access` calls a protected file writable, and `stat` gives a secret file's real size;
//! - `getsockname` gives only the last name of a Unix socket that was bound outside `/tmp`;
//! - opening a terminal does not make it the controlling one, which takes `TIOCSCTTY`;
//! - a non-dumpable process gets `EACCES` for `/proc/self/fd` and `/dev/stderr`;
//! - Landlock and seccomp listeners seem to be missing, and a crash leaves no core file.
#![allow(unsafe_code, reason = "this crate is where the project's unsafe code lives")]

#[cfg(target_os = "linux")]
pub mod attempt;
#[cfg(target_os = "linux")]
mod availability;
mod before_main;
#[cfg(target_os = "linux")]
mod context;
#[cfg(target_os = "linux")]
mod enforce;
mod error;
pub mod filter;
#[cfg(target_os = "linux")]
mod network;
#[cfg(target_os = "linux")]
mod prefork;
#[cfg(target_os = "linux")]
mod remount;
mod spec;
#[cfg(target_os = "linux")]
pub mod subreaper;
pub mod wire;

pub use error::{SetupError, Step};
pub use spec::{Enforced, Entry, Ids, Op, Reply, Request, Restriction, Role, Spec};
#[cfg(target_os = "linux")]
pub use {
    availability::can_supervise, availability::landlock_abi, enforce::monitor::run,
    network::open_network, prefork::prefork,
};

/// There is no seccomp supervisor on this system.
#[cfg(not(target_os = "linux"))]
pub fn can_supervise() -> Result<(), &'static str> {
    Err("it needs Linux")
}

/// There is no helper to fork on this system.
#[cfg(not(target_os = "linux"))]
pub fn prefork(_: Role) -> std::io::Result<(rustix::process::Pid, std::os::unix::net::UnixStream)> {
    Err(std::io::ErrorKind::Unsupported.into())
}

/// There is no network namespace on this system.
#[cfg(not(target_os = "linux"))]
pub fn open_network(_: &[u16]) -> Result<Vec<std::os::fd::OwnedFd>, SetupError> {
    Err(SetupError {
        step: Step::Network,
        subject: None,
        call: "socket".into(),
        errno: libc::ENOSYS,
    })
}
