//! The entry point: the connection to one server.

use std::fmt;
use std::sync::Arc;

use mecha_config::{Grants, McpServerConfig};
use mecha_env::Redactor;
use mecha_proto::{DroppedTool, Fault, Listing, Request, ServerInfo, Timeouts, ToolDefinition};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::watch;
use tokio::time::Instant;

use crate::connection::{Connection, Relay};
use crate::error::{ErrorFormatter, Failure, Operation};
use crate::stateless::Stateless;
use crate::tool::{self, Described, ToolCtx};
use crate::transport::{LineTransport, Transport};
use crate::{Host, McpError, Streams};

/// How many of a listing's dropped tools get a warning of their own.
const MAX_WARNINGS: usize = 10;

/// The connection to one MCP server.
///
/// Clones share it. It lives until [`close`](Self::close), or until the last of them is
/// dropped, which ends it in the same way.
#[derive(Clone)]
pub struct Client(pub(crate) Arc<Server>);

/// What the clones of a client share.
pub(crate) struct Server {
    pub(crate) connection: Connection,
    pub(crate) config: McpServerConfig,
    grants: Grants,
    pub(crate) stateless: Option<Stateless>,
    /// Arguments are copied into HTTP headers, where a tool's schema says so.
    mirrors: bool,
    info: ServerInfo,
}

impl Client {
    /// Shakes hands with a server that was started at `began`. `redactor` knows its secrets, and
    /// `grants` go into its tools' capabilities.
    pub async fn start(
        streams: Streams,
        redactor: Redactor,
        server: &McpServerConfig,
        host: Option<Arc<dyn Host>>,
        grants: Grants,
        began: Instant,
    ) -> Result<Self, McpError> {
        let formatter = ErrorFormatter::new(server.label(), redactor);
        let transport = LineTransport::new(streams, formatter.clone(), &server.limits);
        Self::open(transport, formatter, server, host, grants, began).await
    }

    /// The same for a server with no process, secrets or grants, at the other end of `stream`.
    pub async fn over(
        stream: impl AsyncRead + AsyncWrite + Send + Sync + 'static,
        server: &McpServerConfig,
        host: Option<Arc<dyn Host>>,
    ) -> Result<Self, McpError> {
        let (stdout, stdin) = tokio::io::split(stream);
        let (stdin, stdout) = (Box::new(stdin), Box::new(stdout));
        let streams = Streams { stdin, stdout, stderr: None, process: None };
        Self::start(streams, Redactor::default(), server, host, Grants::default(), Instant::now())
            .await
    }

    /// Shakes hands within the `startup_timeout` of when the start `began`.
    pub(crate) async fn open(
        transport: impl Transport,
        formatter: ErrorFormatter,
        server: &McpServerConfig,
        host: Option<Arc<dyn Host>>,
        grants: Grants,
        began: Instant,
    ) -> Result<Self, McpError> {
        let mirrors = transport.is_request_per_message();
        let relay = Relay::new(server.label(), host.clone());
        let (connection, info) =
            Connection::open(transport, formatter, relay, server, began).await?;
        let (config, stateless) = (server.clone(), Stateless::of(&info, host));
        let mirrors = mirrors && stateless.is_some();
        Ok(Self(Arc::new(Server { connection, config, grants, stateless, mirrors, info })))
    }

    /// Asks the server for its tools, and gives those that the config enables, in its order.
    pub async fn list_tools(&self) -> Result<Vec<Described>, McpError> {
        Ok(tool::describe(&self.0.config, self.0.grants, self.definitions().await?, |_| None))
    }

    /// Asks the server for its tools, and gives every well-formed one, whatever the config says.
    pub async fn definitions(&self) -> Result<Vec<ToolDefinition>, McpError> {
        Ok(self.listing().await?.0)
    }

    /// The same, and the names of the tools that were left out. One with no name has the empty one.
    pub async fn listing(&self) -> Result<(Vec<ToolDefinition>, Vec<String>), McpError> {
        let formatter = &self.0.connection.formatter;
        let (definitions, dropped) = match self.read_listing().await {
            Err(Failure::Fault(Fault::Rejected { code: Fault::METHOD_NOT_FOUND, .. }))
                if !self.0.info.declares("tools") =>
            {
                return Ok(Default::default());
            }
            listing => listing.map_err(|failure| formatter.error(Operation::ToolList, failure))?,
        };
        for DroppedTool { name, reason, .. } in dropped.iter().take(MAX_WARNINGS) {
            tracing::warn!("{formatter}: dropped the tool {:?}: {reason}", formatter.quote(name));
        }
        if let more @ 1.. = dropped.len().saturating_sub(MAX_WARNINGS) {
            tracing::warn!("{formatter}: dropped {more} more of its tools");
        }
        Ok((definitions, dropped.into_iter().map(|tool| tool.name).collect()))
    }

    /// Checks that the server still answers, within its `call_timeout`.
    pub async fn ping(&self) -> Result<(), McpError> {
        let Server { connection, config, .. } = &*self.0;
        let request =
            if self.0.stateless.is_some() { Request::discover() } else { Request::ping() };
        let (timeouts, ctx) = (Timeouts::fixed(config.call_timeout), ToolCtx::default());
        let reply = self.exchange(request, timeouts, &ctx).await;
        reply.map(drop).map_err(|failure| connection.formatter.error(Operation::Ping, failure))
    }

    /// Ends the server, and waits until it is gone. Once first polled, this goes on even if it is dropped.
    pub async fn close(&self) {
        self.0.connection.close().await;
    }

    /// The config that it was connected with.
    pub fn config(&self) -> &McpServerConfig {
        &self.0.config
    }

    /// What the server said of itself.
    pub fn server_info(&self) -> &ServerInfo {
        &self.0.info
    }

    /// Listens, from now on, for the server to say that its tools have changed.
    pub fn tool_changes(&self) -> ToolChanges {
        ToolChanges(self.0.connection.tool_changes())
    }

    async fn read_listing(&self) -> Result<(Vec<ToolDefinition>, Vec<DroppedTool>), Failure> {
        let Server { connection, config, mirrors, .. } = &*self.0;
        let mut listing = Listing::new(&config.limits);
        while let Some(request) = listing.next_request() {
            let timeouts = Timeouts::fixed(config.startup_timeout);
            match self.exchange(request, timeouts, &ToolCtx::default()).await {
                Err(Failure::Fault(Fault::Rejected { .. })) if listing.may_have_ended() => {}
                page => listing.accept(page?.result.raw())?,
            }
        }
        if *mirrors {
            listing.drop_unmirrorable();
        }
        connection.listed(listing.ttl());
        Ok(listing.finish())
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("server", &self.0.config.label()).finish_non_exhaustive()
    }
}

/// Hears a server say that its tools have changed. This does not keep the server alive.
#[derive(Debug)]
pub struct ToolChanges(watch::Receiver<u64>);

impl ToolChanges {
    /// Waits for a change since the last call; several count as one. Gives `false` once the server
    /// has ended. Safe to cancel.
    pub async fn changed(&mut self) -> bool {
        self.0.changed().await.is_ok()
    }
}
