//! Logging in to remote servers with OAuth.
//!
//! A server whose config has `oauth` gets the user's stored login without any code. To log in from
//! your own program, and to be asked for more scopes as they are needed, bring a [`UserAgent`]:
//!
//! ```no_run
//! # use std::sync::Arc;
//! # use mecha_config::McpServerConfig;
//! # use mecha_env::HostEnv;
//! # use mecha_mcp::{Client, McpError, remote::Endpoint, tool::async_trait};
//! # use mecha_mcp::oauth::{Login, Store, UserAgent};
//! struct Print;
//!
//! #[async_trait]
//! impl UserAgent for Print {
//!     async fn open(&self, url: &str) -> Result<(), McpError> {
//!         eprintln!("To log in, open {url}");
//!         Ok(())
//!     }
//! }
//!
//! # async fn run(server: McpServerConfig) -> Result<(), McpError> {
//! let env = HostEnv::current();
//! let login = Login::new(&server, &env, Store::user(&env)?)?.with_user_agent(Arc::new(Print));
//! let endpoint = Endpoint::resolve(&server, &env)?.with_authorizer(Arc::new(login));
//! let client = Client::reach(endpoint, &server, None).await?;
//! # Ok(())
//! # }
//! ```

// The flow is written by hand: most of it is MCP's discovery, registration and SSRF checks, which
// the `oauth2` crate leaves to its caller.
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

use std::sync::Arc;

use mecha_config::McpServerConfig;
use mecha_env::HostEnv;

pub use self::consent::UserAgent;
pub use self::login::{LoggedOut, Login};
pub use self::store::{Kept, Store};
use crate::remote::Authorizer;
use crate::{McpError, McpErrorKind};

/// The user's stored login for `server`. It is refreshed, and nobody is ever asked for a new one.
pub(crate) fn stored_login(
    server: &McpServerConfig,
    env: &HostEnv,
) -> Result<Arc<dyn Authorizer>, McpError> {
    Ok(Arc::new(Login::new(server, env, Store::user(env)?)?))
}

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
