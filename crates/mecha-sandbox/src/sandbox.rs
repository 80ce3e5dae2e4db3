//! The entry point: a policy that plans and starts servers.

use std::path::Path;

use mecha_config::{Backend, McpServerConfig, SandboxConfig};
use mecha_env::{Allowlist, HostEnv};

use crate::{Arguments, Grants, Plan, Process, SandboxError, Stdio, backend, runtime};

/// A policy, ready to start servers under.
#[derive(Clone, Debug, Default)]
pub struct Sandbox {
    config: SandboxConfig,
}

impl Sandbox {
    /// Takes a policy. Nothing is checked or started yet.
    pub fn new(config: SandboxConfig) -> Self {
        Self { config }
    }

    /// The policy.
    pub fn config(&self) -> &SandboxConfig {
        &self.config
    }

    /// The host variables that a server with this `passthrough` list gets.
    pub fn child_env(passthrough: &[String]) -> Vec<(String, String)> {
        let server =
            McpServerConfig { env_passthrough: passthrough.to_vec(), ..Default::default() };
        let env = Allowlist::new(&server).resolve(&HostEnv::current()).unwrap_or_default();
        env.expose().map(|(name, value)| (name.into(), value.to_string_lossy().into())).collect()
    }

    /// What `server` would get. Starts, fetches and writes nothing.
    pub async fn plan(
        &self,
        server: &McpServerConfig,
        workspace: &Path,
    ) -> Result<Plan, SandboxError> {
        if self.config.kind != Backend::None {
            return Err(
                SandboxError::confinement("this backend is not built in").of_server(server.label())
            );
        }
        if server.sandbox {
            return Err(SandboxError::policy(
                "it requires confinement, and no sandbox backend is set",
            )
            .of_server(server.label()));
        }
        let host = HostEnv::current();
        let env = Allowlist::new(server).resolve(&host)?;
        let query = runtime::Query {
            command: &server.command,
            args: &server.args,
            path: env.get("PATH"),
            cwd: workspace,
            home: None,
            host: &host,
            tainted: &Default::default(),
        };
        let program = runtime::locate(&query).map_err(|e| e.of_server(server.label()))?;
        let grants = Grants { private_data: true, network: self.config.network };
        Ok(Plan {
            server: server.label().into(),
            program,
            args: Arguments(server.args.clone()),
            cwd: workspace.into(),
            env,
            grants,
            ..Plan::default()
        })
    }

    /// Fetches what `server` needs and plans its launch. This may take long the first time, so it
    /// belongs outside any start-up timeout.
    pub async fn prepare(
        &self,
        server: &McpServerConfig,
        workspace: &Path,
    ) -> Result<Launch, SandboxError> {
        Ok(Launch { plan: self.plan(server, workspace).await? })
    }
}

/// A server that is ready to start.
#[derive(Debug)]
pub struct Launch {
    plan: Plan,
}

impl Launch {
    /// What the server will get.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// Starts the server. Dropping this future leaves no process behind.
    pub async fn start(self, stdio: Stdio) -> Result<Process, SandboxError> {
        backend::none::start(&self.plan, stdio).map_err(|e| e.of_server(&self.plan.server))
    }
}
