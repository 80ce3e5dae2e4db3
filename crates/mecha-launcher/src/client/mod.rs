//! The public client: the protocol's client, joined to a sandboxed process or a URL.

mod hints;
mod process;
mod saved_files;

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use mecha_config::McpServerConfig;
use mecha_denials::Denials;
use mecha_env::{Redactor, inert_line};
use mecha_homes::saved::SavedFiles;
use mecha_mcp::tool::{Capabilities, Described, add_notice, result_json};
use mecha_mcp::{Client, Epoch, Host, McpError, McpErrorKind, Object, ServerInfo, ToolChanges};
use mecha_sandbox::BoundPaths;
use serde_json::value::RawValue;
use tokio::time::{Instant, timeout};

use self::hints::Attempt;
use crate::prepared::PreparedServer;
use crate::sandbox::{Launch, Sandbox};
use crate::sandbox::{Report, Stdio};
use crate::tool::{Route, Tool, ToolCtx, ToolOutput, served};

/// A running MCP server.
///
/// Clones and tools share the server. It lives until [`close`](Self::close), or until the last of
/// them is dropped, which ends it in the same way. If the runtime shuts down first, the server is
/// killed. If the server dies, its calls and all later ones fail, and none is sent again.
#[derive(Clone)]
pub struct McpClient {
    inner: Client,
    confinement: Arc<Confinement>,
}

/// What the sandbox says of a server. For a remote one it is empty.
#[derive(Default)]
struct Confinement {
    report: Report,
    bound: BoundPaths,
    saved: Option<SavedFiles>,
    denials: Option<Denials>,
}

impl McpClient {
    /// Starts `server` in `sandbox` and shakes hands with it.
    ///
    /// Fetching what it needs does not count against its `startup_timeout`. Neither a failure nor
    /// dropping this future leaves a process behind.
    pub async fn connect(
        server: &McpServerConfig,
        sandbox: &Sandbox,
        workspace: &Path,
    ) -> Result<Self, McpError> {
        PreparedServer::new(server, sandbox, workspace).await?.connect(server, None).await
    }

    /// The same for a launch that is prepared already, with a `host` to answer the server's requests.
    pub async fn start(
        launch: Launch,
        server: &McpServerConfig,
        host: Option<Arc<dyn Host>>,
    ) -> Result<Self, McpError> {
        let grants = launch.plan().details.grants;
        let denials = launch.plan().details.denials.clone();
        let mut redactor = Redactor::new(&launch.plan().details.env);
        redactor.add_arguments(&server.args);

        let failed = |cause: &str| {
            let label = inert_line(server.label());
            let message = format!("server {label:?} could not be started: {cause}");
            McpError::new(McpErrorKind::Start, message)
        };
        let (began, allowed) = (Instant::now(), server.startup_timeout);
        let process = timeout(allowed, launch.0.start([Stdio::Piped; 3])).await;
        let process = process
            .map_err(|_| failed(&format!("its sandbox was not ready after {allowed:?}")))??;
        let confinement = Arc::new(Confinement {
            report: process.report().clone(),
            bound: process.bound_paths().clone(),
            saved: process.saved_files().cloned(),
            denials,
        });
        let streams = process::streams(process).ok_or_else(|| failed("it has no pipes"))?;
        match Client::start(streams, redactor, server, host, grants, began).await {
            Ok(inner) => Ok(Self { inner, confinement }),
            Err(error) => Err(hints::explain_start(confinement.denials.as_ref(), error).await),
        }
    }

    /// Connects to a remote server, with a `host` to answer its requests.
    #[cfg(feature = "http")]
    pub async fn reach(
        endpoint: crate::remote::Endpoint,
        server: &McpServerConfig,
        host: Option<Arc<dyn Host>>,
    ) -> Result<Self, McpError> {
        Client::reach(endpoint.0, server, host).await.map(Self::without_sandbox)
    }

    #[cfg(any(test, feature = "http"))]
    pub(crate) fn without_sandbox(inner: Client) -> Self {
        Self { inner, confinement: Arc::default() }
    }

    /// Asks the server for its tools, and gives those that the config enables, in its order.
    ///
    /// Each page may take the `startup_timeout`. A malformed tool is left out with a warning.
    pub async fn list_tools(&self) -> Result<Vec<Arc<dyn Tool>>, McpError> {
        let (tools, route) =
            (self.inner.list_tools().await?, Arc::new(Route::Direct(self.clone())));
        Ok(tools.into_iter().map(|tool| served(Arc::new(tool), route.clone())).collect())
    }

    /// Checks that the server still answers, within its `call_timeout`.
    pub async fn ping(&self) -> Result<(), McpError> {
        self.inner.ping().await
    }

    /// Sends any other request, such as `prompts/list`, and gives its result as it came.
    pub async fn request(
        &self,
        method: &str,
        params: Object,
        ctx: &ToolCtx,
    ) -> Result<Box<RawValue>, McpError> {
        self.inner.request(method, params, ctx, None).await
    }

    /// Sends a notification, unless the server's revision has done away with it.
    pub fn notify(&self, method: &str, params: Option<&RawValue>) {
        self.inner.notify(method, params);
    }

    /// Waits until the connection has ended, and says why. Safe to cancel.
    pub async fn ended(&self) -> McpError {
        self.inner.ended().await
    }

    /// Ends the server, and waits until it is gone: its input is closed, and SIGTERM and SIGKILL
    /// follow a second apart. Calls under way fail at once.
    ///
    /// Once first polled, this goes on even if it is dropped. It is safe to repeat.
    pub async fn close(&self) {
        self.inner.close().await;
    }

    /// The config that it was connected with.
    pub fn config(&self) -> &McpServerConfig {
        self.inner.config()
    }

    /// What the sandbox really enforced.
    pub fn report(&self) -> &Report {
        &self.confinement.report
    }

    /// What the server said of itself.
    pub fn server_info(&self) -> &ServerInfo {
        self.inner.server_info()
    }

    /// Listens, from now on, for the server to say that its tools have changed. Take this before
    /// [`list_tools`](Self::list_tools) to miss no change.
    pub fn tool_changes(&self) -> ToolChanges {
        self.inner.tool_changes()
    }

    /// The protocol's client, for mecha's own crates.
    #[doc(hidden)]
    pub fn inner(&self) -> &Client {
        &self.inner
    }

    /// Its granted paths, as they were when it started.
    pub(crate) fn bound_paths(&self) -> &BoundPaths {
        &self.confinement.bound
    }

    /// Calls a tool, and runs a task for that if it requires one.
    pub(crate) async fn call(
        &self,
        tool: &Described,
        arguments: &RawValue,
        ctx: &ToolCtx,
        checked: Option<Epoch>,
    ) -> Result<ToolOutput, McpError> {
        let (name, attempt) = (&tool.definition.name, self.attempt(Some((tool, arguments)), ctx));
        let call = std::pin::pin!(async {
            match self.inner.needs_task(tool, ctx) {
                true => Box::pin(self.inner.call_as_task(name, arguments, ctx, checked)).await,
                false => self.inner.call(name, arguments, ctx, checked).await,
            }
        });
        let output = match self.confinement.denials.as_ref().zip(ctx.host.as_deref()) {
            Some((denials, host)) => hints::asking(denials, host, call).await,
            None => call.await,
        };
        match (output, attempt) {
            (Err(error), Some(attempt)) => Err(Box::pin(attempt.explain_error(error)).await),
            (output, _) => Ok(self.with_notices(output?, attempt, ctx).await),
        }
    }

    /// Sends a request other than a call. The result of a task in its reply is that of a call.
    pub(crate) async fn checked_request(
        &self,
        method: &str,
        params: Object,
        ctx: &ToolCtx,
        checked: Epoch,
    ) -> Result<Box<RawValue>, McpError> {
        let attempt = self.attempt(None, ctx);
        let reply = match (self.inner.request(method, params, ctx, Some(checked)).await, attempt) {
            (Err(error), Some(attempt)) => return Err(attempt.explain_error(error).await),
            (reply, _) => reply?,
        };
        let finish = async |result| {
            let output = self.inner.task_output(method, result, ctx)?;
            Ok::<_, McpError>(self.with_notices(output, attempt, ctx).await.into_raw())
        };
        match method {
            "tasks/result" if ctx.adds_notices => finish(reply).await,
            "tasks/get" if ctx.adds_notices => {
                let mut task = Object::parse(&reply).unwrap_or_default();
                mecha_proto::spelling::remove_lookalikes(&mut task, "result");
                if let Some(result) = task.get("result").filter(|it| it.get() != "null") {
                    task.set("result", &finish(result.to_owned()).await?);
                }
                Ok(task.to_raw())
            }
            _ => Ok(reply),
        }
    }

    /// For a request that is about to be sent, if a failure of it is to get a hint.
    fn attempt<'a>(
        &'a self,
        call: Option<(&'a Described, &'a RawValue)>,
        ctx: &ToolCtx,
    ) -> Option<Attempt<'a>> {
        let denials = self.confinement.denials.as_ref().filter(|_| ctx.adds_notices)?;
        Some(Attempt { denials, began: denials.now(), call })
    }

    /// What every tool can do beyond its listing, once the user has allowed the server a host.
    pub(crate) fn gained_capabilities(&self) -> Capabilities {
        let has_host = self.confinement.denials.as_ref().is_some_and(Denials::has_gained_host);
        Capabilities { untrusted_input: has_host, external_send: has_host, ..Default::default() }
    }

    /// The error of its first list of tools, with any hint.
    pub(crate) async fn explain_start(&self, error: McpError) -> McpError {
        hints::explain_start(self.confinement.denials.as_ref(), error).await
    }

    /// Every call's result passes through here, and gets mecha's blocks.
    async fn with_notices(
        &self,
        mut output: ToolOutput,
        attempt: Option<Attempt<'_>>,
        ctx: &ToolCtx,
    ) -> ToolOutput {
        if !ctx.adds_notices || output.is_input_required() {
            return output;
        }
        // Each goes by what the server sent, and not by the other.
        let hint = match attempt {
            Some(attempt) => attempt.hint_for(&output).await,
            None => None,
        };
        if let Some(files) = &self.confinement.saved
            && let Some(notice) = saved_files::notice(files, result_json(&output).get()).await
        {
            add_notice(&mut output, &notice);
        }
        if let Some(hint) = hint {
            add_notice(&mut output, &hint);
        }
        output
    }
}

impl fmt::Debug for McpClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("McpClient").field("server", &self.config().label()).finish_non_exhaustive()
    }
}
