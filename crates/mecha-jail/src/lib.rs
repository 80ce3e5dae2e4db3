//! Linux namespaces, mounts, Landlock and seccomp: the helper behind mecha's native backend.
//!
//! This is an internal crate of mecha, and its API may change in any release. Use `mecha-launcher`.
//!
//! It holds all of the project's `unsafe` code, and no policy:
//! it is handed a [`Spec`] over a control socket and carries it out, in three processes.
//!
//! | process | file | job |
//! |---|---|---|
//! | warden | `linux/warden.rs` | makes the namespaces; stays outside the PID namespace and keeps guards in place; its thread in `linux/supervisor/` makes the server's calls on files |
//! | PID 1 | `linux/pid1.rs` | builds the root, drops privileges, reaps, and exits at the socket's EOF |
//! | server | `linux/server.rs` | enters Landlock and executes the program |
#![allow(unsafe_code, reason = "this crate is where the project's unsafe code lives")]

mod before_main;
mod error;
pub mod filter;
#[cfg(target_os = "linux")]
mod linux;
mod spec;
pub mod wire;

pub use error::{SetupError, Step};
#[cfg(target_os = "linux")]
pub use linux::supervisor::availability::can_supervise;
#[cfg(target_os = "linux")]
pub use linux::{
    ahead::prefork, attempt, landlock::kernel_abi as landlock_abi, subreaper, warden::run,
};
pub use spec::{Enforced, Entry, Ids, Op, Reply, Request, Restriction, Role, Spec};

/// There is no supervisor on this system.
#[cfg(not(target_os = "linux"))]
pub fn can_supervise() -> Result<(), &'static str> {
    Err("it needs Linux")
}

/// There is no helper to fork on this system.
#[cfg(not(target_os = "linux"))]
pub fn prefork(_: Role) -> std::io::Result<(rustix::process::Pid, std::os::unix::net::UnixStream)> {
    Err(std::io::ErrorKind::Unsupported.into())
}
