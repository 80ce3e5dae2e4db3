//! Entering the namespaces, as a user who is not root there.

use nix::sched::{CloneFlags, unshare};
use rustix::fs::{Gid, Mode, OFlags, Uid};
use rustix::io::Errno;
use rustix::mount::{MountPropagationFlags, mount_change};
use rustix::process::{DumpableBehavior, getegid, geteuid, set_dumpable_behavior};
use rustix::thread;

use super::privileges;
use crate::context::{Call, During, SysResult};
use crate::{Ids, SetupError, Spec, Step, network};

/// Enters the user, IPC, UTS and network namespaces. They copy nothing from the host, so they can
/// be made before the plan is known. Returns this process's ids on the host.
pub(super) fn begin(switch_to: Option<Ids>, host_network: bool) -> Result<Ids, SetupError> {
    if geteuid().is_root() {
        // Only root can drop its groups, and not where it is itself in a user namespace.
        let _kept = thread::set_thread_groups(&[]);
    }
    switch_to.map(switch_user).transpose().during(Step::SwitchUser)?;
    let outside = Ids { uid: geteuid().as_raw(), gid: getegid().as_raw() };
    unshare(CloneFlags::CLONE_NEWUSER).call("unshare").during(Step::UserNamespace)?;
    write("/proc/self/setgroups", "deny").during(Step::MapIds)?;
    let mut namespaces = CloneFlags::CLONE_NEWIPC | CloneFlags::CLONE_NEWUTS;
    namespaces.set(CloneFlags::CLONE_NEWNET, !host_network);
    unshare(namespaces).call("unshare").during(Step::Namespaces)?;
    if !host_network {
        network::route().during(Step::Network)?;
    }
    privileges::clear_bounding_set().during(Step::Privileges)?;
    Ok(outside)
}

/// Enters every namespace but the PID namespace. `early` is from `begin(None, false)`, if that ran.
pub(super) fn enter(spec: &Spec, early: Option<Ids>) -> Result<(), SetupError> {
    let (inside, outside) = match early {
        None => (spec.inside, begin(spec.outside, spec.host_network)?),
        Some(outside) if spec.outside.is_none() && !spec.host_network => (spec.inside, outside),
        Some(_) => return Err(Errno::ALREADY).call("unshare").during(Step::Namespaces),
    };
    let map = |file, inside, outside| write(file, &format!("{inside} {outside} 1"));
    map("/proc/self/uid_map", inside.uid, outside.uid).during(Step::MapIds)?;
    map("/proc/self/gid_map", inside.gid, outside.gid).during(Step::MapIds)?;
    isolate(&spec.hostname).during(Step::Namespaces)
}

fn switch_user(to: Ids) -> SysResult {
    let (uid, gid) = (Uid::from_raw(to.uid), Gid::from_raw(to.gid));
    thread::set_thread_res_gid(gid, gid, gid).call("setresgid")?;
    thread::set_thread_res_uid(uid, uid, uid).call("setresuid")?;
    // After a change of user, `/proc/self/uid_map` would otherwise belong to root.
    set_dumpable_behavior(DumpableBehavior::Dumpable).call("prctl")
}

fn write(path: &str, text: &str) -> SysResult {
    let file = rustix::fs::open(path, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty());
    rustix::io::write(file.call("open")?, text.as_bytes()).call("write").map(drop)
}

fn isolate(hostname: &str) -> SysResult {
    unshare(CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWCGROUP).call("unshare")?;
    rustix::system::sethostname(hostname.as_bytes()).call("sethostname")?;
    // What the host mounts later must not appear inside, writable, below a read-only mount.
    mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC).call("mount")
}
