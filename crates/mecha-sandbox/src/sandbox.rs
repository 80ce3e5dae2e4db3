//! The entry point: a policy that plans and starts servers.

use std::fmt;
use std::path::{Path, PathBuf};

use mecha_config::{Backend, McpServerConfig, SandboxConfig};
use mecha_env::{Allowlist, HostEnv};

use crate::host::Facts;
use crate::{Plan, Process, SandboxError, SandboxErrorKind, Stdio, backend, helper, home, plan};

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
}

impl Sandbox {
    /// Takes a policy. Nothing is checked or started yet.
    pub fn new(config: SandboxConfig) -> Self {
        Self { config, host_env: None }
    }

    /// Takes the host's variables, `HOME` and `PATH` among them, from `env` and not from this process.
    #[must_use]
    pub fn with_host_env(self, env: HostEnv) -> Self {
        Self { host_env: Some(env), ..self }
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

    /// What `server` would get. Starts, fetches and writes nothing.
    pub async fn plan(
        &self,
        server: &McpServerConfig,
        workspace: &Path,
    ) -> Result<Plan, SandboxError> {
        let planned = self.survey(server, workspace).map(|(plan, _)| plan);
        planned.map_err(|error| error.of_server(server.label()))
    }

    /// Fetches what `server` needs and plans its launch. This may take long the first time, so it
    /// belongs outside any start-up timeout.
    pub async fn prepare(
        &self,
        server: &McpServerConfig,
        workspace: &Path,
    ) -> Result<Launch, SandboxError> {
        let prepared = self.survey(server, workspace).and_then(|(plan, facts)| {
            let means = match plan.backend {
                Backend::None => Means::None,
                _ => Means::Native { helper: helper::find(&self.config, &facts)? },
            };
            Ok(Launch { plan, means })
        });
        prepared.map_err(|error| error.of_server(server.label()))
    }

    fn survey(
        &self,
        server: &McpServerConfig,
        given: &Path,
    ) -> Result<(Plan, Facts), SandboxError> {
        let backend = self.backend()?;
        plan::check(backend, &self.config, server)?;
        let env = self.host_env.clone().unwrap_or_else(HostEnv::current);
        let facts = Facts::gather(backend, &self.config, server, given, env)?;
        Ok((plan::build(backend, &self.config, server, &facts)?, facts))
    }

    fn backend(&self) -> Result<Backend, SandboxError> {
        let unavailable = |cause| Err(SandboxError::new(SandboxErrorKind::Unavailable, cause));
        match self.config.kind {
            Backend::None => Ok(Backend::None),
            Backend::Native | Backend::Auto if cfg!(target_os = "linux") => Ok(Backend::Native),
            Backend::Native | Backend::Auto => unavailable("the native backend needs Linux"),
            _ => unavailable("this version has no Docker backend"),
        }
    }
}

impl fmt::Debug for Sandbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sandbox").field("config", &self.config).finish_non_exhaustive()
    }
}

/// A server that is ready to start.
#[derive(Debug)]
pub struct Launch {
    plan: Plan,
    means: Means,
}

/// What carries out a plan.
#[derive(Debug)]
enum Means {
    None,
    Native { helper: PathBuf },
}

impl Launch {
    /// What the server will get.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// Starts the server, and logs the plan's notes as warnings. Dropping this future leaves no
    /// process behind.
    pub async fn start(self, stdio: Stdio) -> Result<Process, SandboxError> {
        let plan = &self.plan;
        for note in &plan.notes {
            tracing::warn!("server {:?}: {}", plan.server, mecha_env::inert_line(note));
        }
        let started = async {
            plan.private_home
                .iter()
                .try_for_each(|private| home::ensure(private, plan.host_user))?;
            match &self.means {
                Means::None => backend::none::start(plan, stdio),
                Means::Native { helper } => backend::native::start(plan, helper, stdio).await,
            }
        };
        started.await.map_err(|error| error.of_server(&plan.server))
    }
}
