//! A server's tool: named, filtered and rated by the config, and called over the connection.

use std::sync::Arc;

use mecha_config::McpServerConfig;
use mecha_proto::{Request, Timeouts, ToolDefinition};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::{Capabilities, Tool, ToolCtx, ToolOutput, async_trait, bad_arguments, names};
use crate::McpError;
use crate::client::Server;
use crate::error::Asked;

/// Unless the config says otherwise, progress keeps a call alive for this many timeouts.
const CEILING_FACTOR: u32 = 10;

/// The tools of a listing that the config enables.
pub(crate) fn of_server(server: &Arc<Server>, listed: Vec<ToolDefinition>) -> Vec<Arc<dyn Tool>> {
    let config = &server.config;
    // Names are given before the filters apply, so that a filter never changes a name.
    let upstream: Vec<_> = listed.iter().map(|tool| tool.name.as_str()).collect();
    let named = names::prefixed(&config.name, &upstream).into_iter().zip(listed);
    let enabled = named.filter(|(_, definition)| is_enabled(config, &definition.name));
    let tools = enabled.map(|(name, definition)| -> Arc<dyn Tool> {
        let capabilities = Capabilities::effective(definition.hints, server.grants, config);
        Arc::new(ServedTool { server: server.clone(), name, definition, capabilities })
    });
    tools.collect()
}

fn is_enabled(config: &McpServerConfig, name: &String) -> bool {
    config.enabled_tools.as_ref().is_none_or(|enabled| enabled.contains(name))
        && !config.disabled_tools.contains(name)
}

struct ServedTool {
    server: Arc<Server>,
    name: String,
    definition: ToolDefinition,
    capabilities: Capabilities,
}

#[async_trait]
impl Tool for ServedTool {
    fn name(&self) -> &str {
        &self.name
    }

    fn description(&self) -> &str {
        &self.definition.description
    }

    fn input_schema(&self) -> &Value {
        &self.definition.input_schema
    }

    fn capabilities(&self) -> Capabilities {
        self.capabilities
    }

    fn read_only(&self) -> bool {
        self.capabilities.allows_read_only(self.definition.hints)
    }

    fn server(&self) -> &str {
        self.server.config.label()
    }

    fn upstream_name(&self) -> &str {
        &self.definition.name
    }

    fn definition(&self) -> Option<&RawValue> {
        Some(&self.definition.raw)
    }

    async fn call(&self, arguments: Value, ctx: &ToolCtx) -> Result<ToolOutput, McpError> {
        self.call_raw(&to_raw_value(&arguments).map_err(|_| bad_arguments())?, ctx).await
    }

    async fn call_raw(&self, arguments: &RawValue, ctx: &ToolCtx) -> Result<ToolOutput, McpError> {
        let Server { connection, config, .. } = &*self.server;
        let name = self.upstream_name();
        let request = Request::call_tool(name, arguments).ok_or_else(bad_arguments)?;
        let silence = ctx.timeout.unwrap_or(config.call_timeout);
        let ceiling = config.call_ceiling.unwrap_or(silence.saturating_mul(CEILING_FACTOR));
        let timeouts = Timeouts { silence, ceiling };
        let reply = connection.request(request, timeouts, ctx.progress.as_ref()).await;
        reply
            .and_then(|result| Ok(ToolOutput::from_server(result, config.limits.json_depth)?))
            .map_err(|failure| connection.narrator.error(Asked::Call(name), failure))
    }
}
