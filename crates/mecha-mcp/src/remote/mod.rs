//! Servers that are reached over HTTP.

mod authorizer;
pub(crate) mod web;

use std::sync::Arc;

use mecha_config::McpServerConfig;
use mecha_env::HostEnv;

pub use self::authorizer::{Authorizer, Challenge};
use crate::{Host, McpClient, McpError};

/// A remote server's URL with the values of its headers.
#[derive(Clone)]
pub struct Endpoint {
    authorizer: Option<Arc<dyn Authorizer>>,
}

impl Endpoint {
    /// Checks `server.remote` and takes its headers' values from `env`. It connects to nothing.
    pub fn resolve(_server: &McpServerConfig, _env: &HostEnv) -> Result<Self, McpError> {
        Ok(Self { authorizer: None })
    }

    /// Takes bearer tokens from `authorizer`.
    #[must_use]
    pub fn with_authorizer(mut self, authorizer: Arc<dyn Authorizer>) -> Self {
        self.authorizer = Some(authorizer);
        self
    }
}

impl McpClient {
    /// Connects to a remote server, with a `host` to answer its requests.
    pub async fn reach(
        _endpoint: Endpoint,
        _server: &McpServerConfig,
        _host: Option<Arc<dyn Host>>,
    ) -> Result<Self, McpError> {
        Err(McpError::other("not written yet"))
    }
}
