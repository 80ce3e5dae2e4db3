//! One container. One task owns it from before it is created until it is removed, so a start that
//! is cancelled at any point is still cleaned up.

use std::io;
use std::path::{Path, PathBuf};

use bollard::errors::Error;
use bollard::models::ContainerWaitResponse;
use bollard::query_parameters::{AttachContainerOptions, KillContainerOptions};
use futures_util::StreamExt;
use mecha_sandbox::backend::egress::Egress;
use mecha_sandbox::fallback::{Covered, Watcher};
use mecha_sandbox::{
    OUT_OF_MEMORY, Pipes, Plan, Process, Report, SIGKILL, Signals, Streams, backend,
};
use mecha_state::{Exit, SandboxError};
use tokio::sync::oneshot;

use crate::mounts::Files;
use crate::owner_lock::{self, ContainerRef, OwnerLock};
use crate::reaper::Reaper;
use crate::sources::Sources;
use crate::streams::{self, Output};
use crate::{Engine, Result, create, layout, network};

/// `image` is an id, so that what runs is what was planned for.
pub(crate) async fn start(
    tracker: Tracker,
    image: String,
    volumes: Vec<PathBuf>,
    plan: Plan,
    egress: Option<Egress>,
    wanted: Streams,
) -> Result<Process> {
    let (answer, started) = oneshot::channel();
    tokio::spawn(async move {
        // If nobody waits any more, this drops the process, which ends it.
        let _cancelled =
            answer.send(launch(&tracker, &image, &volumes, &plan, egress, wanted).await);
    });
    started.await.unwrap_or_else(|_| Err(SandboxError::confinement("the runtime is shutting down")))
}

async fn launch(
    tracker: &Tracker,
    image: &str,
    volumes: &[PathBuf],
    plan: &Plan,
    egress: Option<Egress>,
    stdio: Streams,
) -> Result<Process> {
    let Tracker { engine, state, .. } = tracker;
    let files = Files::at(state).map_err(|error| unwritable(state, &error))?;
    owner_lock::sweep(state, engine).await;
    layout::check(plan, image, volumes, tracker).await?;
    let Some(mut egress) = egress else {
        let (pipes, report, running) = run(tracker, image, &files, plan, None, stdio).await?;
        return Ok(Process::spawn(pipes, report, |signals| running.wait_for_exit(signals)));
    };
    let network = tracker.register().await?;
    let started = async {
        let _until_joined = network::start(&network, tracker, plan, &mut egress).await?;
        run(tracker, image, &files, plan, Some(&network.reference.name), stdio).await
    };
    match started.await {
        Ok((pipes, report, running)) => Ok(Process::spawn(pipes, report, |signals| async move {
            let exit = egress.serve_until(running.wait_for_exit(signals)).await;
            // Podman keeps a container for as long as another has joined it.
            network.remove().await;
            exit
        })),
        Err(error) => {
            network.remove().await;
            Err(error)
        }
    }
}

/// Starts the server's own container.
async fn run(
    tracker: &Tracker,
    image: &str,
    files: &Files,
    plan: &Plan,
    network_of: Option<&str>,
    stdio: Streams,
) -> Result<(Pipes, Report, Running)> {
    // Nothing can be mounted into a running container.
    let covered = Covered::now(plan, false);
    let request = create::request(plan, &tracker.engine.kind, image, files, &covered, network_of)?;
    let watcher = Watcher::start(plan, covered)?;
    let container = tracker.register().await?;
    match container.run(plan, &request, stdio).await {
        Ok((pipes, output)) => {
            Ok((pipes, report(plan, &container), Running { container, watcher, output }))
        }
        Err(error) => {
            container.remove().await;
            // It may have run briefly, and the watcher logs any protected file that it changed.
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
pub(crate) struct Tracker {
    pub(crate) engine: Engine,
    pub(crate) state: PathBuf,
    pub(crate) helper: Option<PathBuf>,
}

impl Tracker {
    /// Takes the owner lock and starts the reaper, for a container that is yet to be created.
    pub(crate) async fn register(&self) -> Result<Container> {
        let unwritable = |error| unwritable(&self.state, &error);
        let reference = ContainerRef::new(&self.engine.endpoint).map_err(unwritable)?;
        let lock = OwnerLock::take(&self.state, &reference).map_err(unwritable)?;
        let reaper = match &self.helper {
            Some(helper) => Some(Reaper::start(helper, &reference, &lock).await?),
            None => None,
        };
        Ok(Container { engine: self.engine.clone(), reference, lock, reaper })
    }
}

pub(crate) struct Container {
    engine: Engine,
    pub(crate) reference: ContainerRef,
    lock: OwnerLock,
    reaper: Option<Reaper>,
}

impl Container {
    async fn run(
        &self,
        plan: &Plan,
        request: &serde_json::Value,
        stdio: Streams,
    ) -> Result<(Pipes, Output)> {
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
        let started = engine.api.start_container(name, None).await;
        started.map_err(|error| engine.refused("start the container", &error))?;
        sources.unchanged()?;
        streams::connect(attached, stdio, engine.hints(plan)).map_err(|error| {
            SandboxError::confinement(format!("its streams could not be made: {error}"))
        })
    }

    /// Removes the container. If the engine does not answer, the lock file stays, so that the
    /// reaper or the next launch tries again.
    pub(crate) async fn remove(self) {
        let name = &self.reference.name;
        if let Err(error) = self.engine.remove(name).await {
            return tracing::warn!("the container {name} could not be removed: {error}");
        }
        self.lock.release();
        if let Some(reaper) = self.reaper {
            reaper.cancel().await;
        }
    }
}

struct Running {
    container: Container,
    watcher: Watcher,
    output: Output,
}

impl Running {
    async fn wait_for_exit(self, mut signals: Signals) -> Exit {
        let Self { container, mut watcher, output } = self;
        let (engine, name) = (&container.engine, &container.reference.name);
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
        container.remove().await;
        let mut exit = watcher.finish(exit).await;
        exit.cause = exit.cause.or(hint);
        exit
    }
}

/// An init reports a child that was killed by signal N as 128 + N.
fn exit_of(ended: Option<Result<ContainerWaitResponse, Error>>) -> Exit {
    let code = match ended {
        Some(Ok(response)) => response.status_code,
        Some(Err(Error::DockerContainerWaitError { code, .. })) => code,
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
