//! Servers that are reached over HTTP.

use std::fmt;
use std::sync::Arc;

use mecha_config::McpServerConfig;
use mecha_env::HostEnv;
use mecha_mcp::McpError;
pub use mecha_mcp::remote::Authorizer;

/// A remote server's URL with the values of its headers.
#[derive(Clone)]
pub struct Endpoint(pub(crate) mecha_mcp::remote::Endpoint);

impl Endpoint {
    /// Checks `server.remote` and takes its headers' values from `env`. With `oauth` set, tokens
    /// come from the user's stored login. It connects to nothing.
    pub fn resolve(server: &McpServerConfig, env: &HostEnv) -> Result<Self, McpError> {
        let endpoint = Self(mecha_mcp::remote::Endpoint::resolve(server, env)?);
        if server.remote.as_ref().is_some_and(|remote| remote.oauth.is_some()) {
            return Ok(endpoint.with_authorizer(stored_login(server, env)?));
        }
        Ok(endpoint)
    }

    /// Takes bearer tokens from `authorizer`.
    #[must_use]
    pub fn with_authorizer(self, authorizer: Arc<dyn Authorizer>) -> Self {
        Self(self.0.with_authorizer(authorizer))
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// It is refreshed, and nobody is ever asked for a new one.
#[cfg(feature = "oauth")]
fn stored_login(server: &McpServerConfig, env: &HostEnv) -> Result<Arc<dyn Authorizer>, McpError> {
    Ok(Arc::new(mecha_oauth::Login::new(server, env, mecha_oauth::Store::user(env)?)?))
}

#[cfg(not(feature = "oauth"))]
fn stored_login(server: &McpServerConfig, _: &HostEnv) -> Result<Arc<dyn Authorizer>, McpError> {
    let label = mecha_env::inert_line(server.label());
    let message = format!("server {label:?} has `oauth` set, which needs the `oauth` feature");
    Err(McpError::new(mecha_mcp::McpErrorKind::Policy, message))
}

#[cfg(all(test, not(feature = "oauth")))]
mod tests {
    use mecha_config::Remote;

    use super::*;

    #[test]
    fn a_login_needs_its_feature() {
        let (url, oauth) = ("https://127.0.0.1/mcp".into(), Some(Default::default()));
        let remote = Some(Remote { url, oauth, ..Default::default() });
        let server = McpServerConfig { remote, ..Default::default() };
        let error = Endpoint::resolve(&server, &HostEnv::default()).unwrap_err();
        assert!(error.to_string().contains("`oauth` feature"), "{error}");
    }
}
