//! What a request passes on its way out: the interlock, a checked server, and the record of it.

use mecha_config::Interlock;
use mecha_mcp::tool::{Capabilities, Described, ToolCtx, ToolOutput};
use mecha_mcp::{McpError, McpErrorKind, Object};
use mecha_sandbox::Events;
use serde_json::value::RawValue;
use tokio::time::Instant;

use super::{Session, no_such_tool};
use crate::registry::interlock::{Call, Ticket};
use crate::registry::no_such_server;
use crate::registry::unit::Unit;

/// How often a request that has not gone out is held back for a new listing, before it fails.
const MOST_HOLDS: usize = 5;
/// The requests, other than calls, that carry a model's words to a server.
const CARRYING: [&str; 4] =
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
        let ticket = CARRYING.contains(&method).then(|| self.0.history.arrive());
        let unit = self
            .units()?
            .iter()
            .find(|unit| unit.prefix == server)
            .cloned()
            .ok_or_else(|| no_such_server(server))?;
        let (name, mode) =
            (format!("{method} of {}", unit.label()), self.0.registry.table().interlock);
        let (mut cleared, mut holds) = (mode == Interlock::Off, 0);
        let issuer = self.0.rounds.issuer(&unit, method, Some(&params));
        loop {
            let (mut lease, offer) = unit.lease(None, issuer.as_deref()).await?;
            if let Some(ticket) = &ticket {
                // Only the first two bring the server's content into the conversation.
                let sends = Capabilities {
                    external_send: offer.capabilities.external_send,
                    ..Capabilities::default()
                };
                let capabilities =
                    if CARRYING[..2].contains(&method) { offer.capabilities } else { sends };
                let call = Call { server: &unit.name, name: &name, capabilities };
                ticket.declare(call);
                while !ticket.commit(call, mode, cleared) {
                    cleared = self.judge(ticket, mode, &unit, call).await?;
                }
                cleared |= capabilities.external_send;
            }
            ctx.host.iter().for_each(|host| host.sending(&lease.of.label));
            let result = lease
                .of
                .client
                .inner()
                .request(method, params.clone(), ctx, Some(lease.checked))
                .await;
            result
                .iter()
                .for_each(|result| self.0.rounds.note(&unit, method, &lease.of.name, result.get()));
            lease.served = result.is_ok() && CARRYING[..2].contains(&method);
            if !is_held(&result, &mut holds) {
                return result;
            }
        }
    }

    pub(super) fn events(&self) -> &Events {
        &self.0.registry.0.shared.config.events
    }

    pub(super) async fn guarded_call(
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
        let mut call = Call { server: &unit.name, name, capabilities: tool.capabilities };
        let (mut cleared, mut holds) = (mode == Interlock::Off, 0);
        ticket.declare(call);
        let issuer = self.0.rounds.issuer(unit, upstream, ctx.params.as_deref());
        loop {
            // Judged before the server is started for it, and again below by the real listing.
            cleared = cleared || self.judge(ticket, mode, unit, call).await?;
            let (mut lease, offer) = unit.lease(Some(upstream), issuer.as_deref()).await?;
            let listed = offer.upstream(upstream).ok_or_else(|| no_such_tool(name))?;
            call.capabilities = call.capabilities.widen(listed.capabilities);
            if !ticket.commit(call, mode, cleared) {
                cleared = false;
                continue;
            }
            // It must not be held against itself.
            cleared |= call.capabilities.external_send;
            ctx.host.iter().for_each(|host| host.sending(&lease.of.label));
            let result = lease.of.client.call(upstream, arguments, ctx, Some(lease.checked)).await;
            lease.served = result.is_ok();
            if let (Ok(output), true) = (&result, ctx.relays_input) {
                self.0.rounds.note(
                    unit,
                    upstream,
                    &lease.of.name,
                    mecha_mcp::tool::result_json(output).get(),
                );
            }
            if !is_held(&result, &mut holds) {
                *sent = !result.as_ref().is_err_and(|error| {
                    matches!(error.kind(), McpErrorKind::Stale | McpErrorKind::Arguments)
                });
                return result;
            }
        }
    }
}

/// Whether the request did not go out because the server's tools changed, and may wait once more.
fn is_held<T>(result: &Result<T, McpError>, holds: &mut usize) -> bool {
    *holds += 1;
    *holds <= MOST_HOLDS && result.as_ref().is_err_and(|error| error.kind() == McpErrorKind::Stale)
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
