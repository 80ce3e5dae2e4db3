//! What a proxy needs of a registry that has one server, whose tools keep their own names.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use mecha_mcp::{McpError, McpErrorKind, Object, ServerInfo};
use mecha_proto::{elements, pick_members, spelling};
use serde_json::value::RawValue;

use super::Session;
use crate::registry::handle::{ServerHandle, Want};
use crate::registry::methods::Effect;
use crate::registry::no_such_server;
use crate::registry::pool::Pool;
use crate::tool::{self, Tool, ToolCtx};

/// How long a handshake waits for the drift check of a server that waits for the client. It may not
/// list its tools until it has the roots, which the client gives only after the handshake.
const CHECK_TIMEOUT: Duration = Duration::from_secs(2);

/// The one server of an [unprefixed](crate::registry::RegistryConfig::unprefixed) registry, as a
/// session uses it. Its name for [`Session::request`] is the empty one.
#[derive(Debug)]
pub struct OnlyServer<'a>(&'a Session);

impl Session {
    /// The registry's server, if it is unprefixed and has just one, which is in no group.
    pub fn only_server(&self) -> Option<OnlyServer<'_>> {
        let pools = self.pools().ok()?;
        let is_one = matches!(&*pools, [pool] if pool.prefix.is_empty() && pool.server().is_some());
        is_one.then_some(OnlyServer(self))
    }
}

impl OnlyServer<'_> {
    /// Starts it unless it is running, and gives what it said of itself. If it lists no tools
    /// while its own request is unanswered, this does not wait for their check, and leaves out the
    /// instructions of a pinned server.
    pub async fn connect(&self) -> Result<Arc<ServerInfo>, McpError> {
        let started = self.start().await;
        let pool = self.0.pool("")?;
        started.map(|info| visible(&pool, info)).map_err(|error| pool.visible(error))
    }

    async fn start(&self) -> Result<Arc<ServerInfo>, McpError> {
        let handle = self.handle()?;
        let waits_for_client = async {
            handle.connected().await;
            loop {
                tokio::time::sleep(CHECK_TIMEOUT).await;
                if handle.has_pending_request() {
                    return;
                }
            }
        };
        let mut ready = std::pin::pin!(handle.need(Want::Lease));
        tokio::select! {
            ready = &mut ready => return Ok(Arc::new(ready?.tool_set.info.clone())),
            () = waits_for_client => {}
        }
        match handle.info() {
            Some(info) => Ok(info),
            None => Ok(Arc::new(ready.await?.tool_set.info.clone())),
        }
    }

    /// Closes it, so that its next start has a new handshake.
    pub async fn stop(&self) {
        if let Ok(handle) = self.handle() {
            let _stopped = handle.stop().await;
        }
    }

    /// What it said of itself at its last start.
    pub fn info(&self) -> Option<Arc<ServerInfo>> {
        let pool = self.0.pool("").ok()?;
        Some(visible(&pool, pool.server()?.info()?))
    }

    /// Its label, for the methods of [`Session`] that take one.
    pub fn label(&self) -> String {
        self.handle().map(|handle| handle.label()).unwrap_or_default()
    }

    /// Asks it for a page of `tools/list`. Gives the page's other members, and those of its tools
    /// that the config enables, as they were checked for drift. One that differs is checked first.
    pub async fn list_page(
        &self,
        params: Object,
        ctx: &ToolCtx,
    ) -> Result<(Object, Vec<Arc<dyn Tool>>), McpError> {
        let pool = self.0.pool("")?;
        let page = self.0.send_request(&pool, "tools/list", Effect::None, params, ctx).await?;
        let (mut lease, mut checked) = pool.lease(None, None).await?;
        lease.make_passive();
        let config = lease.server.client.config();
        let mut page = Object::parse(&page).unwrap_or_default();
        spelling::remove_lookalikes(&mut page, "tools");
        let array = page.remove("tools");
        let entries = array.as_deref().and_then(|array| elements(array, config.limits.tools));
        let entries = entries.ok_or_else(|| {
            let (label, max) = (config.label(), config.limits.tools);
            let why = format!("server {label:?} listed no 'tools' array of up to {max} (tools)");
            McpError::new(McpErrorKind::Malformed, why)
        })?;
        let (enables, mut seen) = (config.tool_filter(), HashSet::new());
        let named = |entry| Some((pick_members(Some(entry), ["name"]).text("name")?, entry));
        let mut entries: Vec<_> = entries.into_iter().filter_map(named).collect();
        entries.retain(|(name, _)| enables(name) && seen.insert(name.clone()));
        let is_checked = |(name, entry): &(String, &RawValue)| {
            checked.upstream(name).is_some_and(|tool| tool.definition.raw.get() == entry.get())
        };
        if !entries.iter().all(is_checked) {
            checked = pool.tool_set(Want::Refresh).await?;
        }
        let (tools, route) =
            (entries.iter().filter_map(|(name, _)| checked.upstream(name)), self.0.route(&pool));
        let tools = tools.filter(|tool| pool.shows(tool));
        Ok((page, tools.map(|tool| tool::served(tool.clone(), route.clone())).collect()))
    }

    fn handle(&self) -> Result<ServerHandle, McpError> {
        self.0.pool("")?.server().cloned().ok_or_else(|| no_such_server(""))
    }
}

fn visible(pool: &Pool, info: Arc<ServerInfo>) -> Arc<ServerInfo> {
    if pool.only_tools.is_none() { info } else { Arc::new(info.for_tools_alone()) }
}
