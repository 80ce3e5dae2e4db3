//! The way by which a listed tool is called, which outlives any one run of its server.

use mecha_mcp::McpError;
use mecha_mcp::tool::{Described, Route, ToolCtx, ToolOutput, async_trait};
use serde_json::value::RawValue;

use super::Session;

pub(super) struct Guarded {
    pub(super) session: Session,
    /// The server's or group's name in the config.
    pub(super) unit: String,
    pub(super) label: String,
}

#[async_trait]
impl Route for Guarded {
    fn server(&self) -> &str {
        &self.label
    }

    async fn send(
        &self,
        tool: &Described,
        arguments: &RawValue,
        ctx: &ToolCtx,
    ) -> Result<ToolOutput, McpError> {
        self.session.call_listed(&self.unit, tool, arguments, ctx).await
    }
}
