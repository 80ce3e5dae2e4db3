//! The step before a connection, which is the same to its callers for a local and a remote server.

use std::path::Path;
use std::sync::Arc;

#[cfg(feature = "http")]
use crate::remote::Endpoint;
use mecha_config::McpServerConfig;
use mecha_mcp::{Host, McpError};

use crate::mcp::McpClient;
use crate::sandbox::{Launch, Sandbox};
use crate::target::ResolvedTarget;

/// A server that is ready to be started or connected to.
pub(crate) enum PreparedServer {
    Local(Box<Launch>),
    #[cfg(feature = "http")]
    Remote(Box<Endpoint>),
}

impl PreparedServer {
    /// Fetches what the server needs. Nothing of it runs, and it is sent nothing.
    pub(crate) async fn new(
        server: &McpServerConfig,
        sandbox: &Sandbox,
        workspace: &Path,
    ) -> Result<Self, McpError> {
        if server.remote.is_none() {
            return Ok(Self::Local(sandbox.prepare(server, workspace).await?.into()));
        }
        #[cfg(feature = "http")]
        return Ok(Self::Remote(Endpoint::resolve(server, &sandbox.host_env())?.into()));
        #[cfg(not(feature = "http"))]
        {
            let label = mecha_env::inert_line(server.label());
            let fix = "build with the Cargo feature `http` to reach it";
            Err(McpError::new(
                mecha_mcp::McpErrorKind::Policy,
                format!("server {label:?} is remote: {fix}"),
            ))
        }
    }

    /// The same, with what the drift check and the cache need to know of it.
    pub(crate) async fn with_target(
        server: &McpServerConfig,
        sandbox: &Sandbox,
        workspace: &Path,
    ) -> Result<(ResolvedTarget, Self), McpError> {
        let prepared = Self::new(server, sandbox, workspace).await?;
        let target = match &prepared {
            Self::Local(launch) => ResolvedTarget::local(launch.plan().clone()),
            #[cfg(feature = "http")]
            Self::Remote(_) => ResolvedTarget::remote(server, &sandbox.host_env()),
        };
        Ok((target, prepared))
    }

    /// For a caller that restarts a server whose paths go stale. Keeps `guard` until all that a launch
    /// starts is gone. A connection leaves nothing behind.
    pub(crate) fn supervised(self, guard: impl Send + Sync + 'static) -> Self {
        match self {
            Self::Local(mut launch) => {
                launch.0.caller_restarts = true;
                Self::Local(launch.holding(guard).into())
            }
            #[cfg(feature = "http")]
            remote @ Self::Remote(_) => remote,
        }
    }

    pub(crate) async fn connect(
        self,
        server: &McpServerConfig,
        host: Option<Arc<dyn Host>>,
    ) -> Result<McpClient, McpError> {
        match self {
            Self::Local(launch) => McpClient::start(*launch, server, host).await,
            #[cfg(feature = "http")]
            Self::Remote(endpoint) => McpClient::reach(*endpoint, server, host).await,
        }
    }
}
