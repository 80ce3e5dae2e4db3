//! The client below its tools, for whatever supervises or relays it.

use mecha_proto::{Object, Request, Timeouts};
use serde_json::value::RawValue;

use crate::error::{Asked, Failure};
use crate::tool::{ToolCtx, ToolOutput, bad_arguments};
use crate::{McpClient, McpError};

/// Unless the config says otherwise, progress keeps a call alive for this many timeouts.
const CEILING_FACTOR: u32 = 10;

/// How often a server has said that its tools changed.
///
/// Take it before a listing. A request that is given it goes out only while that listing still
/// stands, and otherwise fails with [`Stale`](crate::McpErrorKind::Stale) without being sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Epoch(pub(crate) u64);

impl McpClient {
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
        let request = Request::call_tool_with(tool, arguments, ctx.params.as_deref())
            .ok_or_else(bad_arguments)?;
        let reply = self.send(request, ctx, checked).await;
        let output = reply.and_then(|result| {
            Ok(ToolOutput::from_server(result, self.0.config.limits.json_depth)?)
        });
        output.map_err(|failure| self.0.connection.narrator.error(Asked::Call(tool), failure))
    }

    /// Sends any request, and gives its result as it came.
    pub async fn request(
        &self,
        method: &str,
        params: Object,
        ctx: &ToolCtx,
        checked: Option<Epoch>,
    ) -> Result<Box<RawValue>, McpError> {
        let reply = self.send(Request::other(method, params), ctx, checked).await;
        reply.map_err(|failure| self.0.connection.narrator.error(Asked::Other(method), failure))
    }

    /// Sends a notification.
    pub fn notify(&self, method: &str, params: Option<&RawValue>) {
        self.0.connection.notify(method, params);
    }

    /// Waits until the connection has ended, and says why. Safe to cancel.
    pub async fn ended(&self) -> McpError {
        let connection = &self.0.connection;
        connection.narrator.error(Asked::Nothing, connection.ended().await)
    }

    /// The server's words for an error or a log: redacted, bounded and inert.
    pub fn quote(&self, words: &str) -> String {
        self.0.connection.narrator.quote(words)
    }

    async fn send(
        &self,
        request: Request,
        ctx: &ToolCtx,
        checked: Option<Epoch>,
    ) -> Result<Box<RawValue>, Failure> {
        let config = &self.0.config;
        let silence = ctx.timeout.unwrap_or(config.call_timeout);
        let ceiling = config.call_ceiling.unwrap_or(silence.saturating_mul(CEILING_FACTOR));
        let request = request.only_in_epoch(checked.map(|epoch| epoch.0));
        self.0
            .connection
            .request(request, Timeouts { silence, ceiling }, ctx.progress.as_ref())
            .await
    }
}
