//! A server's tool: its description, and the route that its calls take.

use std::sync::Arc;

use mecha_mcp::McpError;
use mecha_mcp::tool::{Described, bad_arguments};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::{Capabilities, Tool, ToolCtx, ToolOutput, async_trait};
use crate::mcp::McpClient;
use crate::registry::Session;

/// How calls reach one server.
pub(crate) enum Route {
    Direct(McpClient),
    /// Through the drift check and the interlock. `name` is that of a server or group in the
    /// config, so the route outlives any one run of the server.
    Registry {
        session: Session,
        name: String,
        label: String,
    },
}

/// The tool whose calls take `route`, which it keeps alive.
pub(crate) fn served(tool: Arc<Described>, route: Arc<Route>) -> Arc<dyn Tool> {
    Arc::new(ServedTool { tool, route })
}

struct ServedTool {
    tool: Arc<Described>,
    route: Arc<Route>,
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
        match &*self.route {
            Route::Direct(client) => client.config().label(),
            Route::Registry { label, .. } => label,
        }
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
        match &*self.route {
            Route::Direct(client) => client.call(&self.tool, arguments, ctx, None).await,
            Route::Registry { session, name, .. } => {
                session.call_listed(name, &self.tool, arguments, ctx).await
            }
        }
    }
}
