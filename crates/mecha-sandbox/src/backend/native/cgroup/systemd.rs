//! Asking systemd for a scope: the user's manager, or the system's for root.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use mecha_env::HostEnv;
use mecha_state::walk::{Tainted, Walk};
use tokio::net::UnixStream;
use tokio::process::Command;

use super::Host;
use super::group::{fresh_name, read};
use super::hierarchy::Version;
use super::limit::Limit;
use super::refusal::Refusal;

/// `busctl` runs unconfined, so `PATH` has no say in where it is found.
const BUSCTL: [&str; 3] = ["/usr/bin/busctl", "/bin/busctl", "/run/current-system/sw/bin/busctl"];
const SYSTEM_BUS: &str = "/run/dbus/system_bus_socket";
/// By default systemd stops the whole scope when the kernel kills one process for lack of memory.
const KEEP_RUNNING: &str = "OOMPolicy s continue";
const TIMEOUT: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(2);

const SESSION: &str =
    "start systemd's user manager and its D-Bus, by logging in or with `loginctl enable-linger`";
const CONTROLLERS: &str =
    "set `Delegate=cpu memory pids` in a drop-in for user@.service, and log in again";

#[derive(Debug)]
pub(super) struct Manager {
    pub(super) busctl: PathBuf,
    /// The directory of the user's bus, or `None` for the system's.
    pub(super) runtime: Option<PathBuf>,
    pub(super) patience: Duration,
}

impl Manager {
    pub(super) fn find(env: &HostEnv, tainted: &Tainted) -> Result<Self, Refusal> {
        let busctl = BUSCTL.iter().find_map(|path| untainted(path.as_ref(), tainted));
        let busctl = busctl.ok_or_else(|| {
            Refusal::new("no system directory has systemd's busctl", "install systemd")
        })?;
        let user = rustix::process::geteuid();
        let runtime = (!user.is_root()).then(|| runtime_dir(env, user.as_raw(), tainted));
        Ok(Self { busctl, runtime: runtime.transpose()?, patience: TIMEOUT })
    }

    /// Has process `pid` moved into a new scope with `limits`, and gives the scope's directory.
    pub(super) async fn confine(
        &self,
        host: &Host<'_>,
        pid: u32,
        limits: &[Limit],
    ) -> Result<PathBuf, Refusal> {
        let start = async {
            self.shares_our_process_ids().await?;
            let unit = match self.request(pid, limits, Some(KEEP_RUNNING)).await {
                // A systemd that has no such setting for a scope does not stop it either.
                Err(said) if said.contains("OOMPolicy") => self.request(pid, limits, None).await,
                started => started,
            };
            let unit = unit.map_err(|said| failed(&said))?;
            arrival(host, pid, &unit, limits).await
        };
        let started = tokio::time::timeout(self.patience, start).await;
        let dir = started.map_err(|_| failed("the helper was not moved into it in time"))??;
        // systemd accepts a limit whose controller it lacks, and says nothing.
        let controllers = read(&dir.join("cgroup.controllers"))?;
        for limit in limits {
            let name = limit.controller();
            if !controllers.split(' ').any(|has| has == name) {
                let cause = format!("systemd's scope was given no {name} controller");
                return Err(Refusal::new(cause, CONTROLLERS));
            }
            limit.verify(&dir, Version::V2, host.has_swap())?;
        }
        Ok(dir)
    }

    /// To a manager outside this container, the helper's number would name some other process.
    async fn shares_our_process_ids(&self) -> Result<(), Refusal> {
        let bus = self.runtime.as_ref().map_or(SYSTEM_BUS.into(), |dir| dir.join("bus"));
        let peer = UnixStream::connect(&bus).await.and_then(|socket| socket.peer_cred());
        match peer.map(|peer| peer.pid()) {
            Ok(Some(1..)) => Ok(()),
            Ok(_) => Err(Refusal::new(
                "systemd runs outside this PID namespace",
                "run the launcher outside the container",
            )),
            Err(error) => Err(failed(&format!("{}: {error}", bus.display()))),
        }
    }

    /// Gives the new scope's name, or what systemd said.
    async fn request(
        &self,
        pid: u32,
        limits: &[Limit],
        more: Option<&str>,
    ) -> Result<String, String> {
        let unit = fresh_name().map_err(|error| error.to_string())? + ".scope";
        let mut command = Command::new(&self.busctl);
        command.env_clear().current_dir("/").stdin(Stdio::null()).kill_on_drop(true);
        command.envs(self.runtime.iter().map(|dir| ("XDG_RUNTIME_DIR", dir)));
        let (bus, slice) = match self.runtime {
            Some(_) => ("--user", "app-mecha.slice"),
            None => ("--system", "system-mecha.slice"),
        };
        let mut properties = vec![
            format!("PIDs au 1 {pid}"),
            format!("Slice s {slice}"),
            "CollectMode s inactive-or-failed".to_owned(),
        ];
        properties.extend(limits.iter().flat_map(|limit| properties_of(*limit)));
        properties.extend(more.map(String::from));
        command
            .args([bus, "call", "org.freedesktop.systemd1", "/org/freedesktop/systemd1"])
            .args(["org.freedesktop.systemd1.Manager", "StartTransientUnit", "ssa(sv)a(sa(sv))"])
            .args([&unit, "fail", &properties.len().to_string()])
            .args(properties.iter().flat_map(|property| property.split(' ')))
            .arg("0");
        let output = command.output().await.map_err(|error| format!("busctl: {error}"))?;
        if output.status.success() {
            return Ok(unit);
        }
        let said = String::from_utf8_lossy(&output.stderr);
        Err(said.lines().next().unwrap_or("busctl failed").to_owned())
    }
}

fn properties_of(limit: Limit) -> Vec<String> {
    match limit {
        Limit::Memory(bytes) => vec![format!("MemoryMax t {bytes}"), "MemorySwapMax t 0".into()],
        Limit::Cpu { quota, period } => {
            vec![format!("CPUQuotaPerSecUSec t {}", quota.saturating_mul(1_000_000) / period)]
        }
        Limit::Tasks(tasks) => vec![format!("TasksMax t {tasks}")],
    }
}

/// The call only queues a job, so this waits until the process is in the scope.
async fn arrival(
    host: &Host<'_>,
    pid: u32,
    unit: &str,
    limits: &[Limit],
) -> Result<PathBuf, Refusal> {
    let controller = limits.first().map_or("pids", |limit| limit.controller());
    loop {
        let dir = host.hierarchy(pid, controller)?.own;
        if dir.ends_with(unit) {
            return Ok(dir);
        }
        tokio::time::sleep(POLL).await;
    }
}

/// The directory of the user's bus. MCP clients often start a server without the variable.
pub(super) fn runtime_dir(env: &HostEnv, uid: u32, tainted: &Tainted) -> Result<PathBuf, Refusal> {
    let named = env.get("XDG_RUNTIME_DIR").map(PathBuf::from).filter(|dir| dir.is_absolute());
    let dir = named.unwrap_or_else(|| format!("/run/user/{uid}").into());
    let bus = dir.join("bus");
    let why = || format!("{} is missing, or a server could have put it there", bus.display());
    untainted(&bus, tainted).map(|_| dir).ok_or_else(|| failed(&why()))
}

/// Where `path` ends, if it exists and no server could have written or redirected it.
fn untainted(path: &Path, tainted: &Tainted) -> Option<PathBuf> {
    let walk = Walk::of(path).ok()?;
    (tainted.planted_link(&walk).is_none() && !tainted.contains(&walk.real)).then_some(walk.real)
}

fn failed(why: &str) -> Refusal {
    Refusal::new(format!("systemd gave no scope: {why}"), SESSION)
}
