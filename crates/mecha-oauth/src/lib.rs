//! Logging in to remote servers with OAuth.
//!
//! The flow is written by hand: most of it is MCP's discovery, registration and SSRF checks, which
//! the `oauth2` crate leaves to its caller.
//!
//! This is an internal crate of mecha, and its API may change in any release. Use `mecha-launcher`.
#![forbid(unsafe_code)]

mod authorizer;
mod bearer;
mod callback;
mod consent;
mod discovery;
mod fetch;
mod login;
mod record;
mod registration;
mod ssrf;
mod store;
mod tokens;

use mecha_mcp::{McpError, McpErrorKind};

pub use self::consent::UserAgent;
pub use self::login::{LoggedOut, Login};
pub use self::store::{Kept, Store};

/// A step of OAuth was refused, by the other side or by a check of ours.
fn refusal(why: impl Into<String>) -> McpError {
    McpError::new(McpErrorKind::Unauthorized, why.into())
}

/// Quotes another party's text, which must not hold a secret of ours.
fn quote(words: &str) -> String {
    format!("{:?}", mecha_env::inert_line(words).chars().take(200).collect::<String>())
}

/// Property tests that try the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, ..Default::default() }
}
