//! One container. One task owns it from before it is created until it is removed, so a start that
//! is cancelled at any point is still cleaned up.

use std::io;
use std::path::{Path, PathBuf};

use bollard::query_parameters::{AttachContainerOptions, KillContainerOptions};
use futures_util::StreamExt;
use mecha_sandbox::fallback::{Covered, Watcher};
use mecha_sandbox::{
    OUT_OF_MEMORY, Pipes, Plan, Process, Report, SIGKILL, Signals, Streams, backend,
};
use mecha_state::{Exit, SandboxError};
use tokio::sync::oneshot;

use crate::lease::{self, ContainerRef, Lease};
use crate::mounts::Files;
use crate::reaper::Reaper;
use crate::sources::Sources;
use crate::streams::{self, Output};
use crate::{Engine, create, layout};

/// `image` is an id, so that what runs is what was planned for.
pub(crate) async fn start(
    leases: Leases,
    image: String,
    plan: Plan,
    wanted: Streams,
) -> Result<Process, SandboxError> {
    let (answer, started) = oneshot::channel();
    tokio::spawn(async move {
        // If nobody waits any more, this drops the process, which ends it.
        let _cancelled = answer.send(launch(&leases, &image, &plan, wanted).await);
    });
    started.await.unwrap_or_else(|_| Err(SandboxError::confinement("the runtime is shutting down")))
}

async fn launch(
    leases: &Leases,
    image: &str,
    plan: &Plan,
    stdio: Streams,
) -> Result<Process, SandboxError> {
    let Leases { engine, state, .. } = leases;
    let files = Files::at(state).map_err(|error| unwritable(state, &error))?;
    lease::sweep(state, engine).await;
    layout::check(plan, image, leases).await?;

    // Nothing can be mounted into a running container.
    let covered = Covered::now(plan, false);
    let request = create::request(plan, &engine.kind, image, &files, &covered)?;
    let watcher = Watcher::start(plan, covered)?;
    let container = leases.lease().await?;
    match container.run(plan, &request, stdio).await {
        Ok((pipes, output)) => {
            let report = report(plan, &container);
            let wait_for_exit = |signals| container.wait_for_exit(watcher, output, signals);
            Ok(Process::spawn(pipes, report, wait_for_exit))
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
    let engine = format!("a container on {}", container.engine.kind.name);
    let layers = [&engine, "read-only root", "no capabilities", "seccomp"];
    let mut report = backend::report(plan, layers.map(String::from));
    if container.reaper.is_none() {
        report.gaps.push("there is no helper, so if this process is killed the container stays until the next launch".into());
    }
    report
}

/// Makes sure that no container outlives its launcher.
pub(crate) struct Leases {
    pub(crate) engine: Engine,
    pub(crate) state: PathBuf,
    pub(crate) helper: Option<PathBuf>,
}

impl Leases {
    /// Takes the lease of a container that is yet to be created.
    pub(crate) async fn lease(&self) -> Result<Container, SandboxError> {
        let unwritable = |error| unwritable(&self.state, &error);
        let reference = ContainerRef::new(&self.engine.endpoint).map_err(unwritable)?;
        let lease = Lease::take(&self.state, &reference).map_err(unwritable)?;
        let reaper = match &self.helper {
            Some(helper) => Some(Reaper::start(helper, &reference, &lease).await?),
            None => None,
        };
        Ok(Container { engine: self.engine.clone(), reference, lease, reaper })
    }
}

pub(crate) struct Container {
    engine: Engine,
    pub(crate) reference: ContainerRef,
    lease: Lease,
    reaper: Option<Reaper>,
}

impl Container {
    async fn run(
        &self,
        plan: &Plan,
        request: &serde_json::Value,
        stdio: Streams,
    ) -> Result<(Pipes, Output), SandboxError> {
        let (engine, name) = (&self.engine, &self.reference.name);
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

    async fn wait_for_exit(
        self,
        mut watcher: Watcher,
        output: Output,
        mut signals: Signals,
    ) -> Exit {
        let (engine, name) = (&self.engine, &self.reference.name);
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
            exit = exit.with_cause(OUT_OF_MEMORY);
        }
        let hint = output.finish(&mut signals, killed).await.filter(|_| exit.code != Some(0));
        self.remove().await;
        let mut exit = watcher.finish(exit).await;
        exit.cause = exit.cause.or(hint);
        exit
    }

    /// Removes the container. If the engine does not answer, the lease stays for the reaper and the
    /// next launch.
    pub(crate) async fn remove(self) {
        match self.engine.remove(&self.reference.name).await {
            Ok(_) => {
                self.lease.release();
                if let Some(reaper) = self.reaper {
                    reaper.dismiss().await;
                }
            }
            Err(error) => {
                tracing::warn!(
                    "the container {} could not be removed: {error}",
                    self.reference.name
                )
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
