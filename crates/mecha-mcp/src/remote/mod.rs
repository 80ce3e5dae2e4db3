//! Servers that are reached over HTTP.

mod authorizer;
mod cookies;
mod endpoint;
mod legacy_sse;
mod message;
mod origin;
mod pending;
mod probe;
mod response;
pub mod retry_after;
mod session;
mod streamable;
mod transport;
pub mod web;

use std::sync::Arc;

use mecha_config::Grants;
use mecha_config::McpServerConfig;
use tokio::time::Instant;

pub use self::authorizer::{Authorizer, Challenge, TokenSource};
pub use self::endpoint::Endpoint;
use self::origin::OriginClient;
pub use self::probe::{Probe, ProbeResponse, probe};
use self::transport::HttpTransport;
use crate::{Client, Host, McpError};

impl Client {
    /// Connects to a remote server, with a `host` to answer its requests.
    pub async fn reach(
        endpoint: Endpoint,
        server: &McpServerConfig,
        host: Option<Arc<dyn Host>>,
    ) -> Result<Self, McpError> {
        let mut grants = Grants::remote(server);
        grants.private_data |= endpoint.authorizer.is_some();
        let origin = OriginClient::new(endpoint, server);
        let formatter = origin.formatter.clone();
        let transport = HttpTransport::new(origin, server);
        Self::open(transport, formatter, server, host, grants, Instant::now()).await
    }
}
