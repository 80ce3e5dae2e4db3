//! The Docker backend on a real engine, through the library and the built `mecha-run`. The engine is
//! watched with the `docker` program.
#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used, clippy::panic, reason = "a test that cannot be set up has failed")]

mod engines;
mod images;
mod inside;
mod lifetime;
mod limits;
mod logs;
mod mock;
mod published;
mod pull;
mod registry;
mod run;
mod site;
mod swaps;
