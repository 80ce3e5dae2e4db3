//! A launch that can be compared with its pin before anything of it runs.

use std::path::Path;

use mecha_config::{Definition, McpServerConfig};
use mecha_mcp::McpError;
use mecha_pins::{Drift, launch_drift};

use crate::mcp::McpClient;
use crate::prepared::PreparedServer;
use crate::sandbox::Sandbox;
use crate::target::apply_credential_policy;

/// A server that is fetched and planned as a registry would do it, and of which nothing runs yet.
pub struct Prepared {
    server: McpServerConfig,
    drift: Drift,
    prepared: PreparedServer,
}

impl Prepared {
    /// Fetches what the server needs, at the version of its pin.
    pub async fn new(
        definition: &Definition,
        sandbox: &Sandbox,
        here: &Path,
    ) -> Result<Self, McpError> {
        let server = apply_credential_policy(definition)?;
        let (target, prepared) = PreparedServer::with_target(&server, sandbox, here).await?;
        Ok(Self { server, drift: launch_drift(definition, target.plan()), prepared })
    }

    /// How its grants, image and package differ from its pin, if it has one.
    pub fn drift(&self) -> &Drift {
        &self.drift
    }

    /// Starts it, or connects to it, whatever its drift.
    pub async fn connect(self) -> Result<McpClient, McpError> {
        self.prepared.connect(&self.server, None).await
    }
}
