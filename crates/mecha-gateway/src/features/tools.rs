//! Listing and calling tools.

use std::sync::Arc;

use mecha::mcp::{Object, RpcError};
use mecha::tool::Tool;
use serde_json::value::RawValue;

use super::catalog::includes;
use super::lists::Gaps;
use super::{Answer, Features, required, routes};
use crate::caller::Caller;
use crate::refusal;
use crate::relay::Visit;
use crate::wire::Outcome;

pub(super) const TOOLS_CHANGED: &str = "notifications/tools/list_changed";

impl Features {
    pub(super) async fn list_tools(&self) -> Outcome {
        let (catalog, tools) = self.fresh_catalog_and_tools().await;
        self.listed.tools.mark();
        let is_stateless = Caller::current().is_some_and(|caller| caller.is_stateless());
        let show = |tool: &Arc<dyn Tool>| shown(&**tool, is_stateless).to_raw();
        let tools: Vec<_> = tools.iter().map(show).collect();
        self.page("tools", &tools, &Gaps::of(&catalog))
    }

    pub(super) fn tools_changed(&self) {
        self.announce_change(&self.listed.tools, TOOLS_CHANGED);
    }

    pub(super) async fn call_tool(&self, mut params: Object) -> Result<Answer, RpcError> {
        let name = required(&params, "name")?;
        params.remove("name");
        let arguments = params.remove("arguments");
        let mut visit = Visit::forwarding(self);
        visit.ctx.adds_notices = true;
        if params.iter().next().is_some() {
            visit.ctx.params = Some(Arc::new(params));
        }
        let arguments = arguments.as_deref().unwrap_or(RawValue::NULL);
        let output = self.servers.call(&name, arguments, &visit.ctx).await;
        let output = visit.outcome(output)?;
        if output.is_input_required() {
            return Answer::relayed(&visit, output.raw());
        }
        // Many servers ask for roots of their own accord, and do without them.
        if output.is_error
            && let Some(missed) = visit.missed().filter(|missed| missed.get("roots").is_none())
        {
            return Err(refusal::missing_capability(&missed));
        }
        let label = visit.server();
        drop(visit);
        let uris = routes::mentioned(mecha_mcp::tool::result_json(&output), "content");
        if !uris.is_empty() {
            Box::pin(self.remember_mentions_by(&label, uris)).await;
        }
        Ok(Answer::Raw(mecha_mcp::tool::into_result_json(output)))
    }

    #[cfg(feature = "http")]
    pub(crate) async fn input_schema(&self, name: &str) -> Result<serde_json::Value, RpcError> {
        let tool = self.servers.tool(name).await.map_err(|error| refusal::upstream(&error))?;
        Ok(tool.input_schema().clone())
    }

    async fn remember_mentions_by(&self, label: &str, uris: Vec<String>) {
        if let Some(server) = self.find(|it| includes(it, label)).await {
            self.remember_mentions(&server, uris);
        }
    }
}

/// The server's definition under the tool's name here, with hints no milder than its capabilities.
fn shown(tool: &dyn Tool, is_stateless: bool) -> Object {
    let mut definition = tool.definition().and_then(Object::parse).unwrap_or_default();
    definition.set("name", tool.name());
    // Strict clients refuse the whole list for one tool without a schema.
    if definition.get("inputSchema").is_none_or(|schema| !schema.get().starts_with('{')) {
        definition.set("inputSchema", tool.input_schema());
    }
    // So they do for a result that is not an object, which only the stateless revision allows.
    let kind = definition.object("outputSchema").map(|schema| schema.text("type"));
    if !is_stateless && kind.is_some_and(|kind| kind.as_deref() != Some("object")) {
        definition.remove("outputSchema");
    }
    let can = tool.capabilities();
    let is_open = can.untrusted_input || can.external_send;
    let mut hints = definition.object("annotations").unwrap_or_default();
    let is_overclaimed =
        !tool.read_only() && hints.get("readOnlyHint").is_some_and(|hint| hint.get() == "true");
    let widened = [
        ("openWorldHint", true, is_open),
        ("destructiveHint", true, can.destructive),
        ("readOnlyHint", false, is_overclaimed),
    ];
    for (hint, value, _) in widened.into_iter().filter(|(.., applies)| *applies) {
        hints.set(hint, &value);
        definition.set("annotations", &hints);
    }
    definition
}
