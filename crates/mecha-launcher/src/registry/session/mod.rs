//! One conversation's use of the registry: listing tools, and routing a tool's name to its server.

mod instances;
mod interlock_mode;
mod only_server;
mod permissions;
mod requests;
mod sending;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use futures_util::future::join_all;
use mecha_env::inert_line;
use mecha_mcp::tool::{Described, could_own};
use mecha_mcp::{McpError, McpErrorKind, ServerInfo};
use serde_json::value::RawValue;

pub use self::only_server::OnlyServer;
use super::handle::{ServerHandle, Want};
use super::interlock::History;
use super::pool::Pool;
use super::rounds::Rounds;
use super::seen::Seen;
use super::tool_set::{Location, ToolSet};
use super::{Ask, Registry, no_such_server};
use crate::sandbox::Events;
use crate::tool::{self, Route, Tool, ToolCtx, ToolOutput};

/// One conversation. Clones and the tools that it lists share its interlock.
#[derive(Clone)]
pub struct Session(Arc<Inner>);

struct Inner {
    registry: Registry,
    ask: Option<Arc<dyn Ask>>,
    /// They name its tenant's caller.
    events: Events,
    history: History,
    rounds: Rounds,
    seen: Seen,
    /// Its number in the table, if it has instances of its own.
    number: Option<u64>,
    closed: AtomicBool,
}

/// What a registry's servers offer.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Catalog {
    /// Their tools, in the config's order. No two have the same name.
    pub tools: Vec<Arc<dyn Tool>>,
    /// The servers and groups that the tools are of.
    pub servers: Vec<Served>,
    /// The servers whose tools are missing, by name.
    pub failures: Vec<(String, McpError)>,
}

/// A server or group whose tools are known.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Served {
    /// The prefix of its tools, which is empty where they have none.
    pub name: String,
    /// What its tools give as their server.
    pub label: String,
    /// The labels of its servers, as events and the host get them.
    pub members: Vec<String>,
    /// What it said of itself.
    pub info: ServerInfo,
    /// Whether it is confined.
    pub confined: bool,
    /// Whether it runs elsewhere, and so is not confined. A group is remote if it has such a member
    /// and no unconfined one.
    pub remote: bool,
}

impl Session {
    pub(super) fn new(
        registry: Registry,
        ask: Option<Arc<dyn Ask>>,
        number: Option<u64>,
        events: Events,
    ) -> Self {
        let (history, rounds, seen, closed) = Default::default();
        Self(Arc::new(Inner { registry, ask, events, history, rounds, seen, number, closed }))
    }

    /// Every server's tools, or why they are missing. Only servers whose tools are not known yet
    /// are started, all at once.
    pub async fn list(&self) -> Catalog {
        let (pools, mut catalog) = (self.pools().unwrap_or_default(), Catalog::default());
        for (pool, (tool_set, failures)) in pools
            .iter()
            .zip(join_all(pools.iter().map(|pool| pool.list_members(Want::Tools))).await)
        {
            catalog.failures.extend(failures);
            let Some(tool_set) = tool_set else { continue };
            catalog.tools.extend(self.tools(pool, &tool_set));
            let members = pool.members.iter().map(ServerHandle::label).collect();
            catalog.servers.push(Served {
                name: pool.prefix.clone(),
                label: pool.label(),
                members,
                info: tool_set.info.clone(),
                confined: tool_set.location == Location::Confined,
                remote: tool_set.location == Location::Remote,
            });
        }
        Catalog { tools: tool::merge(catalog.tools), ..catalog }
    }

    /// Calls a tool by its listed name, once. Only servers that could have it are started, and a
    /// name that is not known makes them list their tools again.
    pub async fn call(
        &self,
        name: &str,
        arguments: &RawValue,
        ctx: &ToolCtx,
    ) -> Result<ToolOutput, McpError> {
        let ticket = self.0.history.arrive();
        let found = match self.find(name).await {
            Err(error) if error.kind() == McpErrorKind::NotFound && ctx.relays_unknown => {
                self.unlisted(name).await.ok_or(error)
            }
            found => found,
        };
        let (pool, tool) = found.inspect_err(|_| self.record_refusal(name))?;
        self.checked_call(ticket, &pool, &tool, arguments, ctx).await
    }

    /// The tool that [`call`](Self::call) would reach by this name. It waits for no other server.
    /// Where two servers' names clash, the tool has the name that it would have alone.
    pub async fn tool(&self, name: &str) -> Result<Arc<dyn Tool>, McpError> {
        let (pool, tool) = self.find(name).await?;
        Ok(tool::served(tool, self.route(&pool)))
    }

    async fn find(&self, name: &str) -> Result<(Arc<Pool>, Arc<Described>), McpError> {
        match self.look_up(name, Want::Tools).await? {
            Some(found) => Ok(found),
            None => self.look_up(name, Want::Refresh).await?.ok_or_else(|| no_such_tool(name)),
        }
    }

    async fn unlisted(&self, name: &str) -> Option<(Arc<Pool>, Arc<Described>)> {
        let pool = self.pool("").ok()?;
        let tool = pool.tool_set(Want::Tools).await.ok()?.unlisted(name)?;
        Some((pool, Arc::new(tool)))
    }

    pub(crate) async fn call_listed(
        &self,
        pool: &str,
        tool: &Described,
        arguments: &RawValue,
        ctx: &ToolCtx,
    ) -> Result<ToolOutput, McpError> {
        let ticket = self.0.history.arrive();
        let pool = self
            .pools()?
            .iter()
            .find(|own| own.name == pool)
            .cloned()
            .ok_or_else(|| no_such_server(pool))?;
        self.checked_call(ticket, &pool, tool, arguments, ctx).await
    }

    fn route(&self, pool: &Pool) -> Arc<Route> {
        Arc::new(Route::Registry {
            session: self.clone(),
            name: pool.name.clone(),
            label: pool.label(),
        })
    }

    fn tools(&self, pool: &Pool, tool_set: &ToolSet) -> Vec<Arc<dyn Tool>> {
        let route = self.route(pool);
        tool_set.tools.iter().map(|one| tool::served(one.clone(), route.clone())).collect()
    }

    /// Looks a name up in the listings of those who could own it.
    async fn look_up(
        &self,
        name: &str,
        want: Want,
    ) -> Result<Option<(Arc<Pool>, Arc<Described>)>, McpError> {
        let all = self.pools()?;
        let pools: Vec<_> = all.iter().filter(|pool| could_own(&pool.prefix, name)).collect();
        let named = |pool: &Arc<Pool>, tool_set: &ToolSet| {
            Some((pool.clone(), tool_set.named(name)?.clone()))
        };
        if let [pool] = pools[..] {
            return Ok(named(pool, &*pool.tool_set(want).await?));
        }
        // If one of them fails, the name may be its own, and another must not answer in its place.
        let tool_sets = join_all(pools.iter().map(|pool| pool.tool_set(want)))
            .await
            .into_iter()
            .collect::<Result<Vec<_>, _>>()?;
        let pairs = || pools.iter().copied().zip(&tool_sets);
        let mut owners = pairs().filter_map(|(pool, tool_set)| named(pool, tool_set));
        // Only a clash changes a name.
        if let (Some(only), None) = (owners.next(), owners.next()) {
            return Ok(Some(only));
        }
        let merged = tool::merge(pairs().flat_map(|(pool, tool_set)| self.tools(pool, tool_set)));
        let owned = pairs().flat_map(|(pool, tool_set)| {
            tool_set.tools.iter().map(move |tool| (pool.clone(), tool.clone()))
        });
        Ok(merged
            .iter()
            .zip(owned)
            .find(|(listed, _)| listed.name() == name)
            .map(|(_, found)| found))
    }
}

fn no_such_tool(name: &str) -> McpError {
    McpError::new(McpErrorKind::NotFound, format!("there is no tool {:?}", shown(name)))
}

/// A name that a client chose.
fn shown(name: &str) -> String {
    inert_line(name).chars().take(128).collect()
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").finish_non_exhaustive()
    }
}
