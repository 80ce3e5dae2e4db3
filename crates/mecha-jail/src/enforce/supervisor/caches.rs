//! The caches of test runners in `node_modules`, each mounted in memory when it is first written.

use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use mecha_rules::rules::protected::CACHES;
use mecha_rules::{Change, Permit};
use rustix::fs::{AtFlags, FileType, Mode};
use rustix::io::Errno;
use rustix::mount::{UnmountFlags, unmount};
use rustix::thread::CapabilitySet;

use super::resolve::DirEntry;
use super::{Result, Supervisor, mount, with_capabilities};

/// What mounting takes. An overlay goes on using the second for its own files.
pub(super) const CAPABILITIES: CapabilitySet =
    CapabilitySet::SYS_ADMIN.union(CapabilitySet::DAC_OVERRIDE);

/// The parent and name of each empty directory that was made on the host to mount a cache on.
static MOUNT_POINTS: Mutex<Vec<(OwnedFd, OsString)>> = Mutex::new(Vec::new());

/// Removes the mount points that are still empty, once no server is running.
pub(crate) fn remove_mount_points() {
    for (parent, name) in MOUNT_POINTS.lock().unwrap_or_else(PoisonError::into_inner).drain(..) {
        let flags = UnmountFlags::DETACH | UnmountFlags::NOFOLLOW;
        let _already_gone = rustix::process::fchdir(&parent).and_then(|()| unmount(&name, flags));
        let _in_use_by_the_host = rustix::fs::unlinkat(parent, name, AtFlags::REMOVEDIR);
    }
}

impl Supervisor {
    /// Makes `entry` if it is a cache that does not exist yet, and says whether it was.
    pub(super) fn create_cache(&mut self, entry: &DirEntry) -> Result<bool> {
        let is_named = |path: &&Path| CACHES.iter().any(|name| path.ends_with(name));
        let Some(path) = entry.path.as_deref().filter(is_named) else { return Ok(false) };
        if self.checker.change(path, Change::Write) != Ok(Permit::Cache(path.to_owned())) {
            return Ok(false);
        }
        let parent = rustix::io::fcntl_dupfd_cloexec(&entry.directory.fd, 0)?;
        // The host's own tools may use it while it is there.
        rustix::fs::mkdirat(&parent, &entry.name, Mode::from_raw_mode(0o755))?;
        let name = path.file_name().unwrap_or_default().to_owned();
        MOUNT_POINTS.lock().unwrap_or_else(PoisonError::into_inner).push((parent, name));
        self.mount_cache(path, false).map(|()| true)
    }

    /// Mounts memory over a cache. Pass `keep_content` if the server may have seen files in it.
    pub(super) fn mount_cache(&mut self, path: &Path, keep_content: bool) -> Result {
        let bytes = path.as_os_str().as_encoded_bytes();
        let cache = self.resolve(None, bytes, false)?;
        let is_mounted = self.caches.contains(&cache.mount_id());
        if cache.kind() != FileType::Directory || cache.path != path || is_mounted {
            return Err(Errno::ROFS);
        }
        let mount = || {
            let lower = keep_content.then(|| mount::copy(&cache.fd, mount::READ_ONLY));
            let (lower, memory) = (lower.transpose()?, mount::tmpfs("0755")?);
            mount::attach(&memory, &cache.fd)?;
            lower.map_or(Ok(()), |lower| mount::overlay(lower, &memory))
        };
        with_capabilities(CAPABILITIES, mount)?.map_err(|failed| failed.errno)?;
        let id = self.resolve(None, bytes, false)?.mount_id();
        // The host may have replaced the directory meanwhile.
        if id == cache.mount_id() {
            return Err(Errno::ROFS);
        }
        self.caches.insert(id);
        Ok(())
    }
}
