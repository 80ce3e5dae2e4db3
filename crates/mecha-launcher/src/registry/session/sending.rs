//! Sends a call: applies the interlock, leases a checked server, and emits the event.

use mecha_config::Interlock;
use mecha_mcp::tool::{Described, ToolCtx, ToolOutput, could_own};
use mecha_mcp::{McpError, McpErrorKind};
use serde_json::value::RawValue;
use tokio::time::Instant;

use super::{Session, no_such_tool, shown};
use crate::registry::interlock::{Call, Ticket};
use crate::registry::pool::Pool;
use crate::sandbox::Events;

/// How often a request that has not gone out is retried after a new listing, before it fails.
const MAX_RETRIES: usize = 5;

impl Session {
    pub(super) fn events(&self) -> &Events {
        &self.0.events
    }

    /// Gives a tenant's call its event although no tool was found for it: the tool may be forbidden
    /// or unknown, or its server may be down. A name that fits no server has none.
    pub fn record_refusal(&self, name: &str) {
        let table = self.0.registry.table();
        let tenant = self.0.number.and_then(|number| table.of_session(number)?.tenant);
        let owners = table.common.pools.iter().filter(|pool| could_own(&pool.prefix, name));
        let server = tenant.and(owners.max_by_key(|pool| pool.prefix.len())).map(|it| it.label());
        drop(table);
        if let Some(server) = server {
            self.events().emit(&server, mecha_state::events::call(shown(name), "refused", 0));
        }
    }

    pub(super) async fn checked_call(
        &self,
        ticket: Ticket<'_>,
        pool: &Pool,
        tool: &Described,
        arguments: &RawValue,
        ctx: &ToolCtx,
    ) -> Result<ToolOutput, McpError> {
        let mut record = CallRecord {
            events: self.events(),
            server: pool.label(),
            tool: &tool.name,
            began: Instant::now(),
            outcome: "cancelled",
        };
        let mut sent = false;
        let result = self.send(&ticket, pool, tool, arguments, ctx, &mut sent).await;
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
        pool: &Pool,
        tool: &Described,
        arguments: &RawValue,
        ctx: &ToolCtx,
        sent: &mut bool,
    ) -> Result<ToolOutput, McpError> {
        let (name, upstream, mode) =
            (&tool.name, &tool.definition.name, self.0.registry.table().interlock);
        let mut call = Call { server: &pool.name, name, capabilities: tool.capabilities };
        let (mut cleared, mut retries) = (mode == Interlock::Off, 0);
        ticket.declare(call);
        let issuer = self.0.rounds.issuer(pool, upstream, ctx.params.as_deref());
        loop {
            // Judged before the server is started for it, and again below by the real listing.
            cleared = cleared || self.apply_interlock(ticket, mode, pool, call).await?;
            let (mut lease, tool_set) = pool.lease(Some(upstream), issuer.as_deref()).await?;
            let unlisted;
            let listed = match tool_set.upstream(upstream) {
                Some(listed) => listed,
                None => {
                    unlisted = tool_set.unlisted(upstream).filter(|_| ctx.relays_unknown);
                    unlisted.as_ref().ok_or_else(|| no_such_tool(name))?
                }
            };
            // They may have changed while it waited for the server or the user.
            if !self.is_permitted(|permissions| pool.allows(permissions, tool)) {
                return Err(no_such_tool(name));
            }
            let gained = lease.server.client.gained_capabilities();
            call.capabilities = call.capabilities.widen(listed.capabilities).widen(gained);
            if !ticket.commit(call, mode, cleared) {
                cleared = false;
                continue;
            }
            // On a retry, its own first attempt must not trip the interlock.
            cleared |= call.capabilities.external_send;
            if let Some(host) = &ctx.host {
                host.sending(&lease.server.label);
            }
            let result =
                lease.server.client.call(listed, arguments, ctx, Some(lease.checked)).await;
            lease.served = result.is_ok();
            if let Ok(output) = &result
                && (output.is_input_required()
                    || ctx.params.as_ref().is_some_and(|params| params.get("task").is_some()))
            {
                lease.server.tasks.note(None, Some(output.raw()));
            }
            if let Ok(output) = &result
                && pool.members.len() > 1
                && (ctx.relays_input || ctx.params.is_some())
            {
                self.0.rounds.note(pool, upstream, &lease.server.name, output.raw());
            }
            if !should_retry(&result, &mut retries) {
                *sent = !result.as_ref().is_err_and(|error| {
                    matches!(error.kind(), McpErrorKind::Stale | McpErrorKind::Arguments)
                });
                return result;
            }
        }
    }
}

/// Whether the request did not go out because the server's tools changed, and may wait once more.
pub(super) fn should_retry<T>(result: &Result<T, McpError>, retries: &mut usize) -> bool {
    *retries += 1;
    *retries <= MAX_RETRIES
        && result.as_ref().is_err_and(|error| error.kind() == McpErrorKind::Stale)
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
        let event = mecha_state::events::call(self.tool.to_owned(), self.outcome, duration_ms);
        self.events.emit(&self.server, event);
    }
}
