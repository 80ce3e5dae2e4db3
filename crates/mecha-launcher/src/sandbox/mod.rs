//! Confining a process: the policy, the builder, and the plan and report of a launch.

mod child;
mod command;
mod pipeline;

use std::fmt;
use std::path::Path;

use mecha_config::McpServerConfig;
pub use mecha_config::{Backend, SandboxConfig, User, Workspace};
use mecha_env::{Allowlist, HostEnv};
pub use mecha_sandbox::{
    Fetch, Mount, MountKind, Network, Plan, Protection, Report, Resources, Stdio,
};
pub use mecha_state::{
    Event, EventKind, EventStream, Events, Exit, SandboxError, SandboxErrorKind,
};

pub use self::child::{Child, ChildInput, ChildOutput, Output};
pub use self::command::Command;
use self::pipeline::{NewBackend, Options};

/// Lets this program serve as its own helper, so that `mecha-run` need not be installed.
///
/// Call it first in `main`. It returns at once, unless this process was started as the helper: then
/// it never returns. Whatever runs before it runs again at every launch.
pub fn init() {
    mecha_sandbox::helper::init(cfg_select! {
        feature = "docker" => mecha_docker::HELPER_ROLES,
        _ => &[],
    });
}

/// A policy, ready to start processes under.
///
/// ```no_run
/// # async fn run() -> Result<(), mecha::sandbox::SandboxError> {
/// let sandbox = mecha::sandbox::Sandbox::confined();
/// let output = sandbox.command("sh").args(["-c", "ls"]).output().await?;
/// assert!(output.status.success());
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Default)]
pub struct Sandbox {
    config: SandboxConfig,
    host_env: Option<HostEnv>,
    events: Events,
    backend: Option<NewBackend>,
    pub(crate) roots: Option<mecha_sandbox::host::Roots>,
}

impl Sandbox {
    /// The command line's defaults: [`SandboxConfig::confined`].
    pub fn confined() -> Self {
        Self::new(SandboxConfig::confined())
    }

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

    /// Uses a backend that the policy cannot name.
    #[must_use]
    #[doc(hidden)]
    pub fn with_backend(self, backend: NewBackend) -> Self {
        Self { backend: Some(backend), ..self }
    }

    /// The host's variables, as it sees them.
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

    /// A builder for running `program` under this policy.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        Command::new(self.clone(), program.as_ref())
    }

    /// What `server` would get. Starts, fetches and writes nothing.
    pub async fn plan(
        &self,
        server: &McpServerConfig,
        workspace: &Path,
    ) -> Result<Plan, SandboxError> {
        let launch = self.launch(server, workspace, Options::of_server(Fetch::Never)).await?;
        Ok(launch.0.plan)
    }

    /// Fetches what `server` needs and plans its launch. This may take long the first time, so it
    /// belongs outside any start-up timeout.
    pub async fn prepare(
        &self,
        server: &McpServerConfig,
        workspace: &Path,
    ) -> Result<Launch, SandboxError> {
        self.launch(server, workspace, Options::of_server(Fetch::IfMissing)).await
    }

    /// The same, with the newest version of its package and image. Without this, a version stays.
    pub async fn upgrade(
        &self,
        server: &McpServerConfig,
        workspace: &Path,
    ) -> Result<Launch, SandboxError> {
        self.fetch(server, workspace, Fetch::Upgrade).await
    }

    /// Plans the launch of `server`, and fetches its package and image as `fetch` says.
    pub async fn fetch(
        &self,
        server: &McpServerConfig,
        workspace: &Path,
        fetch: Fetch,
    ) -> Result<Launch, SandboxError> {
        self.launch(server, workspace, Options::of_server(fetch)).await
    }

    /// The part of [`plan`](Self::plan) that says what would run, without its mounts.
    pub(crate) async fn outline(
        &self,
        server: &McpServerConfig,
        given: &Path,
    ) -> Result<Plan, SandboxError> {
        let options = Options::of_server(Fetch::Never);
        Box::pin(
            self.with_program(server, given, options, |planner, program, _| {
                planner.outline(program)
            }),
        )
        .await
    }
}

impl fmt::Debug for Sandbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sandbox").field("config", &self.config).finish_non_exhaustive()
    }
}

/// A server that is ready to start.
pub struct Launch(pub(crate) mecha_sandbox::Launch);

impl Launch {
    /// What the server will get.
    pub fn plan(&self) -> &Plan {
        &self.0.plan
    }

    /// Keeps `value`, such as a temporary directory, until the server has ended and been cleaned
    /// up, or its start has failed.
    #[must_use]
    pub fn holding(mut self, value: impl Send + Sync + 'static) -> Self {
        self.0.hold.push(Box::new(value));
        self
    }

    /// Starts the server with each of its standard streams as `stdio`, and logs the plan's notes as
    /// warnings. Dropping this future leaves no process behind.
    pub async fn start(self, stdio: Stdio) -> Result<Child, SandboxError> {
        self.0.start([stdio; 3]).await.map(Child::new)
    }
}

impl fmt::Debug for Launch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Launch").field("plan", self.plan()).finish_non_exhaustive()
    }
}

#[cfg(all(test, target_os = "linux"))]
#[tokio::test]
async fn an_outline_says_what_would_run_as_the_plan_does() {
    let (home, workspace) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let env = [("HOME", home.path()), ("PATH", "/usr/bin:/bin".as_ref())].into_iter().collect();
    let allow_hosts = vec!["example.com".into()];
    let policy = SandboxConfig { kind: Backend::Native, allow_hosts, ..Default::default() };
    let sandbox = Sandbox::new(policy).with_host_env(env);
    let server = McpServerConfig { command: "sh".into(), ..Default::default() };
    let plan = sandbox.plan(&server, workspace.path()).await.unwrap();
    let outline = sandbox.outline(&server, workspace.path()).await.unwrap();
    assert_eq!((&outline.program, outline.details.grants), (&plan.program, plan.details.grants));
    assert!(outline.details.env.expose().eq(plan.details.env.expose()));
    assert!(outline.mounts.is_empty() && !plan.mounts.is_empty());
}
