//! Finding out whether servers can be confined here, by a launch on each backend that is needed.
//!
//! Those launches take nothing from the config, so their errors name no server and hold no secret.

use std::time::Duration;

use mecha::sandbox::Sandbox;
use mecha_config::{Backend, Definition, SandboxConfig, Workspace};
use mecha_gateway::Health;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

const LAUNCH_TIMEOUT: Duration = Duration::from_secs(60);
/// The wait before a failed launch is tried again. It doubles, up to the second.
const RETRY_INTERVAL: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(30)];

/// The backends that these servers are confined by.
pub(crate) fn backends<'a>(servers: impl Iterator<Item = &'a Definition>) -> Vec<Backend> {
    let backend = |policy: &SandboxConfig| match policy.kind {
        Backend::Auto if !policy.image.is_empty() || policy.user.is_some() => Backend::Docker,
        kind => kind,
    };
    let local = servers.filter(|it| it.server.remote.is_none());
    let used = Vec::from_iter(local.map(|it| backend(&it.sandbox)));
    let all = [Backend::Native, Backend::Auto, Backend::Docker];
    all.into_iter().filter(|kind| used.contains(kind)).collect()
}

/// Keeps `health` in step with the backends that are `needed`. One that has worked is not tried again.
pub(crate) async fn keep(mut needed: watch::Receiver<Vec<Backend>>, health: Health) {
    let (mut working, mut interval) = (Vec::new(), RETRY_INTERVAL[0]);
    loop {
        let (mut untried, mut problem) = (needed.borrow_and_update().clone(), None);
        untried.retain(|kind| !working.contains(kind));
        for kind in untried {
            let tried = timeout(LAUNCH_TIMEOUT, Box::pin(launch(kind))).await;
            match tried.unwrap_or_else(|_| Err(format!("a launch took over {LAUNCH_TIMEOUT:?}"))) {
                Ok(()) => working.push(kind),
                Err(why) => problem = Some(format!("servers cannot be confined: {why}")),
            }
        }
        if let Some(problem) = problem.as_ref().filter(|_| health.problem() != problem) {
            tracing::error!("not ready: {problem}");
        }
        health.set_problem(problem.clone());
        tokio::select! {
            changed = needed.changed() => if changed.is_err() { return },
            () = sleep(interval), if problem.is_some() => {
                interval = RETRY_INTERVAL[1].min(interval * 2);
            }
        }
    }
}

async fn launch(kind: Backend) -> Result<(), String> {
    if kind == Backend::Docker {
        return docker().await;
    }
    match native().await {
        Err(why) if kind == Backend::Auto => {
            docker().await.map_err(|other| format!("{why}\nand Docker cannot stand in: {other}"))
        }
        outcome => outcome,
    }
}

/// Runs this program with nothing granted, which leaves nothing behind.
async fn native() -> Result<(), String> {
    let program = std::env::current_exe().map_err(|error| error.to_string())?;
    let (kind, workspace) = (Backend::Native, Workspace::None);
    let policy = SandboxConfig { kind, workspace, ephemeral: true, ..Default::default() };
    let output =
        Sandbox::new(policy).command(program).arg("--version").workspace("/").output().await;
    match output.map_err(|error| error.to_string())? {
        output if output.status.success() => Ok(()),
        output => Err(format!("a confined program failed: {}", output.status)),
    }
}

/// The suite's probe brings all that it needs, so no image is pulled.
async fn docker() -> Result<(), String> {
    let (kind, image) = (Backend::Docker, "scratch".into());
    let policy = SandboxConfig { kind, image, ..Default::default() };
    mecha_harness::suite::launch(policy).await.map_err(|error| error.to_string())
}
