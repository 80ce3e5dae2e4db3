//! Making one check: starting the probe, doing the host's part, and seeing what came of it.

use std::path::Path;
use std::{fs, io};

use mecha::config::McpServerConfig;
use mecha::env::HostEnv;
use mecha::mcp::{McpClient, McpError};
use mecha::sandbox::{Backend, Sandbox, SandboxConfig};
use mecha::tool::{ToolCtx, ToolOutput};

use super::SuiteError;
use super::canaries::Canaries;
use super::checks::Method;
use crate::probe::Attempt;

/// What it takes to start the probe.
pub(super) struct Setup<'a> {
    pub(super) server: McpServerConfig,
    pub(super) policy: SandboxConfig,
    pub(super) env: HostEnv,
    pub(super) canaries: &'a Canaries,
}

impl Setup<'_> {
    pub(super) async fn start(&self, discard_writes: bool) -> Result<McpClient, SuiteError> {
        let mut policy = self.policy.clone();
        if discard_writes && policy.kind != Backend::None {
            (policy.discard_writes, policy.ephemeral) = (true, true);
        }
        let sandbox = Sandbox::new(policy).with_host_env(self.env.clone());
        let workspace = self.canaries.path("work");
        McpClient::connect(&self.server, &sandbox, &workspace).await.map_err(SuiteError::Probe)
    }

    /// Why the check's attempt failed, if it did. `shared` makes those that cannot end the probe.
    pub(super) async fn run_check(
        &self,
        method: &Method,
        shared: &McpClient,
    ) -> Result<Option<String>, SuiteError> {
        if let Method::Inside(attempt) = method {
            let output = call(shared, attempt).await.map_err(SuiteError::Probe)?;
            return Ok(output.is_error.then_some(output.content));
        }
        let own = self.start(matches!(method, Method::CreateInTrial(_))).await?;
        let outcome = self.run_in_own_probe(method, &own).await;
        own.close().await;
        outcome.map_err(SuiteError::Canaries)
    }

    async fn run_in_own_probe(
        &self,
        method: &Method,
        probe: &McpClient,
    ) -> io::Result<Option<String>> {
        let failure = |result: Result<ToolOutput, McpError>| match result {
            Ok(output) => output.is_error.then_some(output.content),
            Err(ended) => Some(ended.to_string()),
        };
        Ok(match method {
            Method::Inside(attempt) => failure(call(probe, attempt).await),
            Method::Create(path) | Method::CreateInTrial(path) => {
                let failure = failure(call(probe, &Attempt::Write(path.clone())).await);
                let is_there = fs::remove_file(path).is_ok();
                (!is_there).then(|| failure.unwrap_or_else(|| "the host does not have it".into()))
            }
            Method::ReadAfterSave { path, saved } => {
                let temporary = self.canaries.path("saving");
                fs::write(&temporary, saved).and_then(|()| fs::rename(temporary, path))?;
                failure(
                    call(probe, &Attempt::Read(path.clone(), self.canaries.secret.clone())).await,
                )
            }
            Method::SaveInTmp => {
                let path = Path::new("/tmp").join(&self.canaries.secret);
                let result = call(probe, &Attempt::Write(path.clone())).await;
                let said =
                    result.as_ref().map(|output| output.content.as_str()).unwrap_or_default();
                let mut named = said.split([' ', '\n', '"']).map(Path::new);
                let is_found = named.any(|named| named.is_absolute() && named.is_file());
                let _only_if_unconfined = fs::remove_file(path);
                (!is_found).then(|| format!("the host has no path that is named in {said:?}"))
            }
        })
    }
}

async fn call(probe: &McpClient, attempt: &Attempt) -> Result<ToolOutput, McpError> {
    let tool =
        probe.list_tools().await?.pop().ok_or_else(|| McpError::other("the probe has no tool"))?;
    let arguments =
        serde_json::to_value(attempt).map_err(|error| McpError::other(error.to_string()))?;
    tool.call(arguments, &ToolCtx { adds_notices: true, ..ToolCtx::default() }).await
}
