//! Test MCP servers, the agents that use them, and their confinement.
//!
//! | to | use |
//! |---|---|
//! | start a server confined in a temporary workspace, and call its tools | [`start`], [`TestServer`] |
//! | assert a contract, or a snapshot of its tools | [`TestServer::assert_contract`], [`TestServer::assert_snapshot`] |
//! | give an agent a server that is slow, crashes, drifts or answers ahead | [`scripted`] |
//! | skip a test where a backend is missing, and require it in CI | [`backends`], [`skip()`] |
//! | show what a policy stops | [`suite`] |
//! | run a program as a throwaway user | [`Scene`], [`ran()`], [`wait`], [`Loopback`] |
//!
//! A program that links this crate is its own sandbox helper, probe and scripted server, even under
//! `cargo test`, where no `main` calls `mecha::sandbox::init()`.
//!
//! What cannot be set up fails the test with a panic. [`suite`] and [`check`], which programs use
//! too, return errors.
#![forbid(unsafe_code)]

pub mod backends;
pub mod check;
mod loopback;
mod probe;
mod ran;
mod running;
mod scene;
pub mod scripted;
mod server;
mod skip;
mod snapshot;
pub mod suite;
pub mod wait;

pub use loopback::Loopback;
pub use ran::{Ran, assert_has, printed, ran};
pub use running::Running;
pub use scene::Scene;
pub use server::{TestServer, start};
pub use skip::{or_skip, skip};

mecha_jail::before_main!(init);

/// Takes on the role of helper, probe or scripted server if this process was started as one, and
/// otherwise returns.
///
/// It runs before `main` by itself. Call it from `main` as well where the C library does not show
/// a program its arguments that early, as musl does not.
pub fn init() {
    let mut args = std::env::args_os().skip(1);
    match args.next().as_ref().and_then(|role| role.to_str()) {
        Some(probe::ROLE) => std::process::exit(probe::serve().map_or(1, |()| 0)),
        Some(scripted::ROLE) => {
            std::process::exit(scripted::play(args.next().unwrap_or_default().as_ref()))
        }
        _ => mecha::sandbox::init(),
    }
}
