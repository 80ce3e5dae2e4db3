//! The allowlist: a confined server's only way to the network.
//!
//! This is an internal crate of mecha, and its API may change in any release. Use `mecha-launcher`.
//!
//! It runs on the host, on sockets that were opened inside the server's network namespace, where
//! every address leads to loopback. A server names a host to the HTTP proxy, or looks it up (`dns`)
//! and connects to the answer. Either way the connection passes `rules` (is the host allowed?) and
//! `route` (are its addresses, and is there an upstream proxy?) before anything is connected. Then
//! `inspect` checks the host names in what the server sends.
//!
//! ```
//! let rules = mecha_egress::Rules::parse(&["*.example.com".into(), "localhost:5432".into()])?;
//! assert_eq!(rules.ports(), [80, 443, 5432]);
//! # Ok::<(), mecha_egress::RuleError>(())
//! ```
#![forbid(unsafe_code)]

mod address;
mod answers;
mod budget;
mod connection;
mod dial;
mod dns;
mod error;
#[cfg(fuzzing)]
pub mod fuzzing;
mod http;
mod inspect;
mod intercept;
mod machine;
mod proxy;
mod refusal;
mod relay;
mod report;
mod resolve;
mod route;
mod rules;
mod shared;
mod sockets;
mod target;
mod upstream;

pub use address::restricted;
pub use error::RuleError;
pub use intercept::{Destination, Intercepted, Interceptor, Serving, Transport};
pub use proxy::Proxy;
pub use refusal::Refusal;
pub use report::{Answer, Connection, RefusalHandler};
pub use rules::Rules;
pub use sockets::Sockets;

/// Property tests that try the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, cases: 1024, ..Default::default() }
}
