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
//! With `test-kit`, a program that links this crate is its own sandbox helper, probe and scripted server, even under
//! `cargo test`, where no `main` calls `mecha::sandbox::init()`.
//!
//! What cannot be set up fails the test with a panic. [`suite`] and [`check`], which programs use
//! too, return errors. Everything else needs the default feature `test-kit`. A program that ships
//! turns that off, so that nothing runs before its `main`, and calls `mecha::sandbox::init()` and
//! [`suite::init`] itself.
#![forbid(unsafe_code)]

pub mod check;
#[cfg(feature = "test-kit")]
mod kit;
mod probe;
pub mod suite;

#[cfg(feature = "test-kit")]
pub use kit::*;
