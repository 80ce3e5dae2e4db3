//! The entry point: a policy that plans and starts servers.

use std::fmt;
use std::path::Path;

use mecha_config::{McpServerConfig, SandboxConfig};
use mecha_env::{Allowlist, HostEnv};

use crate::choice::{Purpose, Request};
use crate::{Events, Launch, Plan, SandboxError};

/// A policy, ready to start servers under.
///
/// ```
/// use mecha_config::McpServerConfig;
/// use mecha_sandbox::{Sandbox, SandboxConfig, Stdio};
///
/// # tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
/// let server = McpServerConfig { command: "true".into(), ..Default::default() };
/// let launch = Sandbox::new(SandboxConfig::default()).prepare(&server, ".".as_ref()).await?;
/// let process = launch.start(Stdio::Piped).await?;
/// assert!(!process.report().confined());
/// assert_eq!(process.wait().await.code, Some(0));
/// # Ok::<(), Box<dyn std::error::Error>>(()) })?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Default)]
pub struct Sandbox {
    config: SandboxConfig,
    host_env: Option<HostEnv>,
    events: Events,
}

impl Sandbox {
    /// Takes a policy. Nothing is checked or started yet.
    pub fn new(config: SandboxConfig) -> Self {
        Self { config, ..Self::default() }
    }

    /// Takes the host's variables, `HOME` and `PATH` among them, from `env` and not from this process.
    #[must_use]
    pub fn with_host_env(self, env: HostEnv) -> Self {
        Self { host_env: Some(env), ..self }
    }

    /// Sends the events of the servers that it starts to `events`.
    #[must_use]
    pub fn with_events(self, events: Events) -> Self {
        Self { events, ..self }
    }

    /// The host's variables, as it sees them.
    #[doc(hidden)]
    pub fn host_env(&self) -> HostEnv {
        self.host_env.clone().unwrap_or_else(HostEnv::current)
    }

    /// The policy.
    pub fn config(&self) -> &SandboxConfig {
        &self.config
    }

    /// The host variables that a server with this `passthrough` list gets.
    pub fn child_env(passthrough: &[String]) -> Vec<(String, String)> {
        let host = HostEnv::current();
        let env_passthrough =
            passthrough.iter().filter(|name| host.get(name).is_some()).cloned().collect();
        let server = McpServerConfig { env_passthrough, ..Default::default() };
        let env = Allowlist::new(&server).resolve(&host).unwrap_or_default();
        env.expose().map(|(name, value)| (name.into(), value.to_string_lossy().into())).collect()
    }

    /// The Docker engine that these variables, and the contexts that they name, lead to, in the form
    /// of `DOCKER_HOST`.
    #[doc(hidden)]
    pub fn engine_address(env: &HostEnv) -> Option<String> {
        #[cfg(feature = "docker")]
        return crate::backend::docker::Endpoint::find(env)
            .ok()
            .map(|endpoint| endpoint.to_string());
        #[cfg(not(feature = "docker"))]
        env.text("DOCKER_HOST").map(str::to_owned)
    }

    /// What `server` would get. Starts, fetches and writes nothing.
    pub async fn plan(
        &self,
        server: &McpServerConfig,
        workspace: &Path,
    ) -> Result<Plan, SandboxError> {
        self.launch(server, workspace, Purpose::Explain).await.map(|launch| launch.plan)
    }

    /// The part of [`plan`](Self::plan) that says what would run: the backend, the image, the package,
    /// the program, its variables and its grants. It has no mounts, and so searches no directory.
    #[doc(hidden)]
    pub async fn outline(
        &self,
        server: &McpServerConfig,
        workspace: &Path,
    ) -> Result<Plan, SandboxError> {
        self.launch(server, workspace, Purpose::Outline).await.map(|launch| launch.plan)
    }

    /// Fetches what `server` needs and plans its launch. This may take long the first time, so it
    /// belongs outside any start-up timeout.
    pub async fn prepare(
        &self,
        server: &McpServerConfig,
        workspace: &Path,
    ) -> Result<Launch, SandboxError> {
        self.launch(server, workspace, Purpose::Start).await
    }

    /// The same, with the newest version of its package and image. Without this, a version stays.
    pub async fn upgrade(
        &self,
        server: &McpServerConfig,
        workspace: &Path,
    ) -> Result<Launch, SandboxError> {
        self.launch(server, workspace, Purpose::Upgrade).await
    }

    async fn launch(
        &self,
        server: &McpServerConfig,
        given: &Path,
        purpose: Purpose<'_>,
    ) -> Result<Launch, SandboxError> {
        let env = &self.host_env();
        let request =
            Request { policy: &self.config, server, given, env, events: &self.events, purpose };
        request.launch_boxed().await.map_err(|error| error.of_server(server.label()))
    }
}

impl fmt::Debug for Sandbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sandbox").field("config", &self.config).finish_non_exhaustive()
    }
}

#[cfg(all(test, target_os = "linux"))]
#[tokio::test]
async fn an_outline_says_what_would_run_as_the_plan_does() {
    let (home, workspace) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let env = [("HOME", home.path()), ("PATH", "/usr/bin:/bin".as_ref())].into_iter().collect();
    let allow_hosts = vec!["example.com".into()];
    let policy = SandboxConfig { kind: crate::Backend::Native, allow_hosts, ..Default::default() };
    let sandbox = Sandbox::new(policy).with_host_env(env);
    let server = McpServerConfig { command: "sh".into(), ..Default::default() };
    let plan = sandbox.plan(&server, workspace.path()).await.unwrap();
    let outline = sandbox.outline(&server, workspace.path()).await.unwrap();
    assert_eq!((&outline.program, outline.grants), (&plan.program, plan.grants));
    assert!(outline.env.expose().eq(plan.env.expose()));
    assert!(outline.mounts.is_empty() && !plan.mounts.is_empty());
}
