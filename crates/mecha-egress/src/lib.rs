//! The allowlisting proxy: a confined server's only way to the network.
//!
//! This is an internal crate of mecha, and its API may change in any release. Use `mecha-launcher`.
//!
//! It runs on the host and accepts on listeners that were opened inside the server's network
//! namespace. A connection passes `rules` (is the host allowed?), then `route` (are its addresses,
//! and is there an upstream proxy?), and only then is anything connected.
//!
//! ```
//! let rules = mecha_egress::Rules::parse(&["*.example.com".into(), "localhost:5432".into()])?;
//! assert_eq!(rules.forwarded_ports(), [5432]);
//! # Ok::<(), mecha_egress::RuleError>(())
//! ```
#![forbid(unsafe_code)]

mod address;
mod connection;
mod dial;
mod error;
#[cfg(fuzzing)]
pub mod fuzzing;
mod http;
mod proxy;
mod refusal;
mod relay;
mod report;
mod resolve;
mod route;
mod rules;
mod target;
mod upstream;

pub use address::restricted;
pub use error::RuleError;
pub use proxy::Proxy;
pub use report::Connection;
pub use rules::Rules;

/// Property tests that try the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, cases: 1024, ..Default::default() }
}
