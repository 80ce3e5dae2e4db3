//! The client's requests, as the registry and the gateway use them.

use mecha_env::Redactor;
use mecha_proto::{Object, Request, Timeouts};
use serde_json::value::RawValue;

use crate::error::{Failure, Operation};
use crate::stateless::Reply;
use crate::tool::{ToolCtx, ToolOutput, bad_arguments};
use crate::{Client, McpError};

/// Unless the config says otherwise, progress keeps a call alive for this many timeouts.
const CEILING_FACTOR: u32 = 10;

/// How often a server's tools have changed, or may have.
///
/// Take it before a listing. A request that is given it goes out only while that listing is
/// current, and otherwise fails with [`Stale`](crate::McpErrorKind::Stale) without being sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Epoch(pub(crate) u64);

impl Client {
    /// The present [`Epoch`].
    pub fn epoch(&self) -> Epoch {
        Epoch(self.0.connection.epoch())
    }

    /// Calls a tool by the server's own name for it, whatever the config's filters say.
    pub async fn call(
        &self,
        tool: &str,
        arguments: &RawValue,
        ctx: &ToolCtx,
        checked: Option<Epoch>,
    ) -> Result<ToolOutput, McpError> {
        let request =
            Request::call_tool(tool, arguments, ctx.params.as_deref()).ok_or_else(bad_arguments)?;
        let reply = self.send(request, ctx, checked).await;
        reply
            .and_then(|reply| Ok(ToolOutput::from_server(reply, &self.0.config, ctx)?))
            .map_err(|failure| self.0.connection.formatter.error(Operation::Call(tool), failure))
    }

    /// Sends any request, and gives its result as it came.
    ///
    /// `ping`, `logging/setLevel`, `resources/subscribe` and `resources/unsubscribe` have their
    /// effect on a stateless server too, although its revision has none of them.
    pub async fn request(
        &self,
        method: &str,
        params: Object,
        ctx: &ToolCtx,
        checked: Option<Epoch>,
    ) -> Result<Box<RawValue>, McpError> {
        let failed = |failure| self.0.connection.formatter.error(Operation::Other(method), failure);
        let allowed = self.timeouts(ctx).silence;
        if let Some(stateless) = &self.0.stateless
            && let Some(outcome) = stateless.emulate(&self.0, method, &params, allowed).await
        {
            return outcome.map(|()| Object::default().to_raw()).map_err(failed);
        }
        let reply = self.send(Request::other(method, params), ctx, checked).await;
        reply.map(|reply| reply.result.into_raw()).map_err(failed)
    }

    /// Sends a notification, unless the server's revision has done away with it.
    pub fn notify(&self, method: &str, params: Option<&RawValue>) {
        self.0.connection.notify(method, params);
    }

    /// Waits until the connection has ended, and says why. Safe to cancel.
    pub async fn ended(&self) -> McpError {
        let connection = &self.0.connection;
        connection.formatter.error(Operation::Nothing, connection.ended().await)
    }

    /// Whether the connection has ended.
    pub fn has_ended(&self) -> bool {
        self.0.connection.has_ended()
    }

    /// The server's words for an error or a log: redacted, bounded and inert.
    pub fn quote(&self, words: &str) -> String {
        self.0.connection.formatter.quote(words)
    }

    /// A redactor for the secrets that no config shows: the tokens and session ids used so far.
    pub fn runtime_secrets(&self) -> Redactor {
        self.0.connection.formatter.with_added_secrets(Redactor::default())
    }

    async fn send(
        &self,
        request: Request,
        ctx: &ToolCtx,
        checked: Option<Epoch>,
    ) -> Result<Reply, Failure> {
        let request = request.only_in_epoch(checked.map(|epoch| epoch.0));
        self.exchange(request, self.timeouts(ctx), ctx).await
    }

    /// Sends a request in the form that the server's revision needs.
    pub(crate) async fn exchange(
        &self,
        request: Request,
        timeouts: Timeouts,
        ctx: &ToolCtx,
    ) -> Result<Reply, Failure> {
        if let Some(stateless) = &self.0.stateless {
            return stateless.send(&self.0, request, timeouts, ctx).await;
        }
        let result = self.0.connection.request(request, timeouts, ctx.progress.as_ref()).await?;
        Ok(Reply { result, needs_input: false })
    }

    fn timeouts(&self, ctx: &ToolCtx) -> Timeouts {
        let config = &self.0.config;
        let silence = ctx.timeout.unwrap_or(config.call_timeout);
        let ceiling = config.call_ceiling.unwrap_or(silence.saturating_mul(CEILING_FACTOR));
        Timeouts { silence, ceiling }
    }
}
