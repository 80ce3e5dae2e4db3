//! Servers that are reached over HTTP.

mod answer;
mod authorizer;
mod carrier;
mod endpoint;
mod errands;
mod link;
mod message;
mod older;
mod probe;
mod roots;
mod session;
mod streamable;
pub(crate) mod web;

use std::sync::Arc;

use mecha_config::Grants;
use mecha_config::McpServerConfig;
use tokio::time::Instant;

pub use self::authorizer::{Authorizer, Challenge, TokenSource};
use self::carrier::Carrier;
pub use self::endpoint::Endpoint;
use self::link::Link;
pub use self::probe::{Probe, ProbeResponse, probe};
use crate::error::Narrator;
use crate::{Client, Host, McpError};

impl Client {
    /// Connects to a remote server, with a `host` to answer its requests.
    pub async fn reach(
        endpoint: Endpoint,
        server: &McpServerConfig,
        host: Option<Arc<dyn Host>>,
    ) -> Result<Self, McpError> {
        let narrator = Narrator::new(server.label(), endpoint.redactor.clone());
        let mut grants = Grants::remote(server);
        grants.private_data |= endpoint.authorizer.is_some();
        let (limits, last_token) = (server.limits.clone(), Default::default());
        let link = Link { endpoint, narrator: narrator.clone(), limits, last_token };
        let carrier = Carrier::new(link, server.startup_timeout);
        Self::open(carrier, narrator, server, host, grants, Instant::now()).await
    }
}
