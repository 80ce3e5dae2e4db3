//! Sends a request: applies the interlock, leases a checked server, and emits the event.

use mecha_config::Interlock;
use mecha_mcp::tool::{Capabilities, Described, ToolCtx, ToolOutput};
use mecha_mcp::{McpError, McpErrorKind, Object};
use serde_json::value::RawValue;
use tokio::time::Instant;

use super::{Session, no_such_tool};
use crate::registry::interlock::{Call, Ticket};
use crate::registry::no_such_server;
use crate::registry::pool::Pool;
use crate::sandbox::Events;

/// How often a request that has not gone out is retried after a new listing, before it fails.
const MAX_RETRIES: usize = 5;
/// The requests, other than calls, that carry a model's words to a server.
const OUTBOUND_METHODS: [&str; 4] =
    ["resources/read", "prompts/get", "resources/subscribe", "completion/complete"];

impl Session {
    /// Sends a server or group, by [its name](super::Served::name), a request other than a call,
    /// such as for a prompt or a resource. It goes out only while the server's tools are checked.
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
        let ticket = OUTBOUND_METHODS.contains(&method).then(|| self.0.history.arrive());
        let pool = self
            .pools()?
            .iter()
            .find(|pool| pool.prefix == server)
            .cloned()
            .ok_or_else(|| no_such_server(server))?;
        let (name, mode) =
            (format!("{method} of {}", pool.label()), self.0.registry.table().interlock);
        let (mut cleared, mut retries) = (mode == Interlock::Off, 0);
        let issuer = self.0.rounds.issuer(&pool, method, Some(&params));
        loop {
            let (mut lease, tool_set) = pool.lease(None, issuer.as_deref()).await?;
            if let Some(ticket) = &ticket {
                // Only the first two bring the server's content into the conversation.
                let sends = Capabilities {
                    external_send: tool_set.capabilities.external_send,
                    ..Capabilities::default()
                };
                let capabilities = if OUTBOUND_METHODS[..2].contains(&method) {
                    tool_set.capabilities
                } else {
                    sends
                };
                let call = Call { server: &pool.name, name: &name, capabilities };
                ticket.declare(call);
                while !ticket.commit(call, mode, cleared) {
                    cleared = self.apply_interlock(ticket, mode, &pool, call).await?;
                }
                cleared |= capabilities.external_send;
            }
            if let Some(host) = &ctx.host {
                host.sending(&lease.server.label);
            }
            let result = lease
                .server
                .client
                .inner()
                .request(method, params.clone(), ctx, Some(lease.checked))
                .await;
            if let Ok(result) = &result {
                self.0.rounds.note(&pool, method, &lease.server.name, result.get());
            }
            lease.served = result.is_ok() && OUTBOUND_METHODS[..2].contains(&method);
            if !should_retry(&result, &mut retries) {
                return result;
            }
        }
    }

    pub(super) fn events(&self) -> &Events {
        &self.0.registry.0.shared.config.events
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
            let listed = tool_set.upstream(upstream).ok_or_else(|| no_such_tool(name))?;
            call.capabilities = call.capabilities.widen(listed.capabilities);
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
                lease.server.client.call(upstream, arguments, ctx, Some(lease.checked)).await;
            lease.served = result.is_ok();
            if let (Ok(output), true) = (&result, ctx.relays_input) {
                self.0.rounds.note(
                    pool,
                    upstream,
                    &lease.server.name,
                    mecha_mcp::tool::result_json(output).get(),
                );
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
fn should_retry<T>(result: &Result<T, McpError>, retries: &mut usize) -> bool {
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
