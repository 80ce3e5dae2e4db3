//! Taking a pin from the live server.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use mecha_config::{Definition, McpServerConfig, Pin, PinnedCode};
use mecha_env::HostEnv;
use mecha_mcp::tool::async_trait;
use mecha_mcp::{Host, McpError, Object, RpcError, ToolDefinition};
use mecha_pins::{Context, PinRedactor, grants, pinned_context, pinned_tools};
use serde_json::json;
use serde_json::value::RawValue;

use crate::prepared::PreparedServer;
use crate::sandbox::{Events, Fetch, Sandbox};
use crate::target::apply_credential_policy;

/// How long a server must be silent for its list to count as settled.
const SETTLE_TIMEOUT: Duration = Duration::from_millis(300);
/// How many lists are read from a server that never settles.
const MAX_LISTINGS: usize = 8;

/// Starts the server in its sandbox, or connects to it, and records its code, its grants, its
/// instructions, and all of its tools, prompts and resource templates.
///
/// It is started twice, once offered no client capability and once all, since some servers list
/// tools accordingly. No tool is called. The package and the image are those that are current on
/// this machine, and where there are none, those of the definition's pin.
pub async fn take(definition: &Definition, here: &Path, events: &Events) -> Result<Pin, McpError> {
    take_with(definition, here, events, &HostEnv::current()).await
}

/// The same, with the host's variables taken from `env` and not from this process.
pub async fn take_with(
    definition: &Definition,
    here: &Path,
    events: &Events,
    env: &HostEnv,
) -> Result<Pin, McpError> {
    let sandbox = Sandbox::new(definition.sandbox.clone()).with_events(events.clone());
    let sandbox = sandbox.with_host_env(env.clone());
    let mut server =
        with_current_code(apply_credential_policy(definition)?, &sandbox, here).await?;
    if mecha_packages::runs_package(&server) {
        server.pinned =
            sandbox.fetch(&server, here, Fetch::ToPin).await?.plan().details.code.clone();
    }
    observe(definition, server, sandbox, here).await
}

/// The same as [`take`], with the package and the image that a launch gets: those of its pin.
pub async fn take_pinned(
    definition: &Definition,
    here: &Path,
    events: &Events,
) -> Result<Pin, McpError> {
    let sandbox = Sandbox::new(definition.sandbox.clone()).with_events(events.clone());
    observe(definition, apply_credential_policy(definition)?, sandbox, here).await
}

async fn observe(
    definition: &Definition,
    server: McpServerConfig,
    sandbox: Sandbox,
    here: &Path,
) -> Result<Pin, McpError> {
    let (target, prepared) = PreparedServer::with_target(&server, &sandbox, here).await?;
    let code = target.plan().map(|plan| plan.details.code.clone()).unwrap_or_default();
    let workspace = target.plan().and_then(|plan| plan.workspace.as_deref());
    let mut redactor = PinRedactor::new(&server, &target.secrets(), workspace);
    let (mut listings, first) = collect_listings(prepared, &server, None, &mut redactor).await?;
    let (_, prepared) = PreparedServer::with_target(&server, &sandbox, here).await?;
    let host = Arc::new(OffersAll);
    let (more, second) = collect_listings(prepared, &server, Some(host), &mut redactor).await?;
    listings.extend(more);

    let tools = pinned_tools(&listings, &redactor);
    let context = Some(pinned_context(vec![first, second], &redactor));
    Ok(Pin { code, grants: grants::of(definition), tools, context })
}

async fn with_current_code(
    server: McpServerConfig,
    sandbox: &Sandbox,
    here: &Path,
) -> Result<McpServerConfig, McpError> {
    let mut current = McpServerConfig { pinned: PinnedCode::default(), ..server.clone() };
    if server.remote.is_some() {
        return Ok(current);
    }
    if server.pinned.image.is_some()
        && sandbox.plan(&current, here).await?.details.code.image.is_none()
    {
        current.pinned.image.clone_from(&server.pinned.image);
    }
    if server.pinned.package.is_some()
        && sandbox.plan(&current, here).await?.details.code.package.is_none()
    {
        current.pinned.package.clone_from(&server.pinned.package);
    }
    Ok(current)
}

/// Each list that the server gives between its handshake and settling, and then its context.
async fn collect_listings(
    prepared: PreparedServer,
    server: &McpServerConfig,
    host: Option<Arc<dyn Host>>,
    redactor: &mut PinRedactor,
) -> Result<(Vec<Vec<ToolDefinition>>, Context), McpError> {
    let client = prepared.connect(server, host).await?;
    let read = async {
        let mut changes = client.tool_changes();
        let mut listings = vec![client.inner().definitions().await?];
        while listings.len() < MAX_LISTINGS
            && tokio::time::timeout(SETTLE_TIMEOUT, changes.changed()).await == Ok(true)
        {
            listings.push(client.inner().definitions().await?);
        }
        Ok((listings, Context::read(client.inner()).await))
    };
    let listings = read.await;
    // Only with a login: a server chooses its session id, and could have any text redacted with it.
    if server.remote.as_ref().is_some_and(|remote| remote.oauth.is_some()) {
        redactor.add(client.inner().runtime_secrets());
    }
    client.close().await;
    listings
}

/// A client that offers everything, and gives nothing.
struct OffersAll;

#[async_trait]
impl Host for OffersAll {
    fn capabilities(&self) -> Object {
        let mut offer = Object::default();
        offer.set("roots", &json!({"listChanged": true}));
        offer.set("sampling", &json!({"context": {}, "tools": {}}));
        offer.set("elicitation", &json!({"form": {}, "url": {}}));
        offer
    }

    async fn request(
        &self,
        _server: &str,
        method: &str,
        _params: Option<&RawValue>,
    ) -> Result<Box<RawValue>, RpcError> {
        let mut result = Object::default();
        match method {
            "roots/list" => result.set("roots", &json!([])),
            "elicitation/create" => result.set("action", "cancel"),
            _ => return Err(RpcError::new(-1, "the client is only listing tools")),
        }
        Ok(result.to_raw())
    }
}
