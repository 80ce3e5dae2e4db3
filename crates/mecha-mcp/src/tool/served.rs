//! A server's tool: its description, and the way by which its calls go.

use std::sync::Arc;

use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::{Capabilities, Described, Tool, ToolCtx, ToolOutput, async_trait, bad_arguments};
use crate::{Client, McpError};

/// The way to one server's tools: straight over its connection, or through guards.
#[async_trait]
pub trait Route: Send + Sync {
    /// The server's label.
    fn server(&self) -> &str;

    /// Calls one of its tools.
    async fn send(
        &self,
        tool: &Described,
        arguments: &RawValue,
        ctx: &ToolCtx,
    ) -> Result<ToolOutput, McpError>;
}

#[async_trait]
impl Route for Client {
    fn server(&self) -> &str {
        self.0.config.label()
    }

    async fn send(
        &self,
        tool: &Described,
        arguments: &RawValue,
        ctx: &ToolCtx,
    ) -> Result<ToolOutput, McpError> {
        self.call(&tool.definition.name, arguments, ctx, None).await
    }
}

/// The tool whose calls take `route`, which it keeps alive.
pub fn served(tool: Arc<Described>, route: Arc<dyn Route>) -> Arc<dyn Tool> {
    Arc::new(ServedTool { tool, route })
}

struct ServedTool {
    tool: Arc<Described>,
    route: Arc<dyn Route>,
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
        self.tool.definition.input_schema()
    }

    fn capabilities(&self) -> Capabilities {
        self.tool.capabilities
    }

    fn read_only(&self) -> bool {
        self.tool.read_only
    }

    fn server(&self) -> &str {
        self.route.server()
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
        self.route.send(&self.tool, arguments, ctx).await
    }
}
