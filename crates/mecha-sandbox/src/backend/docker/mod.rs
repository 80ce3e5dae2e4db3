//! The Docker backend. One task owns a container from before it is created until it is removed,
//! so a start that is cancelled at any point is still cleaned up.

mod create;
mod direct;
mod endpoint;
mod engine;
mod image;
mod info;
mod layout;
mod lease;
mod mounts;
mod pinned;
pub(crate) mod reaper;
mod seccomp;
mod sources;
mod streams;

use std::io;
use std::path::{Path, PathBuf};

use bollard::query_parameters::{AttachContainerOptions, KillContainerOptions};
use futures_util::StreamExt;
use tokio::sync::oneshot;

pub(crate) use self::endpoint::Endpoint;
pub(crate) use self::engine::Engine;
use self::lease::{Lease, Remains};
use self::mounts::Files;
use self::reaper::Reaper;
use self::sources::Sources;
use self::streams::Output;
use crate::fallback::{Guards, Watcher};
use crate::process::{SIGKILL, Signals};
use crate::{Exit, Pipes, Plan, Process, Report, SandboxError, Stdio};

/// What a launch needs beside its plan.
#[derive(Debug)]
pub(crate) struct Means {
    pub(crate) engine: Engine,
    /// The image's id, so that what runs is what was planned for.
    pub(crate) image: String,
    pub(crate) helper: Option<PathBuf>,
    pub(crate) data_dir: Option<PathBuf>,
}

pub(crate) async fn start(plan: Plan, means: Means, stdio: Stdio) -> Result<Process, SandboxError> {
    let (answer, started) = oneshot::channel();
    tokio::spawn(async move {
        // If nobody waits any more, this drops the process, which ends it.
        let _cancelled = answer.send(launch(&plan, means, stdio).await);
    });
    started.await.unwrap_or_else(|_| Err(SandboxError::confinement("the runtime is shutting down")))
}

async fn launch(plan: &Plan, means: Means, stdio: Stdio) -> Result<Process, SandboxError> {
    let Means { engine, image, helper, data_dir } = means;
    let state = data_dir.map(|dir| dir.join("containers/v1")).ok_or_else(|| {
        SandboxError::confinement("there is no directory to keep track of its container in")
            .with_help("set HOME or XDG_DATA_HOME to a directory of yours")
    })?;
    let files = Files::at(&state).map_err(|error| unwritable(&state, &error))?;
    lease::sweep(&state, &engine).await;
    let keeper = Keeper { engine, state, helper };
    layout::check(plan, &image, &keeper).await?;

    let guards = Guards::now(plan);
    let request = create::request(plan, &keeper.engine.kind, &image, &files, &guards)?;
    let watcher = Watcher::start(plan, guards)?;
    let container = keeper.lease().await?;
    match container.run(plan, &request, stdio).await {
        Ok((pipes, output)) => {
            let report = report(plan, &container);
            let supervise = |signals| container.supervise(watcher, output, signals);
            Ok(Process::supervised(pipes, report, supervise))
        }
        Err(error) => {
            container.remove().await;
            // It may have run for a moment, and the watcher logs what that left.
            watcher.finish(Exit::default()).await;
            Err(error)
        }
    }
}

fn unwritable(state: &Path, error: &io::Error) -> SandboxError {
    SandboxError::confinement(format!("{} cannot be written: {error}", state.display()))
        .with_help("set XDG_DATA_HOME to a directory that you can write")
}

fn report(plan: &Plan, container: &Container) -> Report {
    let kind = &container.engine.kind;
    let mut layers =
        vec!["environment allowlist".to_owned(), format!("a container on {}", kind.name)];
    layers.extend(["read-only root", "no capabilities", "seccomp"].map(String::from));
    layers.extend(plan.resources.describe());
    let mut gaps = plan.gaps.clone();
    if container.reaper.is_none() {
        gaps.push("there is no helper, so if this process is killed the container stays until the next launch".into());
    }
    let protection = plan.protection.clone();
    Report { backend: plan.backend, user: plan.user, landlock_abi: None, protection, layers, gaps }
}

/// What sees to it that no container outlives its launcher.
struct Keeper {
    engine: Engine,
    state: PathBuf,
    helper: Option<PathBuf>,
}

impl Keeper {
    /// Answers for a container that is yet to be created.
    async fn lease(&self) -> Result<Container, SandboxError> {
        let unwritable = |error| unwritable(&self.state, &error);
        let remains = Remains::new(&self.engine.endpoint).map_err(unwritable)?;
        let lease = Lease::take(&self.state, &remains).map_err(unwritable)?;
        let reaper = match &self.helper {
            Some(helper) => Some(Reaper::start(helper, &remains, &lease).await?),
            None => None,
        };
        Ok(Container { engine: self.engine.clone(), remains, lease, reaper })
    }
}

struct Container {
    engine: Engine,
    remains: Remains,
    lease: Lease,
    reaper: Option<Reaper>,
}

impl Container {
    async fn run(
        &self,
        plan: &Plan,
        request: &serde_json::Value,
        stdio: Stdio,
    ) -> Result<(Option<Pipes>, Output), SandboxError> {
        let (engine, name) = (&self.engine, &self.remains.name);
        let sources = Sources::as_planned(&plan.mounts, engine.connected)?;
        engine.create(name, request).await?;
        let options = AttachContainerOptions {
            stream: true,
            stdin: true,
            stdout: true,
            stderr: true,
            ..Default::default()
        };
        let attached = engine.api.attach_container(name, Some(options)).await;
        let attached =
            attached.map_err(|error| engine.refused("attach to the container", &error))?;
        engine
            .api
            .start_container(name, None)
            .await
            .map_err(|error| engine.refused("start the container", &error))?;
        sources.unchanged()?;
        streams::connect(attached, stdio, engine.hints(plan)).map_err(|error| {
            SandboxError::confinement(format!("its streams could not be made: {error}"))
        })
    }

    async fn supervise(self, mut watcher: Watcher, output: Output, mut signals: Signals) -> Exit {
        let (engine, name) = (&self.engine, &self.remains.name);
        let mut ended = Box::pin(engine.api.wait_container(name, None));
        let mut killed = false;
        let ended = loop {
            let signal = tokio::select! {
                ended = ended.next() => break ended,
                signal = watcher.next_signal(&mut signals) => signal,
            };
            killed |= signal == SIGKILL;
            let options = KillContainerOptions { signal: signal_name(signal) };
            let _ended = engine.api.kill_container(name, Some(options)).await;
        };
        let mut exit = exit_of(ended);
        if exit.code != Some(0) && !killed && engine.was_out_of_memory(name).await {
            exit = exit.with_cause(crate::process::OUT_OF_MEMORY);
        }
        let hint = output.finish(&mut signals, killed).await.filter(|_| exit.code != Some(0));
        self.remove().await;
        let mut exit = watcher.finish(exit).await;
        exit.cause = exit.cause.or(hint);
        exit
    }

    /// Removes the container. If the engine does not answer, the lease stays for the reaper and the
    /// next launch.
    async fn remove(self) {
        match self.engine.remove(&self.remains.name).await {
            Ok(_) => {
                self.lease.release();
                if let Some(reaper) = self.reaper {
                    reaper.dismiss().await;
                }
            }
            Err(error) => {
                tracing::warn!("the container {} could not be removed: {error}", self.remains.name)
            }
        }
    }
}

/// An init reports a child that was killed by signal N as 128 + N.
fn exit_of(
    ended: Option<Result<bollard::models::ContainerWaitResponse, bollard::errors::Error>>,
) -> Exit {
    let code = match ended {
        Some(Ok(response)) => response.status_code,
        Some(Err(bollard::errors::Error::DockerContainerWaitError { code, .. })) => code,
        Some(Err(error)) => {
            return Exit::default().with_cause(format!("the engine stopped answering: {error}"));
        }
        None => return Exit::default().with_cause("the engine stopped answering"),
    };
    match i32::try_from(code) {
        Ok(code @ 129..=159) => Exit::new(None, Some(code - 128)),
        code => Exit::new(code.ok(), None),
    }
}

/// The two signals whose numbers differ between a macOS host and its Linux container go by name.
fn signal_name(number: i32) -> String {
    use rustix::process::Signal;
    match Signal::from_named_raw(number) {
        Some(Signal::USR1) => "SIGUSR1".into(),
        Some(Signal::USR2) => "SIGUSR2".into(),
        _ => number.to_string(),
    }
}
