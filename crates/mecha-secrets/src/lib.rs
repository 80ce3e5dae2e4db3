//! `--secret`: a server holds a stand-in for a credential, and only the host gets the real value.
//!
//! This is an internal crate of mecha, and its API may change in any release. Use `mecha-launcher`.
//!
//! | module | job |
//! |---|---|
//! | `settings` | takes the real values out of a plan, and refuses those that cannot be swapped |
//! | `stand_in` | makes a random value of the same shape |
//! | `authority`, [`trust`] | this launch's CA, and the files and variables by which clients trust it |
//! | `connection` | ends the server's TLS, starts its own to the origin, and joins the two as HTTP/1 |
//! | `request`, `swap` | which requests pass, and where in one the real value goes |
//! | `reply`, `websocket` | which replies pass; all of each goes through `scrub` |
//! | `scrub` | finds the real value in a stream, in each spelling |
#![forbid(unsafe_code)]

mod authority;
mod connection;
mod reply;
mod request;
mod scrub;
mod settings;
mod stand_in;
mod swap;
mod swapper;
pub mod trust;
mod warnings;
mod websocket;

pub use settings::Settings;
pub use swapper::Swapper;

/// Property tests that try the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, cases: 256, ..Default::default() }
}
