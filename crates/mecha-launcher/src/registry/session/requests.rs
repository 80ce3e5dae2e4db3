//! Sends what is not a call: it too needs a checked server, and passes the interlock.

use std::sync::Arc;

use mecha_config::Interlock;
use mecha_mcp::tool::{Capabilities, ToolCtx};
use mecha_mcp::{McpError, McpErrorKind, Object};
use mecha_pins::{Context, Drift};
use mecha_proto::pick_members;
use serde_json::value::RawValue;

use super::Session;
use super::sending::should_retry;
use crate::registry::fast_path::Lease;
use crate::registry::handle::Want;
use crate::registry::interlock::{Call, Ticket};
use crate::registry::methods::Effect;
use crate::registry::pool::Pool;
use crate::registry::{drift, no_such_server};

/// The interlock keeps a method's name for the rest of the session, and may show it.
const MAX_NAME_CHARS: usize = 128;

/// A request or notification on its way through the checks.
pub(super) struct Outbound<'a> {
    pool: &'a Pool,
    method: &'a str,
    effect: Effect,
    /// One without an effect has none.
    ticket: Option<Ticket<'a>>,
    is_cleared: bool,
}

impl Session {
    /// Sends a server or group, by [its name](super::Served::name), a request other than a call,
    /// such as for a prompt or a resource. It goes out only while the server's tools are checked.
    ///
    /// To the interlock, a method that mecha does not know can do all that its server can. It fails
    /// with [`NotFound`](mecha_mcp::McpErrorKind::NotFound) if it could get around a filter or a pin.
    pub async fn request(
        &self,
        server: &str,
        method: &str,
        params: Object,
        ctx: &ToolCtx,
    ) -> Result<Box<RawValue>, McpError> {
        let effect = Effect::of_request(method)?;
        self.send_request(&*self.pool(server)?, method, effect, params, ctx).await
    }

    /// Sends a notification that mecha does not know, under the rules of such a
    /// [`request`](Self::request).
    pub async fn notify_unknown(
        &self,
        server: &str,
        method: &str,
        params: Option<&RawValue>,
    ) -> Result<(), McpError> {
        let pool = self.pool(server)?;
        let mut outbound = self.outbound(&pool, method, Effect::unknown(method)?);
        self.clear(&mut outbound, None).await?.server.client.notify(method, params);
        Ok(())
    }

    /// Tells the interlock that a server's message of a method that mecha does not know has reached
    /// the conversation, which may have brought anything that the server can read.
    pub fn record_unknown(&self, server: &str, method: &str) {
        let Ok(pool) = self.pool(server) else { return };
        let known = pool.members.iter().filter_map(|member| member.tool_set());
        let all = known.fold(Capabilities::default(), |all, member| all.widen(member.unknown));
        let capabilities = Capabilities { external_send: false, ..all };
        let call = Call { server: &pool.name, name: &name(method, &pool), capabilities };
        self.0.history.arrive().commit(call, Interlock::Off, true);
    }

    pub(super) fn pool(&self, prefix: &str) -> Result<Arc<Pool>, McpError> {
        let found = self.pools()?.iter().find(|pool| pool.prefix == prefix).cloned();
        found.ok_or_else(|| no_such_server(prefix))
    }

    pub(super) async fn send_request(
        &self,
        pool: &Pool,
        method: &str,
        effect: Effect,
        params: Object,
        ctx: &ToolCtx,
    ) -> Result<Box<RawValue>, McpError> {
        let seen = &self.0.seen;
        let sends = effect.and_sends() == effect || !seen.has_all_in(pool, &params);
        let effect = if sends { effect.and_sends() } else { effect };
        let (mut outbound, mut retries) = (self.outbound(pool, method, effect), 0);
        let issuer = self.0.rounds.issuer(pool, method, Some(&params));
        loop {
            let mut lease = self.clear(&mut outbound, issuer.as_deref()).await?;
            lease.is_ping = method == "ping";
            if method == "subscriptions/listen" {
                lease.make_passive();
            }
            if let Some(host) = &ctx.host {
                host.sending(&lease.server.label);
            }
            if method == "resources/subscribe" {
                seen.note(pool, params.get("uri"));
            }
            let client = &lease.server.client;
            let result = client.checked_request(method, params.clone(), ctx, lease.checked).await;
            if let Ok(result) = &result
                && pool.members.len() > 1
            {
                self.0.rounds.note(pool, method, &lease.server.name, result);
            }
            let (reply, error) = (result.as_deref().ok(), result.as_ref().err());
            if let Some(page) = reply
                && method.ends_with("/list")
            {
                lease.make_passive();
                check_page(pool, &lease, method, page).await?;
                seen.note(pool, pick_members(reply, ["nextCursor"]).get("nextCursor"));
            }
            if matches!(method, "tasks/get" | "tasks/result" | "tasks/cancel")
                && error.is_none_or(|error| error.kind() == McpErrorKind::Rejected)
            {
                lease.server.tasks.note(params.text("taskId"), reply);
            }
            lease.served = result.is_ok() && effect.reads();
            if !should_retry(&result, &mut retries) {
                return result;
            }
        }
    }

    fn outbound<'a>(&'a self, pool: &'a Pool, method: &'a str, effect: Effect) -> Outbound<'a> {
        let ticket = (effect != Effect::None).then(|| self.0.history.arrive());
        Outbound { pool, method, effect, ticket, is_cleared: false }
    }

    /// A lease on a server that `outbound` may go to now, and which is `member` if one is named.
    async fn clear(
        &self,
        outbound: &mut Outbound<'_>,
        member: Option<&str>,
    ) -> Result<Lease, McpError> {
        let Outbound { pool, method, effect, ticket, is_cleared } = outbound;
        self.check_method(pool, method)?;
        let (lease, tool_set) = pool.lease(None, member).await?;
        let Some(ticket) = ticket else { return Ok(lease) };
        let (capabilities, mode) =
            (effect.at(&tool_set, method)?, self.0.registry.table().interlock);
        let call = Call { server: &pool.name, name: &name(method, pool), capabilities };
        ticket.declare(call);
        while !ticket.commit(call, mode, *is_cleared || mode == Interlock::Off) {
            *is_cleared = self.apply_interlock(ticket, mode, pool, call).await?;
        }
        // The permissions may have changed while it waited for the server or the user.
        self.check_method(pool, method)?;
        // On a retry, its own first attempt must not trip the interlock.
        *is_cleared |= capabilities.external_send;
        Ok(lease)
    }
}

/// Holds a page of prompts or resource templates to the pin. The page itself is judged, since the
/// server may have shown its supervisor another.
async fn check_page(
    pool: &Pool,
    lease: &Lease,
    method: &str,
    page: &RawValue,
) -> Result<(), McpError> {
    let (definition, mut found) = (&lease.server.definition, Drift::default());
    if let Some(pin) = &definition.pin
        && let Some(context) = Context::of_page(method, page)
    {
        context.add_drift(pin, &mut found);
    }
    let found = drift::quoted(&found, |name| lease.server.client.inner().quote(name));
    if !found.is_empty() {
        // The supervisor then reports the drift, and acts on `on_drift`.
        let _blocked = Box::pin(pool.tool_set(Want::Refresh)).await;
    }
    if drift::blocks(definition, &found) { Err(drift::error(definition, &found)) } else { Ok(()) }
}

fn name(method: &str, pool: &Pool) -> String {
    format!("{method:.MAX_NAME_CHARS$} of {}", pool.label())
}
