//! Completions, which go to the server of the prompt or template.

use mecha::mcp::Object;
use serde_json::json;

use super::prompts::Prompts;
use super::resources::Resources;
use super::uri_routes::UriRoutes;
use crate::protocol::{Answer, Result, errors, json, jsonrpc};
use crate::upstream::Context;

pub(crate) async fn complete(
    cx: Context<'_>,
    prompts: &Prompts,
    resources: &Resources,
    mut params: Object,
) -> Result<Answer> {
    let mut reference = params.object("ref").unwrap_or_default();
    let server = match reference.text("type").as_deref() {
        Some("ref/prompt") => prompts.route(cx, &mut reference).await?,
        Some("ref/resource") => {
            let uri = jsonrpc::required(&reference, "uri")?;
            resources.route(cx, &uri, UriRoutes::template_owner).await?
        }
        _ => return Err(errors::invalid_params("'ref' must name a prompt or a resource")),
    };
    // The first revision has completions, and no way to declare them.
    let is_first = server.info.revision.as_ref().is_some_and(|it| it.as_str() == "2024-11-05");
    if !is_first && !server.info.declares("completions") {
        return Ok(Answer::complete(json::raw(&json!({"completion": {"values": []}}))));
    }
    params.set("ref", &reference);
    cx.forward(&server, "completion/complete", params).await
}
