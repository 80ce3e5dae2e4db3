//! A launch that can be compared with its pin before anything of it runs.

use std::path::Path;

use mecha_config::{Definition, McpServerConfig};
use mecha_mcp::{McpClient, McpError};
use mecha_sandbox::Sandbox;

use super::{Drift, launch_drift};
use crate::footing::admitted;
use crate::opening::Opening;

/// A server that is ready to be started or connected to, as a registry would have it.
#[doc(hidden)]
pub struct Prepared {
    server: McpServerConfig,
    drift: Drift,
    opening: Opening,
}

impl Prepared {
    /// Fetches what the server needs, at the version of its pin.
    pub async fn new(
        definition: &Definition,
        sandbox: &Sandbox,
        here: &Path,
    ) -> Result<Self, McpError> {
        let server = admitted(definition)?;
        let (footing, opening) = Opening::prepare(&server, sandbox, here).await?;
        let drift = definition.pin.as_ref().map(|pin| launch_drift(pin, definition, &footing));
        Ok(Self { server, drift: drift.unwrap_or_default(), opening })
    }

    /// How its grants, image and package differ from its pin, if it has one.
    pub fn drift(&self) -> &Drift {
        &self.drift
    }

    /// Starts it, or connects to it, whatever its drift.
    pub async fn connect(self) -> Result<McpClient, McpError> {
        self.opening.open(&self.server, None).await
    }
}
