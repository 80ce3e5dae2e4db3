//! Listing and calling tools. The registry routes them.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use mecha::mcp::{Object, ServerInfo};
use mecha::registry::OnlyServer;
use mecha::tool::Tool;
use mecha_mcp::tool::{into_result_json, result_json};
use mecha_proto::spelling;
use serde_json::value::RawValue;

use super::resources::Resources;
use super::tasks::Tasks;
use super::uri_routes::mentioned;
use crate::protocol::{Answer, Result, errors, required};
use crate::upstream::{Context, Gathered, InFlight};

pub(crate) async fn list(cx: Context<'_>) -> Result<Answer> {
    let (catalog, tools) = cx.servers.refresh().await;
    Gathered::new(&catalog).answer(cx, "tools", &definitions(cx, &tools))
}

/// A page of the only server's own list.
pub(crate) async fn list_page(
    cx: Context<'_>,
    only: OnlyServer<'_>,
    params: Object,
) -> Result<Answer> {
    let mut request = InFlight::forwarding(cx);
    let page = only.list_page(params, &request.ctx).await;
    let (mut page, tools) = request.outcome(page)?;
    page.set("tools", &definitions(cx, &tools));
    Ok(Answer::complete(page.to_raw()))
}

/// Every call's result passes through here. That of a task is given its `[mecha]` blocks in the
/// same place as any other, in the registry's client.
pub(crate) async fn call(
    cx: Context<'_>,
    resources: &Resources,
    tasks: &Tasks,
    mut params: Object,
) -> Result<Answer> {
    let name = required(&params, "name")?;
    params.remove("name");
    let arguments = params.remove("arguments");
    // A server in Go would read "Name" in place of the name that was checked.
    if ["name", "arguments"].iter().any(|name| spelling::remove_lookalikes(&mut params, name)) {
        return Err(errors::invalid_params("'name' or 'arguments' comes in a second spelling"));
    }
    // Where tasks are not declared, the protocol has such a call run as a plain one.
    if !cx.servers.is_transparent && !tasks.are_declared.load(Ordering::Relaxed) {
        params.remove("task");
    }
    let (mut request, wants_task) = (InFlight::forwarding(cx), params.get("task").is_some());
    if params.iter().next().is_some() {
        request.ctx.params = Some(Arc::new(params));
    }
    let arguments = arguments.as_deref().unwrap_or(RawValue::NULL);
    let output = cx.servers.registry.call(&name, arguments, &request.ctx).await;
    let output = request.outcome(output)?;
    if output.is_input_required() || wants_task {
        let answer = match output.is_input_required() {
            true => request.relay_inputs(output.raw())?,
            false => Answer::complete(into_result_json(output)),
        };
        if cx.servers.is_exclusive() {
            return Ok(answer);
        }
        return Ok(Box::pin(tasks.adopt(cx, &request.server(), answer)).await);
    }
    // Many servers ask for roots unprompted, and do without them.
    if output.is_error
        && let Some(missing) = request.missing_capabilities().filter(|it| it.get("roots").is_none())
    {
        return Err(errors::missing_capability(&missing));
    }
    let uris = mentioned(result_json(&output), "content");
    if !uris.is_empty() {
        let label = request.server();
        drop(request);
        if let Some(server) = Box::pin(cx.servers.find(&label)).await {
            resources.remember_mentions(&server, uris);
        }
    }
    Ok(Answer::complete(into_result_json(output)))
}

fn definitions(cx: Context<'_>, tools: &[Arc<dyn Tool>]) -> Vec<Box<RawValue>> {
    let is_same_era = |info: Arc<ServerInfo>| info.is_stateless() == cx.caller.is_stateless();
    let is_translated = !cx.servers.only_info().is_some_and(is_same_era);
    let define = |tool: &Arc<dyn Tool>| {
        let mut definition = definition(&**tool);
        if is_translated {
            mend(&mut definition, &**tool, cx.caller.is_stateless());
        }
        definition.to_raw()
    };
    tools.iter().map(define).collect()
}

/// Takes out what would make a strict client refuse the whole list.
fn mend(definition: &mut Object, tool: &dyn Tool, is_stateless: bool) {
    if definition.get("inputSchema").is_none_or(|schema| !schema.get().starts_with('{')) {
        definition.set("inputSchema", tool.input_schema());
    }
    // Only the stateless revision allows an output that is not an object.
    let kind = definition.object("outputSchema").map(|schema| schema.text("type"));
    if !is_stateless && kind.is_some_and(|kind| kind.as_deref() != Some("object")) {
        definition.remove("outputSchema");
    }
}

/// The server's definition under the tool's name here, with hints no milder than its capabilities.
fn definition(tool: &dyn Tool) -> Object {
    let mut definition = tool.definition().and_then(Object::parse).unwrap_or_default();
    definition.set("name", tool.name());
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
