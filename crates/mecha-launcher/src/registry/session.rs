//! One conversation's way to the registry's servers: routing, the interlock, and the call itself.

use std::fmt;
use std::sync::Arc;

use futures_util::future::join_all;
use mecha_config::Interlock;
use mecha_env::inert_line;
use mecha_mcp::tool::{self, Capabilities, Described, Tool, ToolCtx, ToolOutput};
use mecha_mcp::{McpError, McpErrorKind, Object, ServerInfo};
use mecha_sandbox::{EventKind, Events};
use serde_json::value::RawValue;
use tokio::time::Instant;

use super::interlock::{History, Ticket};
use super::offer::Offer;
use super::route::Guarded;
use super::slot::{Slot, Want};
use super::unit::Unit;
use super::{Ask, Registry, no_such_server};

/// How often a request that has not gone out is held back for a new listing, before it fails.
const MOST_HOLDS: usize = 5;
/// The requests, other than calls, that carry a model's words to a server.
const CARRYING: [&str; 4] =
    ["resources/read", "prompts/get", "resources/subscribe", "completion/complete"];

/// One conversation. Clones and the tools that it lists share its interlock.
#[derive(Clone)]
pub struct Session(Arc<Inner>);

struct Inner {
    registry: Registry,
    ask: Option<Arc<dyn Ask>>,
    history: History,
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
}

impl Session {
    pub(super) fn new(registry: Registry, ask: Option<Arc<dyn Ask>>) -> Self {
        Self(Arc::new(Inner { registry, ask, history: History::default() }))
    }

    /// Every server's tools, or why they are missing. Only servers whose tools are not known yet
    /// are started, all at once.
    pub async fn list(&self) -> Catalog {
        let (units, mut catalog) = (self.units(), Catalog::default());
        for (unit, (offer, failures)) in
            units.iter().zip(join_all(units.iter().map(|unit| unit.survey(Want::Offer))).await)
        {
            catalog.failures.extend(failures);
            let Some(offer) = offer else { continue };
            catalog.tools.extend(self.tools(unit, &offer));
            let members = unit.members.iter().map(Slot::label).collect();
            catalog.servers.push(Served {
                name: unit.prefix.clone(),
                label: unit.label(),
                members,
                info: offer.info.clone(),
                confined: offer.confined,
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
        let (unit, tool) = match self.route(name, Want::Offer).await? {
            Some(found) => found,
            None => self.route(name, Want::Refresh).await?.ok_or_else(|| no_such_tool(name))?,
        };
        self.guarded_call(ticket, &unit, &tool, arguments, ctx).await
    }

    /// Sends a server or group, by [`Served::name`], a request other than a call, such as for a
    /// prompt or a resource. It goes out only while the server's tools are checked.
    pub async fn request(
        &self,
        server: &str,
        method: &str,
        params: Object,
        ctx: &ToolCtx,
    ) -> Result<Box<RawValue>, McpError> {
        if method.starts_with("tools/") {
            return Err(McpError::new(
                McpErrorKind::Arguments,
                "tools are listed and called through `list` and `call`".into(),
            ));
        }
        let ticket = CARRYING.contains(&method).then(|| self.0.history.arrive());
        let unit = self
            .units()
            .iter()
            .find(|unit| unit.prefix == server)
            .cloned()
            .ok_or_else(|| no_such_server(server))?;
        let (name, mode) =
            (format!("{method} of {}", unit.label()), self.0.registry.table().interlock);
        let (mut cleared, mut holds) = (mode == Interlock::Off, 0);
        loop {
            let (mut lease, offer) = unit.lease(None).await?;
            if let Some(ticket) = &ticket {
                // Only the first two bring the server's content into the conversation.
                let sends = Capabilities {
                    external_send: offer.capabilities.external_send,
                    ..Capabilities::default()
                };
                let capabilities =
                    if CARRYING[..2].contains(&method) { offer.capabilities } else { sends };
                ticket.declare(&name, capabilities);
                while !ticket.commit(&name, capabilities, cleared) {
                    cleared = self.judge(ticket, mode, &unit, &name, capabilities).await?;
                }
                cleared |= capabilities.external_send;
            }
            let result =
                lease.client.request(method, params.clone(), ctx, Some(lease.checked)).await;
            lease.served = result.is_ok() && CARRYING[..2].contains(&method);
            if !is_held(&result, &mut holds) {
                return result;
            }
        }
    }

    pub(super) async fn call_listed(
        &self,
        unit: &str,
        tool: &Described,
        arguments: &RawValue,
        ctx: &ToolCtx,
    ) -> Result<ToolOutput, McpError> {
        let ticket = self.0.history.arrive();
        let unit = self
            .units()
            .iter()
            .find(|own| own.name == unit)
            .cloned()
            .ok_or_else(|| no_such_server(unit))?;
        self.guarded_call(ticket, &unit, tool, arguments, ctx).await
    }

    fn units(&self) -> Arc<[Arc<Unit>]> {
        self.0.registry.table().units.clone()
    }

    fn events(&self) -> &Events {
        &self.0.registry.0.shared.config.events
    }

    fn tools(&self, unit: &Unit, offer: &Offer) -> Vec<Arc<dyn Tool>> {
        let route = Arc::new(Guarded {
            session: self.clone(),
            unit: unit.name.clone(),
            label: unit.label(),
        });
        offer.tools.iter().map(|one| tool::served(one.clone(), route.clone())).collect()
    }

    /// Looks a name up in the listings of those who could own it.
    async fn route(
        &self,
        name: &str,
        want: Want,
    ) -> Result<Option<(Arc<Unit>, Arc<Described>)>, McpError> {
        let units: Vec<_> = self
            .units()
            .iter()
            .filter(|unit| tool::could_own(&unit.prefix, name))
            .cloned()
            .collect();
        // If one of them fails, the name may be its own, and another must not answer in its place.
        let offers = join_all(units.iter().map(|unit| unit.offer(want)))
            .await
            .into_iter()
            .collect::<Result<Vec<_>, _>>()?;
        if let ([unit], [offer]) = (&units[..], &offers[..]) {
            return Ok(offer.named(name).map(|tool| (unit.clone(), tool.clone())));
        }
        let pairs = || units.iter().zip(&offers);
        let merged = tool::merge(pairs().flat_map(|(unit, offer)| self.tools(unit, offer)));
        let owned = pairs().flat_map(|(unit, offer)| {
            offer.tools.iter().map(move |tool| (unit.clone(), tool.clone()))
        });
        Ok(merged
            .iter()
            .zip(owned)
            .find(|(listed, _)| listed.name() == name)
            .map(|(_, found)| found))
    }

    async fn guarded_call(
        &self,
        ticket: Ticket<'_>,
        unit: &Unit,
        tool: &Described,
        arguments: &RawValue,
        ctx: &ToolCtx,
    ) -> Result<ToolOutput, McpError> {
        let mut record = CallRecord {
            events: self.events(),
            server: unit.label(),
            tool: &tool.name,
            began: Instant::now(),
            outcome: "cancelled",
        };
        let mut sent = false;
        let result = self.send(&ticket, unit, tool, arguments, ctx, &mut sent).await;
        record.outcome = match &result {
            Ok(output) if output.is_error => "error",
            Ok(_) => "ok",
            Err(_) if sent => "failed",
            Err(_) => "refused",
        };
        result
    }

    async fn send(
        &self,
        ticket: &Ticket<'_>,
        unit: &Unit,
        tool: &Described,
        arguments: &RawValue,
        ctx: &ToolCtx,
        sent: &mut bool,
    ) -> Result<ToolOutput, McpError> {
        let (name, upstream, mode) =
            (&tool.name, &tool.definition.name, self.0.registry.table().interlock);
        let (mut capabilities, mut cleared, mut holds): (Capabilities, _, _) =
            (tool.capabilities, mode == Interlock::Off, 0);
        ticket.declare(name, capabilities);
        loop {
            // Judged before the server is started for it, and again below by the real listing.
            cleared = cleared || self.judge(ticket, mode, unit, name, capabilities).await?;
            let (mut lease, offer) = unit.lease(Some(upstream)).await?;
            capabilities = capabilities
                .widen(offer.upstream(upstream).ok_or_else(|| no_such_tool(name))?.capabilities);
            if !ticket.commit(name, capabilities, cleared) {
                continue;
            }
            // It must not be held against itself.
            cleared |= capabilities.external_send;
            let result = lease.client.call(upstream, arguments, ctx, Some(lease.checked)).await;
            lease.served = result.is_ok();
            if !is_held(&result, &mut holds) {
                *sent = !result.as_ref().is_err_and(|error| {
                    matches!(error.kind(), McpErrorKind::Stale | McpErrorKind::Arguments)
                });
                return result;
            }
        }
    }

    /// Says whether the request tripped the interlock and was let through, or refuses it.
    async fn judge(
        &self,
        ticket: &Ticket<'_>,
        mode: Interlock,
        unit: &Unit,
        tool: &str,
        capabilities: Capabilities,
    ) -> Result<bool, McpError> {
        let Some(armed) = ticket.armed(capabilities).await else { return Ok(false) };
        let why = armed.describe(tool);
        let (action, refusal) = match (mode, &self.0.ask) {
            (Interlock::Alert, _) => ("alert", None),
            (Interlock::Ask, Some(ask))
                if ask.approve(&format!("{why}. Allow this call?")).await =>
            {
                ("approved", None)
            }
            (Interlock::Ask, _) => {
                ("refused", Some("The user did not approve it, or could not be asked"))
            }
            _ => ("block", Some("It can be called from a new session")),
        };
        self.events().emit(&unit.label(), EventKind::Interlock { tool: tool.to_owned(), action });
        if action == "alert" {
            tracing::warn!("interlock: {why}");
        }
        refusal.map_or(Ok(true), |more| {
            Err(McpError::new(
                McpErrorKind::Interlock,
                format!("the interlock refused the call: {why}. {more}."),
            ))
        })
    }
}

/// Whether the request did not go out because the server's tools changed, and may wait once more.
fn is_held<T>(result: &Result<T, McpError>, holds: &mut usize) -> bool {
    *holds += 1;
    *holds <= MOST_HOLDS && result.as_ref().is_err_and(|error| error.kind() == McpErrorKind::Stale)
}

fn no_such_tool(name: &str) -> McpError {
    let name: String = inert_line(name).chars().take(128).collect();
    McpError::new(McpErrorKind::NotFound, format!("there is no tool {name:?}"))
}

/// Emits a call's event when it is dropped, so that a cancelled call has one too.
struct CallRecord<'a> {
    events: &'a Events,
    server: String,
    tool: &'a str,
    began: Instant,
    outcome: &'static str,
}

impl Drop for CallRecord<'_> {
    fn drop(&mut self) {
        let duration_ms = u64::try_from(self.began.elapsed().as_millis()).unwrap_or(u64::MAX);
        self.events.emit(
            &self.server,
            EventKind::Call { tool: self.tool.to_owned(), outcome: self.outcome, duration_ms },
        );
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").finish_non_exhaustive()
    }
}
