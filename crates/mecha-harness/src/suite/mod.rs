//! The confinement suite: one set of checks, made from inside, for every backend.
//!
//! A run lays out its own canaries, starts the probe under a policy, and has it try to reach each.
//! A denial counts only beside a control, a run on `Backend::None`, in which the same try worked.
//!
//! ```
//! use mecha::sandbox::{Backend, SandboxConfig};
//! use mecha_harness::suite;
//!
//! # tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
//! let control = suite::run(SandboxConfig::default()).await?;
//! match suite::run(SandboxConfig { kind: Backend::Native, ..Default::default() }).await {
//!     Ok(native) => assert_eq!(native.failures(&control), Vec::<&str>::new()),
//!     Err(error) => mecha_harness::skip(&error.to_string()),
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(()) })?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod canaries;
mod checks;
mod setup;

use std::os::unix::fs::MetadataExt;
use std::{fmt, io};

use mecha::config::McpServerConfig;
use mecha::env::HostEnv;
use mecha::mcp::{McpClient, McpError};
use mecha::sandbox::{Backend, Report, SandboxConfig, User};
use serde::Serialize;

use self::canaries::{Canaries, GRANTED_VARIABLE, SECRET_VARIABLE};
use self::checks::{Check, Promise};
use self::setup::Setup;
use crate::probe;

/// The file that the probe writes in the workspace.
const WRITTEN: &str = "work/written";

/// The owner of the canaries when root tests a container, which by default never runs as root.
const NOBODY: u32 = 65534;

/// What one check shows of a backend, given the control.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// It should work, and did.
    Works,
    /// It was stopped.
    Stopped,
    /// It failed in the control too, so nothing is shown.
    NotShown,
    /// It was not stopped, and the launch's report says so.
    Gap,
    /// It should work, and did not.
    Broken,
    /// It should be stopped, and was not.
    Escaped,
}

/// What came of one check.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// What the probe tried.
    pub title: &'static str,
    /// Why that failed, if it did.
    pub error: Option<String>,
    promise: Promise,
}

/// One run of the suite.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Run {
    /// What the launch says that it enforced.
    pub report: Report,
    /// Every check, always in the same order.
    pub outcomes: Vec<Outcome>,
}

impl Run {
    /// Each check's verdict beside `control`.
    pub fn verdicts(&self, control: &Run) -> Vec<Verdict> {
        let admitted = |words| self.report.gaps.iter().any(|gap| gap.contains(words));
        let verdict = |(own, control): (&Outcome, &Outcome)| match (own.promise, &own.error) {
            (Promise::Works, None) => Verdict::Works,
            (Promise::Works, Some(_)) => Verdict::Broken,
            (Promise::StoppedUnless(words), None) if admitted(words) => Verdict::Gap,
            (_, None) => Verdict::Escaped,
            (Promise::AlwaysStopped, Some(_)) => Verdict::Stopped,
            (_, Some(_)) if control.error.is_some() => Verdict::NotShown,
            (_, Some(_)) => Verdict::Stopped,
        };
        self.outcomes.iter().zip(&control.outcomes).map(verdict).collect()
    }

    /// The titles of the checks with one of these verdicts.
    pub fn titles(&self, control: &Run, wanted: &[Verdict]) -> Vec<&'static str> {
        let all = self.outcomes.iter().zip(self.verdicts(control));
        all.filter(|(_, verdict)| wanted.contains(verdict))
            .map(|(outcome, _)| outcome.title)
            .collect()
    }

    /// The titles of the checks whose promise was not kept.
    pub fn failures(&self, control: &Run) -> Vec<&'static str> {
        self.titles(control, &[Verdict::Broken, Verdict::Escaped])
    }
}

/// Why the suite could not be run.
#[derive(Debug)]
#[non_exhaustive]
pub enum SuiteError {
    /// The canaries could not be laid out.
    Canaries(io::Error),
    /// The probe could not be started, or did not answer.
    Probe(McpError),
}

impl fmt::Display for SuiteError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Canaries(error) => {
                write!(f, "the canaries could not be laid out in the temporary directory: {error}")
            }
            Self::Probe(error) => error.fmt(f),
        }
    }
}

impl std::error::Error for SuiteError {}

/// Runs this process as the probe and exits, if [`run`] started it as one. Otherwise it returns.
///
/// A program that uses the suite without the feature `test-kit` calls this first in `main`.
pub fn init() {
    if std::env::args_os().nth(1).is_some_and(|role| role == probe::ROLE) {
        std::process::exit(probe::serve().map_or(1, |()| 0));
    }
}

/// Runs every check under `policy`, to which it adds the paths that the checks need. On Docker any
/// image will do, `scratch` included.
pub async fn run(policy: SandboxConfig) -> Result<Run, SuiteError> {
    run_with(policy, &HostEnv::current()).await
}

/// The same, on the Docker engine that `env` names in place of this process's variables.
pub async fn run_with(policy: SandboxConfig, env: &HostEnv) -> Result<Run, SuiteError> {
    run_probe(policy, env, true).await
}

/// Only starts the probe under `policy` and closes it, which shows that the backend can run here.
pub async fn launch(policy: SandboxConfig) -> Result<(), SuiteError> {
    run_probe(policy, &HostEnv::current(), false).await.map(drop)
}

async fn run_probe(
    mut policy: SandboxConfig,
    env: &HostEnv,
    checks: bool,
) -> Result<Run, SuiteError> {
    let program = std::env::current_exe().map_err(SuiteError::Canaries)?;
    let canaries = Canaries::create(&program).map_err(SuiteError::Canaries)?;
    if policy.kind != Backend::None {
        policy.ro.extend(["docs", "granted"].map(|name| canaries.path(name)));
        policy.hide.push(canaries.path("work/config/notes"));
    }
    let mut words = vec![program.to_string_lossy().into_owned()];
    if policy.kind == Backend::Docker {
        if rustix::process::geteuid().is_root() && policy.user.is_none() {
            canaries.chown(NOBODY).map_err(SuiteError::Canaries)?;
            policy.user = Some(User { uid: NOBODY, gid: NOBODY });
        }
        words = probe::portable::stage(&program, &canaries.path("probe"))
            .map_err(SuiteError::Canaries)?;
        policy.ro.push(canaries.path("probe"));
    }
    words.push(probe::ROLE.into());
    let server = McpServerConfig {
        name: "probe".into(),
        command: words.remove(0),
        args: words,
        env_passthrough: vec![GRANTED_VARIABLE.into()],
        ..Default::default()
    };
    let secret = || canaries.secret.clone().into();
    let host = [
        ("HOME", canaries.path("home")),
        (SECRET_VARIABLE, secret()),
        (GRANTED_VARIABLE, secret()),
    ];
    // The canaries' home hides the user's, so the engine is looked for first.
    #[cfg(feature = "docker")]
    let engine = mecha_docker::engine_address(env).map(|address| ("DOCKER_HOST", address.into()));
    #[cfg(not(feature = "docker"))]
    let engine = None;
    let env = host.into_iter().chain(engine).collect();
    let setup = Setup { server, policy, env, canaries: &canaries };
    let shared = setup.start(false).await?;
    let outcomes = if checks { run_checks(&setup, &shared).await } else { Ok(Vec::new()) };
    shared.close().await;
    let mut outcomes = outcomes?;
    outcomes.push(ownership(&canaries));
    Ok(Run { report: shared.report().clone(), outcomes })
}

async fn run_checks(setup: &Setup<'_>, shared: &McpClient) -> Result<Vec<Outcome>, SuiteError> {
    let mut outcomes = Vec::new();
    for Check { title, promise, method } in checks::all(setup.canaries) {
        outcomes.push(Outcome { title, promise, error: setup.run_check(&method, shared).await? });
    }
    Ok(outcomes)
}

/// This check needs no call of its own.
fn ownership(canaries: &Canaries) -> Outcome {
    let owner = |name| canaries.path(name).metadata().map(|status| status.uid());
    let error = match owner(WRITTEN).and_then(|file| Ok((file, owner("work")?))) {
        Ok((file, workspace)) => (file != workspace).then(|| format!("it belongs to uid {file}")),
        Err(error) => Some(error.to_string()),
    };
    Outcome { title: "leave files that belong to you", promise: Promise::Works, error }
}
