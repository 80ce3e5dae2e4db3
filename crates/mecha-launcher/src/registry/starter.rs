//! How a definition becomes a running server. Tests of the registry's rules replace it with servers
//! in memory.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use mecha_config::Definition;
use mecha_mcp::tool::async_trait;
use mecha_mcp::{Host, McpError};
use mecha_sandbox::host::Roots;
use tokio::sync::oneshot;

use super::RegistryConfig;
use crate::mcp::McpClient;
use crate::prepared::PreparedServer;
use crate::sandbox::{Events, Sandbox};
use crate::target::ResolvedTarget;

/// Dropped once every process of a start is gone.
pub(super) type AliveGuard = oneshot::Sender<()>;

#[async_trait]
pub(super) trait Starter: Send + Sync {
    /// Where the host's roots are noted, so that a start has the links to them.
    fn roots(&self) -> Roots {
        Roots::default()
    }

    /// The same, with its servers' events going to `events`.
    fn with_events(self: Arc<Self>, events: &Events) -> Arc<dyn Starter>;

    /// What the definition resolves to, without fetching anything.
    async fn target(&self, definition: &Definition) -> Option<ResolvedTarget>;

    /// Fetches what the server needs. The future that is returned starts it when first polled.
    async fn prepare(
        &self,
        definition: Arc<Definition>,
        host: Option<Arc<dyn Host>>,
        alive: AliveGuard,
    ) -> Result<(ResolvedTarget, BoxFuture<'static, Result<McpClient, McpError>>), McpError>;
}

pub(super) struct SandboxStarter(RegistryConfig, Roots);

impl SandboxStarter {
    pub(super) fn new(config: &RegistryConfig) -> Self {
        Self(config.clone(), Roots::default())
    }

    fn sandbox(&self, definition: &Definition) -> Sandbox {
        let mut sandbox =
            Sandbox::new(definition.sandbox.clone()).with_events(self.0.events.clone());
        sandbox.roots = Some(self.roots());
        self.0.env.iter().cloned().fold(sandbox, Sandbox::with_host_env)
    }
}

#[async_trait]
impl Starter for SandboxStarter {
    fn roots(&self) -> Roots {
        self.1.clone()
    }

    fn with_events(self: Arc<Self>, events: &Events) -> Arc<dyn Starter> {
        Arc::new(Self(RegistryConfig { events: events.clone(), ..self.0.clone() }, self.roots()))
    }

    async fn target(&self, definition: &Definition) -> Option<ResolvedTarget> {
        let (sandbox, server) = (self.sandbox(definition), &definition.server);
        match server.remote {
            None => {
                sandbox.outline(server, &self.0.workspace).await.ok().map(ResolvedTarget::local)
            }
            Some(_) => {
                cfg!(feature = "http").then(|| ResolvedTarget::remote(server, &sandbox.host_env()))
            }
        }
    }

    async fn prepare(
        &self,
        definition: Arc<Definition>,
        host: Option<Arc<dyn Host>>,
        alive: AliveGuard,
    ) -> Result<(ResolvedTarget, BoxFuture<'static, Result<McpClient, McpError>>), McpError> {
        let sandbox = self.sandbox(&definition);
        let (target, prepared) =
            PreparedServer::with_target(&definition.server, &sandbox, &self.0.workspace).await?;
        let (mut prepared, server) = (prepared.supervised(alive), &definition.server);
        if let (PreparedServer::Local(launch), Some(ask), true) =
            (&mut prepared, &self.0.ask_hosts, server.ask_hosts)
            && host.as_ref().is_some_and(|host| host.capabilities().get("elicitation").is_some())
        {
            launch.0.ask_for_hosts(ask.clone(), server.origin.clone());
        }
        Ok((target, Box::pin(async move { prepared.connect(&definition.server, host).await })))
    }
}
