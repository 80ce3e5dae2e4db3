//! Callers in the nested namespaces and the `chroot` of a browser's own sandbox.
//!
//! The rules need nothing from here. The supervisor acts with its own user and root, so a caller's
//! capabilities and root play no part in them. This only makes the browser's sandbox work.

use std::os::fd::OwnedFd;

use rustix::fs::{AtFlags, MemfdFlags, OFlags, StatxFlags};
use rustix::process::{getegid, geteuid};

use super::mounts::Location;
use super::resolve::Handle;
use super::{Result, Supervisor};

impl Supervisor {
    /// Whether `file` is one of those that a process writes to set its user namespace up.
    pub(super) fn is_id_map(&self, file: &Handle) -> bool {
        let is_named =
            || ["uid_map", "gid_map", "setgroups"].iter().any(|it| file.path.ends_with(it));
        self.may_nest && file.location == Location::Proc && is_named()
    }

    /// Maps the server's ids to themselves in the caller's user namespace, and gives a file that
    /// takes the caller's write. So `/proc` stays read-only, and nobody becomes uid 0.
    ///
    /// The kernel lets this thread map only a namespace directly below its own, once. One below
    /// that keeps no ids, which a browser does not need, and in which no third can be made.
    pub(super) fn map_ids(&self) -> Result<OwnedFd> {
        for (name, id) in [("uid_map", geteuid().as_raw()), ("gid_map", getegid().as_raw())] {
            let map = self.caller.open(name, OFlags::WRONLY)?;
            let _refused = rustix::io::write(map, format!("{id} {id} 1").as_bytes());
        }
        rustix::fs::memfd_create("mecha", MemfdFlags::CLOEXEC)
    }

    /// Whether a path that begins with the byte `first` starts at the root or working directory of
    /// a caller that has called `chroot`. A browser does that to have no files at all, and
    /// resolving the path from the supervisor's root would give them back.
    pub(super) fn is_in_chroot(&self, base: i32, first: u8) -> Result<bool> {
        if !self.may_nest || (first != b'/' && base != libc::AT_FDCWD) {
            return Ok(false);
        }
        let identity = |directory: &OwnedFd| {
            let wanted = StatxFlags::INO | StatxFlags::MNT_ID;
            let status = rustix::fs::statx(directory, c"", AtFlags::EMPTY_PATH, wanted);
            status.map(|it| (it.stx_mnt_id, it.stx_ino))
        };
        Ok(identity(&self.caller.open("root", OFlags::PATH)?)? != identity(&self.root)?)
    }
}
