//! Servers that are reached over HTTP.

mod answer;
mod authorizer;
mod carrier;
mod endpoint;
mod errands;
mod knock;
mod link;
mod message;
mod older;
mod roots;
mod session;
mod streamable;
pub(crate) mod web;

use std::sync::Arc;

use mecha_config::McpServerConfig;
use mecha_sandbox::Grants;
use tokio::time::Instant;

pub use self::authorizer::{Authorizer, Challenge};
use self::carrier::Carrier;
pub use self::endpoint::Endpoint;
pub use self::knock::{Heard, Knock};
use self::link::Link;
use crate::client::Standing;
use crate::error::Narrator;
use crate::{Host, McpClient, McpError};

impl McpClient {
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
        let standing = Standing { grants, ..Standing::default() };
        Self::open(carrier, narrator, server, host, standing, Instant::now()).await
    }
}
