//! A registry's tool, which outlives any one run of its server.

use std::sync::Arc;

use mecha_mcp::tool::{Capabilities, Described, Tool, ToolCtx, ToolOutput, async_trait};
use mecha_mcp::{McpError, McpErrorKind};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::Session;

pub(super) struct GuardedTool {
    pub(super) session: Session,
    /// Its server's or group's name in the config.
    pub(super) unit: String,
    pub(super) label: String,
    pub(super) tool: Arc<Described>,
}

#[async_trait]
impl Tool for GuardedTool {
    fn name(&self) -> &str {
        &self.tool.name
    }

    fn description(&self) -> &str {
        &self.tool.definition.description
    }

    fn input_schema(&self) -> &Value {
        &self.tool.definition.input_schema
    }

    fn capabilities(&self) -> Capabilities {
        self.tool.capabilities
    }

    fn read_only(&self) -> bool {
        self.tool.read_only
    }

    fn server(&self) -> &str {
        &self.label
    }

    fn upstream_name(&self) -> &str {
        &self.tool.definition.name
    }

    fn definition(&self) -> Option<&RawValue> {
        Some(&self.tool.definition.raw)
    }

    async fn call(&self, arguments: Value, ctx: &ToolCtx) -> Result<ToolOutput, McpError> {
        let arguments = to_raw_value(&arguments)
            .map_err(|error| McpError::new(McpErrorKind::Arguments, error.to_string()))?;
        self.call_raw(&arguments, ctx).await
    }

    async fn call_raw(&self, arguments: &RawValue, ctx: &ToolCtx) -> Result<ToolOutput, McpError> {
        self.session.call_listed(&self.unit, &self.tool, arguments, ctx).await
    }
}
