//! The client's requests, as the registry and the gateway use them.

use mecha_env::Redactor;
use mecha_proto::{Object, Request, Timeouts};
use serde_json::value::RawValue;

use crate::error::{Failure, Operation};
use crate::stateless::Reply;
use crate::tool::{Described, ToolCtx, ToolOutput, bad_arguments};
use crate::{Client, McpError, tasks};

/// Unless the config says otherwise, progress keeps a call alive for this many timeouts.
pub const CEILING_FACTOR: u32 = 10;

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
        let request = request.only_in_epoch(checked.map(|epoch| epoch.0));
        // A proxy's stateless client gets the refusal, as it would from the server.
        let may_run_task = !(ctx.relays_unknown && ctx.relays_input);
        let (timeouts, mut failed) = (self.timeouts(ctx), None);
        let reply = match self.0.stateless.as_ref().filter(|_| may_run_task) {
            Some(it) => {
                Box::pin(it.send_rounds(&self.0, request, timeouts, ctx, false, &mut failed)).await
            }
            None => self.exchange(request, timeouts, ctx).await,
        };
        let reply = match (reply, failed) {
            (Err(failure), Some(round)) if tasks::are_required_by(&failure) => {
                Box::pin(self.run_task(round, timeouts, ctx)).await
            }
            (reply, _) => reply,
        };
        self.output(Operation::Call(tool), reply, ctx)
    }

    /// Whether a call of `tool` must go through [`call_as_task`](Self::call_as_task): an older
    /// server requires a task, and the caller has neither asked for one nor a client that could.
    pub fn needs_task(&self, tool: &Described, ctx: &ToolCtx) -> bool {
        tool.requires_task
            && self.0.stateless.is_none()
            && (ctx.relays_input || !ctx.relays_unknown)
            && ctx.params.as_ref().is_none_or(|params| params.get("task").is_none())
    }

    /// Like [`call`](Self::call), but asks an older server for a task, and waits for its result.
    pub async fn call_as_task(
        &self,
        tool: &str,
        arguments: &RawValue,
        ctx: &ToolCtx,
        checked: Option<Epoch>,
    ) -> Result<ToolOutput, McpError> {
        let mut params = ctx.params.as_deref().cloned().unwrap_or_default();
        params.set("task", &Object::default());
        let request =
            Request::call_tool(tool, arguments, Some(&params)).ok_or_else(bad_arguments)?;
        let request = request.only_in_epoch(checked.map(|epoch| epoch.0));
        let reply = self.run_task(request, self.timeouts(ctx), ctx).await;
        self.output(Operation::Call(tool), reply, ctx)
    }

    /// Reads the result of a task, which `method` gave, as that of any other call.
    pub fn task_output(
        &self,
        method: &str,
        result: Box<RawValue>,
        ctx: &ToolCtx,
    ) -> Result<ToolOutput, McpError> {
        let reply = Reply { result: result.into(), needs_input: false };
        self.output(Operation::Other(method), Ok(reply), ctx)
    }

    fn output(
        &self,
        operation: Operation<'_>,
        reply: Result<Reply, Failure>,
        ctx: &ToolCtx,
    ) -> Result<ToolOutput, McpError> {
        reply
            .and_then(|reply| Ok(ToolOutput::from_server(reply, &self.0.config, ctx)?))
            .map_err(|failure| self.0.connection.formatter.error(operation, failure))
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
        let mut request =
            Request::other(method, params).only_in_epoch(checked.map(|epoch| epoch.0));
        if ctx.relays_unknown && ctx.progress.is_none() {
            request = request.without_progress();
        }
        let reply = self.exchange(request, self.timeouts(ctx), ctx).await;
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

    /// Sends a request in the form that the server's revision needs.
    pub(crate) async fn exchange(
        &self,
        request: Request,
        timeouts: Timeouts,
        ctx: &ToolCtx,
    ) -> Result<Reply, Failure> {
        if let Some(stateless) = &self.0.stateless {
            // Boxed, so that the future of a call to an older server is small.
            return Box::pin(stateless.send(&self.0, request, timeouts, ctx, false)).await;
        }
        let result = self.0.connection.request(request, timeouts, ctx).await?;
        Ok(Reply { result, needs_input: false })
    }

    fn timeouts(&self, ctx: &ToolCtx) -> Timeouts {
        let config = &self.0.config;
        let silence = ctx.timeout.unwrap_or(config.call_timeout);
        let ceiling = config.call_ceiling.unwrap_or(silence.saturating_mul(CEILING_FACTOR));
        Timeouts { silence, ceiling }
    }
}
