//! How a definition becomes a running server. Tests of the registry's rules put another way here.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use mecha_config::Definition;
use mecha_mcp::tool::async_trait;
use mecha_mcp::{Host, McpClient, McpError};
use mecha_sandbox::{Plan, Sandbox};
use tokio::sync::oneshot;

use super::RegistryConfig;

/// Dropped once all that a start has started is gone.
pub(super) type Alive = oneshot::Sender<()>;

#[async_trait]
pub(super) trait Starter: Send + Sync {
    /// The plan, without fetching anything.
    async fn plan(&self, definition: &Definition) -> Option<Plan>;

    /// Fetches what the server needs, and gives its plan and the start, which does nothing until it is polled.
    async fn prepare(
        &self,
        definition: Arc<Definition>,
        host: Option<Arc<dyn Host>>,
        alive: Alive,
    ) -> Result<(Plan, BoxFuture<'static, Result<McpClient, McpError>>), McpError>;
}

pub(super) struct Confined(RegistryConfig);

impl Confined {
    pub(super) fn new(config: &RegistryConfig) -> Self {
        Self(config.clone())
    }

    fn sandbox(&self, definition: &Definition) -> Sandbox {
        let sandbox = Sandbox::new(definition.sandbox.clone()).with_events(self.0.events.clone());
        self.0.env.iter().cloned().fold(sandbox, Sandbox::with_host_env)
    }
}

#[async_trait]
impl Starter for Confined {
    async fn plan(&self, definition: &Definition) -> Option<Plan> {
        self.sandbox(definition).plan(&definition.server, &self.0.workspace).await.ok()
    }

    async fn prepare(
        &self,
        definition: Arc<Definition>,
        host: Option<Arc<dyn Host>>,
        alive: Alive,
    ) -> Result<(Plan, BoxFuture<'static, Result<McpClient, McpError>>), McpError> {
        let launch = self
            .sandbox(&definition)
            .prepare(&definition.server, &self.0.workspace)
            .await?
            .holding(alive);
        let plan = launch.plan().clone();
        Ok((
            plan,
            Box::pin(async move { McpClient::start(launch, &definition.server, host).await }),
        ))
    }
}
