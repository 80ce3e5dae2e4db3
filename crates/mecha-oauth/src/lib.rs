//! Logging in to remote servers with OAuth.
//!
//! The flow is written by hand: most of it is MCP's discovery, registration and SSRF checks, which
//! the `oauth2` crate leaves to its caller.
//!
//! This is an internal crate of mecha, and its API may change in any release. Use `mecha-launcher`.
//!
//! It is stricter than the TypeScript SDK 2.6.0 in these ways:
//!
//! | mecha | because |
//! |---|---|
//! | never skips the check of the issuer's name | `issuer` accepts one other name, and no more |
//! | refuses http on `NAME.localhost` | DNS may answer for such a name |
//! | sends `resource` even without resource metadata | a token should be good for one server |
//! | fails if that metadata gets a 408, 429 or 5xx | an outage must not change the issuer |
//! | looks for it without the URL's query | the query may hold a key |
//! | follows no redirect of the token endpoint | secrets go only to the recorded endpoint |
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
