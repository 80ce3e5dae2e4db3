//! Entering the namespaces, as a user who is not root there.

use std::net::{Ipv4Addr, Ipv6Addr, TcpListener};

use rustix::fs::{Gid, Mode, OFlags, Uid};
use rustix::mount::MountPropagationFlags;
use rustix::net::{AddressFamily, SocketFlags, SocketType};
use rustix::process::{DumpableBehavior, getegid, geteuid, set_dumpable_behavior};
use rustix::thread::{self, UnshareFlags};

use super::failure::{Call, During, Sys};
use super::sys;
use crate::{Ids, SetupError, Spec, Step};

/// Moves this process into new namespaces. Its next child is PID 1.
pub(super) fn enter(spec: &Spec) -> Result<(), SetupError> {
    if geteuid().is_root() {
        // Only root can shed its groups, and not where it is itself in a user namespace.
        let _kept = thread::set_thread_groups(&[]);
    }
    spec.outside.map(switch_user).transpose().during(Step::SwitchUser)?;
    let outside = Ids { uid: geteuid().as_raw(), gid: getegid().as_raw() };
    sys::unshare(UnshareFlags::NEWUSER).during(Step::UserNamespace)?;
    map_ids(spec.inside, outside).during(Step::MapIds)?;
    isolate(spec).during(Step::Namespaces)?;
    if !spec.host_network {
        loopback().during(Step::Network)?;
    }
    Ok(())
}

fn switch_user(to: Ids) -> Sys {
    let (uid, gid) = (Uid::from_raw(to.uid), Gid::from_raw(to.gid));
    thread::set_thread_res_gid(gid, gid, gid).call("setresgid")?;
    thread::set_thread_res_uid(uid, uid, uid).call("setresuid")?;
    // A change of user leaves `/proc/self/uid_map` to root.
    set_dumpable_behavior(DumpableBehavior::Dumpable).call("prctl")
}

fn map_ids(inside: Ids, outside: Ids) -> Sys {
    let write = |path: &str, text: &str| {
        let file =
            rustix::fs::open(path, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty()).call("open")?;
        rustix::io::write(file, text.as_bytes()).call("write").map(drop)
    };
    write("/proc/self/setgroups", "deny")?;
    write("/proc/self/uid_map", &format!("{} {} 1", inside.uid, outside.uid))?;
    write("/proc/self/gid_map", &format!("{} {} 1", inside.gid, outside.gid))
}

fn isolate(spec: &Spec) -> Sys {
    let mut namespaces = UnshareFlags::NEWNS
        | UnshareFlags::NEWPID
        | UnshareFlags::NEWIPC
        | UnshareFlags::NEWUTS
        | UnshareFlags::NEWCGROUP;
    namespaces.set(UnshareFlags::NEWNET, !spec.host_network);
    sys::unshare(namespaces)?;
    rustix::system::sethostname(spec.hostname.as_bytes()).call("sethostname")?;
    // What the host mounts later must not appear inside, writable, below a read-only mount.
    rustix::mount::mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)
        .call("mount")
}

/// Listens on each port in the server's network namespace, for the launcher to accept on.
pub(super) fn listen(ports: &[u16]) -> Sys<Vec<TcpListener>> {
    let mut listeners = Vec::new();
    for &port in ports {
        listeners.push(TcpListener::bind((Ipv4Addr::LOCALHOST, port)).call("bind")?);
        // `localhost` is also this, where the kernel has IPv6.
        listeners.extend(TcpListener::bind((Ipv6Addr::LOCALHOST, port)));
    }
    Ok(listeners)
}

fn loopback() -> Sys {
    use std::os::fd::AsFd;
    let socket = rustix::net::socket_with(
        AddressFamily::INET,
        SocketType::DGRAM,
        SocketFlags::CLOEXEC,
        None,
    );
    sys::loopback_up(socket.call("socket")?.as_fd())
}
