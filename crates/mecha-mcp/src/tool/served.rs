//! A server's tool, called over its connection.

use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::{Capabilities, Described, Tool, ToolCtx, ToolOutput, async_trait, bad_arguments};
use crate::{McpClient, McpError};

pub(crate) struct ServedTool {
    pub(crate) client: McpClient,
    pub(crate) tool: Described,
}

#[async_trait]
impl Tool for ServedTool {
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
        self.client.0.config.label()
    }

    fn upstream_name(&self) -> &str {
        &self.tool.definition.name
    }

    fn definition(&self) -> Option<&RawValue> {
        Some(&self.tool.definition.raw)
    }

    async fn call(&self, arguments: Value, ctx: &ToolCtx) -> Result<ToolOutput, McpError> {
        self.call_raw(&to_raw_value(&arguments).map_err(|_| bad_arguments())?, ctx).await
    }

    async fn call_raw(&self, arguments: &RawValue, ctx: &ToolCtx) -> Result<ToolOutput, McpError> {
        self.client.call(self.upstream_name(), arguments, ctx, None).await
    }
}
