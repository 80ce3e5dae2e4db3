//! Listing and calling tools. The registry routes them.

use std::sync::Arc;

use mecha::mcp::Object;
use mecha::tool::Tool;
use mecha_mcp::tool::{into_result_json, result_json};
use serde_json::value::RawValue;

use super::resources::Resources;
use super::uri_routes::mentioned;
use crate::protocol::{Answer, Result, errors, required};
use crate::upstream::{Context, Gathered, InFlight};

pub(crate) async fn list(cx: Context<'_>) -> Result<Answer> {
    let (catalog, tools) = cx.servers.refresh().await;
    let define = |tool: &Arc<dyn Tool>| definition(&**tool, cx.caller.is_stateless()).to_raw();
    Gathered::new(&catalog).answer(cx, "tools", &tools.iter().map(define).collect::<Vec<_>>())
}

pub(crate) async fn call(
    cx: Context<'_>,
    resources: &Resources,
    mut params: Object,
) -> Result<Answer> {
    let name = required(&params, "name")?;
    params.remove("name");
    let arguments = params.remove("arguments");
    let mut request = InFlight::forwarding(cx);
    request.ctx.adds_notices = true;
    if params.iter().next().is_some() {
        request.ctx.params = Some(Arc::new(params));
    }
    let arguments = arguments.as_deref().unwrap_or(RawValue::NULL);
    let output = cx.servers.registry.call(&name, arguments, &request.ctx).await;
    let output = request.outcome(output)?;
    if output.is_input_required() {
        return request.relay_input_required(output.raw());
    }
    // Many servers ask for roots unprompted, and do without them.
    if output.is_error
        && let Some(missing) = request.missing_capabilities().filter(|it| it.get("roots").is_none())
    {
        return Err(errors::missing_capability(&missing));
    }
    let label = request.server();
    drop(request);
    let uris = mentioned(result_json(&output), "content");
    if !uris.is_empty()
        && let Some(server) = Box::pin(cx.servers.find(&label)).await
    {
        resources.remember_mentions(&server, uris);
    }
    Ok(Answer::complete(into_result_json(output)))
}

/// The server's definition under the tool's name here, with hints no milder than its capabilities.
fn definition(tool: &dyn Tool, is_stateless: bool) -> Object {
    let mut definition = tool.definition().and_then(Object::parse).unwrap_or_default();
    definition.set("name", tool.name());
    // Strict clients refuse the whole list for one tool without a schema.
    if definition.get("inputSchema").is_none_or(|schema| !schema.get().starts_with('{')) {
        definition.set("inputSchema", tool.input_schema());
    }
    // They also refuse an output that is not an object, which only the stateless revision allows.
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
