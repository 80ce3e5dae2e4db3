//! The native backend: hands a plan to the helper, and keeps the socket that its life hangs on.

mod ahead;
mod availability;
mod cgroup;
mod control;
mod diagnosis;
mod egress;
mod spec;
mod warden;

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;

use mecha_env::HostEnv;
use mecha_jail::{Enforced, Reply, Request};
use tokio::net::unix::pipe;

pub use self::ahead::Ahead;
pub(crate) use self::availability::{may_be_refused, trial};
use self::cgroup::Cgroup;
pub(super) use self::control::Control;
use self::warden::Warden;
use super::elastic::Elastic;
use crate::fallback::{Guards, Watcher};
use crate::host::walk::Tainted;
use crate::process::Signals;
use crate::{
    Events, Exit, Network, Pipes, Plan, Process, Report, Resources, SandboxError, Stdio, helper,
};

/// What a launch needs beside its plan.
#[derive(Default)]
pub(crate) struct Means {
    pub(crate) helper: PathBuf,
    /// For the user's own proxy, and their systemd.
    pub(crate) env: HostEnv,
    pub(crate) tainted: Tainted,
}

pub(crate) async fn start(
    plan: &Plan,
    means: &Means,
    events: Events,
    stdio: Stdio,
) -> Result<Process, SandboxError> {
    let helper = &means.helper;
    let failed = |what: &'static str| {
        move |error| SandboxError::confinement(format!("its {what} could not be made: {error}"))
    };
    let proxy = plan
        .egress
        .as_ref()
        .map(|egress| egress::Prepared::new(&plan.server, egress, &means.env, events))
        .transpose()?;
    let (streams, pipes) = streams(stdio).map_err(failed("streams"))?;
    let spec = spec::of(plan);
    let watcher = Watcher::start(plan, Guards::now(plan))?;
    let (child, socket) = Warden::start(helper, &spec)?;
    let cgroup = match child.id().filter(|_| plan.resources != Resources::default()) {
        Some(pid) => {
            let pid = pid.as_raw_pid().cast_unsigned();
            // The supervisor's thread is not one of the server's.
            let own = u32::from(spec.rules.is_some());
            let pids = plan.resources.pids.map(|pids| pids.saturating_add(own));
            let resources = Resources { pids, ..plan.resources };
            Some(Cgroup::confine(pid, &resources, &means.env, &means.tainted).await?)
        }
        None => None,
    };
    let mut control = Control::new(&plan.server, socket);
    // A helper of another version hangs up early, and its answer says so.
    let _hung_up = control.send(&spec, &streams.each_ref().map(AsFd::as_fd)).await;
    drop((spec, streams));
    let error = match control.receive().await {
        Ok(Some(Reply::Started(enforced))) => {
            let proxy = proxy
                .map(|proxy| proxy.serve(control.take_descriptors()))
                .transpose()
                .map_err(failed("proxy"))?;
            let report = report(plan, enforced);
            return Ok(Process::supervised(pipes, report, |signals| async move {
                let exit = tokio::select! {
                    exit = supervise(child, control, watcher, signals) => exit,
                    never = or_never(proxy) => match never {},
                };
                let starved =
                    exit.code != Some(0) && cgroup.is_some_and(|cgroup| cgroup.was_out_of_memory());
                if starved { exit.with_cause(crate::process::OUT_OF_MEMORY) } else { exit }
            }));
        }
        _ if cgroup.as_ref().is_some_and(Cgroup::was_out_of_memory) => {
            SandboxError::confinement("--memory leaves too little for the sandbox itself")
        }
        Ok(Some(Reply::Failed(error))) => diagnosis::explain(&error, plan),
        Ok(Some(Reply::Ended { cause: Some(cause), .. })) => SandboxError::confinement(cause),
        Ok(_) => helper::unusable(helper, "it ended without an answer"),
        Err(error) => helper::unusable(helper, &error.to_string()),
    };
    // Nothing was started, so the helper has nothing to clean up.
    child.kill().await;
    Err(error)
}

async fn or_never<T>(future: Option<impl Future<Output = T>>) -> T {
    match future {
        Some(future) => future.await,
        None => std::future::pending().await,
    }
}

/// The server's ends of its standard streams, and ours.
pub(super) fn streams(stdio: Stdio) -> io::Result<([OwnedFd; 3], Option<Pipes>)> {
    if stdio == Stdio::Inherit {
        let [input, output, error] =
            [io::stdin().as_fd(), io::stdout().as_fd(), io::stderr().as_fd()]
                .map(|fd| fd.try_clone_to_owned());
        return Ok(([input?, output?, error?], None));
    }
    let (input, output, error) = (io::pipe()?, io::pipe()?, io::pipe()?);
    let pipes = Pipes {
        stdin: Box::new(pipe::Sender::from_owned_fd(input.1.into())?),
        stdout: Box::new(Elastic::new(pipe::Receiver::from_owned_fd(output.0.into())?)),
        stderr: Box::new(pipe::Receiver::from_owned_fd(error.0.into())?),
    };
    Ok(([input.0.into(), output.1.into(), error.1.into()], Some(pipes)))
}

fn report(plan: &Plan, enforced: Enforced) -> Report {
    let network = if plan.network == Network::Host { "" } else { "network, " };
    let mut layers = vec![
        "environment allowlist".to_owned(),
        format!("user, mount, PID, {network}IPC, UTS and cgroup namespaces"),
        "no capabilities".to_owned(),
        "seccomp".to_owned(),
    ];
    layers.extend(plan.landlock_abi.map(|abi| format!("Landlock ABI {abi}")));
    layers.extend(plan.resources.describe());
    layers.extend(plan.egress.as_ref().map(|_| "a proxy for the allowed hosts".to_owned()));
    if !enforced.proc {
        tracing::warn!(
            "the server has no /proc: a fresh one cannot be mounted here, as in most containers"
        );
        layers.push("no /proc".to_owned());
    }
    Report {
        backend: plan.backend,
        user: plan.user,
        landlock_abi: plan.landlock_abi,
        protection: plan.protection.clone(),
        layers,
        gaps: plan.gaps.clone(),
    }
}

async fn supervise(
    mut helper: Warden,
    mut control: Control,
    mut watcher: Watcher,
    mut signals: Signals,
) -> Exit {
    let reply = loop {
        tokio::select! {
            reply = control.receive() => break reply,
            signal = watcher.next_signal(&mut signals) => {
                helper.resume();
                let _gone = control.send(&Request::Signal(signal), &[]).await;
            }
        }
    };
    drop(control);
    let helper = helper.wait().await;
    let exit = match reply {
        Ok(Some(Reply::Ended { status, cause })) => {
            let exit = status.map(|status| ExitStatus::from_raw(status).into()).unwrap_or_default();
            cause.into_iter().fold(exit, Exit::with_cause)
        }
        _ => {
            helper.map(Exit::from).unwrap_or_default().with_cause("the sandbox's helper was ended")
        }
    };
    watcher.finish(exit).await
}
