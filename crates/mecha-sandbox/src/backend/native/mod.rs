//! The native backend: hands a plan to the helper, and keeps the control socket, at whose end the
//! sandbox ends too.

mod availability;
mod cgroup;
mod control;
mod diagnosis;
mod monitor;
mod prefork;
mod spec;

use std::os::fd::AsFd;
use std::path::PathBuf;

use mecha_config::User;
use mecha_env::HostEnv;
use mecha_jail::{Enforced, Reply};
use mecha_state::walk::Tainted;

use self::cgroup::Cgroup;
pub(super) use self::control::Control;
use self::monitor::Monitor;
pub use self::prefork::Prefork;
use super::egress::Egress;
use super::{Backend, FileSystem, Identity, Kind, Platform, Restriction, async_trait, streams};
use crate::fallback::{Covered, Watcher};
use crate::{
    Events, Network, OUT_OF_MEMORY, Plan, Process, Report, Request, Resources, SandboxError,
    Streams, helper,
};

/// Who a server is inside when root starts it.
const NOT_ROOT: u32 = 1000;

/// Linux namespaces, Landlock and seccomp.
#[derive(Default)]
pub struct Native {
    helper: PathBuf,
    /// For the user's own proxy, and their systemd.
    env: HostEnv,
    tainted: Tainted,
    events: Events,
}

#[async_trait]
impl Backend for Native {
    fn kind(&self) -> Kind {
        Kind::Native
    }

    #[rustfmt::skip]
    fn enforces(&self) -> &'static [Restriction] {
        use Restriction::*;
        &[Confinement, ReadOnly, Ro, Hide, Ephemeral, DiscardWrites, AllowHosts, Memory, Cpus, Pids, Browser]
    }

    async fn probe(&mut self, request: Request<'_>) -> Result<Platform, SandboxError> {
        *self = Self {
            helper: availability::helper(request).await?,
            env: request.host.env.clone(),
            tainted: request.host.paths.tainted.clone(),
            events: request.events.clone(),
        };
        Ok(Platform {
            file_system: FileSystem::Host,
            landlock_abi: availability::landlock_abi(request.policy.max_landlock_abi),
            no_supervisor: availability::no_supervisor(),
            ..Platform::default()
        })
    }

    fn identity(&self, request: Request<'_>) -> Result<Option<Identity>, SandboxError> {
        let outside = request.host.other_owner();
        let User { uid, gid } = outside.unwrap_or(request.host.caller.user);
        let not_root = |id| if id == 0 { NOT_ROOT } else { id };
        Ok(Some(Identity { inside: User { uid: not_root(uid), gid: not_root(gid) }, outside }))
    }

    async fn start(&self, plan: Plan, streams: Streams) -> Result<Process, SandboxError> {
        start(self, &plan, streams).await
    }
}

async fn start(native: &Native, plan: &Plan, wanted: Streams) -> Result<Process, SandboxError> {
    let Native { helper, env, tainted, events } = native;
    let mut egress = Egress::new(plan, env, events)?;
    let (streams, pipes) = streams::open(wanted).map_err(|error| {
        SandboxError::confinement(format!("its streams could not be made: {error}"))
    })?;
    let spec = spec::of(plan);
    let watcher = Watcher::start(plan, Covered::now(plan, true))?;
    let (child, socket) = Monitor::start(helper, &spec)?;
    let cgroup = match child.id().filter(|_| plan.resources != Resources::default()) {
        Some(pid) => {
            let pid = pid.as_raw_pid().cast_unsigned();
            // The seccomp supervisor's thread is not one of the server's.
            let own = u32::from(spec.rules.is_some());
            let pids = plan.resources.pids.map(|pids| pids.saturating_add(own));
            let resources = Resources { pids, ..plan.resources };
            Some(Cgroup::confine(pid, &resources, env, tainted).await?)
        }
        None => None,
    };
    let mut control = Control::new(plan, socket);
    // A helper of another version hangs up early, and its answer says so.
    let _hung_up = control.send(&spec, &streams.each_ref().map(AsFd::as_fd)).await;
    drop((spec, streams));
    let error = match control.receive().await {
        Ok(Some(Reply::Started(enforced))) => {
            egress.attach(control.take_descriptors())?;
            let report = report(plan, enforced);
            return Ok(Process::spawn(pipes, report, |signals| async move {
                let exit = egress.serve_until(child.run(control, watcher, signals)).await;
                let hit_limit =
                    exit.code != Some(0) && cgroup.is_some_and(|cgroup| cgroup.was_out_of_memory());
                if hit_limit { exit.with_cause(OUT_OF_MEMORY) } else { exit }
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

fn report(plan: &Plan, enforced: Enforced) -> Report {
    let network = if plan.network == Network::Host { "" } else { "network, " };
    let mut layers = vec![
        format!("user, mount, PID, {network}IPC, UTS and cgroup namespaces"),
        "no capabilities".to_owned(),
        "seccomp".to_owned(),
    ];
    layers.extend(plan.details.landlock_abi.map(|abi| format!("Landlock ABI {abi}")));
    let mut report = super::report(plan, layers);
    if !enforced.proc {
        tracing::warn!(
            "the server has no /proc: a fresh one cannot be mounted here, as in most containers"
        );
        report.layers.push("no /proc".to_owned());
    }
    report
}
