//! A server under test that has been started.
#![allow(clippy::panic, reason = "this is how a test fails")]

use std::sync::Arc;

use mecha::mcp::{McpClient, McpError, McpErrorKind};
use mecha::tool::{ToolCtx, ToolOutput};
use serde_json::Value;

use crate::Scene;

/// A server that has completed its handshake; see [`start`](crate::start). Dropping it ends the server. The
/// scene is removed once that has ended and its [`TestServer`](crate::TestServer) is dropped too.
#[derive(Debug)]
pub struct Running {
    pub(crate) client: McpClient,
    pub(crate) scene: Arc<Scene>,
}

impl Running {
    /// Calls the tool that the server itself knows by this name.
    ///
    /// # Panics
    ///
    /// If the call fails, or the tool reports an error.
    pub async fn call(&self, tool: &str, arguments: Value) -> ToolOutput {
        let output = self.try_call(tool, arguments).await.unwrap_or_else(|error| panic!("{error}"));
        assert!(!output.is_error, "the tool {tool:?} reported an error: {:?}", output.content);
        output
    }

    /// The same, for a call that may fail. The tools are listed anew before each call.
    pub async fn try_call(&self, tool: &str, arguments: Value) -> Result<ToolOutput, McpError> {
        let tools = self.client.list_tools().await?;
        let Some(found) = tools.iter().find(|listed| listed.upstream_name() == tool) else {
            let names: Vec<_> = tools.iter().map(|listed| listed.upstream_name()).collect();
            let cause = format!("there is no tool {tool:?}, only {names:?}");
            return Err(McpError::new(McpErrorKind::NotFound, cause));
        };
        let ctx = ToolCtx { workspace: self.scene.workspace.clone(), ..Default::default() };
        found.call(arguments, &ctx).await
    }

    /// The client, for its tools, its report, other requests and `close`.
    pub fn client(&self) -> &McpClient {
        &self.client
    }

    /// Its workspace, and the home of the user who launched it.
    pub fn scene(&self) -> &Scene {
        &self.scene
    }
}
