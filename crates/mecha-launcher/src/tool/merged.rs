//! Several servers' tools in one list.

use std::collections::HashSet;
use std::sync::Arc;

use mecha_mcp::McpError;
use mecha_mcp::tool::{Candidate, assign_names};
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Capabilities, Tool, ToolCtx, ToolOutput, async_trait};

/// Puts the tools of several servers in one list, in which no two have the same name.
///
/// The tool `b__c` of a server `a` and the tool `c` of a server `a__b` are both `a__b__c`. Such
/// tools each get a stable name of their own, and all other names stay.
pub fn merge(tools: impl IntoIterator<Item = Arc<dyn Tool>>) -> Vec<Arc<dyn Tool>> {
    let tools: Vec<_> = tools.into_iter().collect();
    let mut seen = HashSet::with_capacity(tools.len());
    if tools.iter().all(|tool| seen.insert(tool.name())) {
        return tools;
    }
    let candidates = tools.iter().map(|tool| Candidate {
        name: tool.name().to_owned(),
        server: tool.server(),
        tool: tool.upstream_name(),
    });
    let names = assign_names(&candidates.collect::<Vec<_>>(), |_| true);
    let rename = |(tool, name): (Arc<dyn Tool>, String)| -> Arc<dyn Tool> {
        if tool.name() == name { tool } else { Arc::new(Renamed { name, tool }) }
    };
    tools.into_iter().zip(names).map(rename).collect()
}

struct Renamed {
    name: String,
    tool: Arc<dyn Tool>,
}

#[async_trait]
impl Tool for Renamed {
    fn name(&self) -> &str {
        &self.name
    }

    fn description(&self) -> &str {
        self.tool.description()
    }

    fn input_schema(&self) -> &Value {
        self.tool.input_schema()
    }

    fn capabilities(&self) -> Capabilities {
        self.tool.capabilities()
    }

    fn read_only(&self) -> bool {
        self.tool.read_only()
    }

    fn server(&self) -> &str {
        self.tool.server()
    }

    fn upstream_name(&self) -> &str {
        self.tool.upstream_name()
    }

    fn definition(&self) -> Option<&RawValue> {
        self.tool.definition()
    }

    async fn call(&self, arguments: Value, ctx: &ToolCtx) -> Result<ToolOutput, McpError> {
        self.tool.call(arguments, ctx).await
    }

    async fn call_raw(&self, arguments: &RawValue, ctx: &ToolCtx) -> Result<ToolOutput, McpError> {
        self.tool.call_raw(arguments, ctx).await
    }
}
