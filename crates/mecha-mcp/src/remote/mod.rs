//! Servers that are reached over HTTP.

mod answer;
mod authorizer;
mod carrier;
mod endpoint;
mod errands;
mod link;
mod message;
mod older;
mod roots;
mod streamable;
pub(crate) mod web;

use std::sync::Arc;

use mecha_config::McpServerConfig;
use mecha_sandbox::Grants;
use tokio::time::Instant;

pub use self::authorizer::{Authorizer, Challenge};
use self::carrier::Carrier;
pub use self::endpoint::Endpoint;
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
        let link = Link { endpoint, narrator: narrator.clone(), limits: server.limits.clone() };
        let carrier = Carrier::new(link, server.startup_timeout);
        let standing = Standing { grants: Grants::remote(server), ..Standing::default() };
        Self::open(carrier, narrator, server, host, standing, Instant::now()).await
    }
}
