//! Checking a path against the rules, and reporting denials to the launcher.

use std::fs::File;
use std::os::fd::OwnedFd;
use std::path::Path;

use mecha_rules::{Cause, Change, Checker, Denial, Permit, content, git_directory};
use rustix::fs::{FileType, OFlags};
use rustix::io::Errno;
use rustix::thread::CapabilitySet;

use super::mounts::Location;
use super::resolve::{DirEntry, Handle, file_id};
use super::{Result, Supervisor, errno, with_capabilities};
use crate::enforce::CONTROL;
use crate::{Reply, wire};

/// This many denials fit in the control socket, so a launcher that does not read blocks no call.
const MAX_REPORTED: usize = 20;

/// Permission to create an entry. It may hold a lock, so keep it until the entry exists.
pub(super) struct Creation {
    pub(super) permit: Permit,
    _lock: Option<OwnedFd>,
}

impl Supervisor {
    /// Asks the checker about `path`. A server can `chmod 0` a directory to hide what is in it, so
    /// an unreadable one is tried again with the capability to read it.
    pub(super) fn query<T>(
        &mut self,
        path: &Path,
        question: impl Fn(&mut Checker) -> std::result::Result<T, Denial>,
    ) -> Result<T> {
        let answer = match question(&mut self.checker) {
            Err(Denial { cause: Cause::Unreadable, .. }) => {
                with_capabilities(CapabilitySet::DAC_READ_SEARCH, || question(&mut self.checker))?
            }
            answer => answer,
        };
        answer.map_err(|denial| self.deny(path, denial))
    }

    /// Checks a change to `path`, which is `near` or lies directly in it.
    pub(super) fn check(&mut self, near: &Handle, path: &Path, change: Change) -> Result<Permit> {
        if near.location == Location::Outside {
            return self.mounts.check_outside(near, OFlags::WRONLY).map(|()| Permit::Open);
        }
        match self.query(path, |checker| checker.change(path, change))? {
            Permit::Cache(_) if self.caches.contains(&near.mount_id()) => Ok(Permit::Open),
            // Only `mkdir` can make it, and nothing can remove it.
            Permit::Cache(cache) if !near.path.starts_with(&cache) => Err(Errno::ROFS),
            Permit::Cache(cache) => self.mount_cache(&cache, true).and(Err(Errno::RESTART)),
            permit => Ok(permit),
        }
    }

    /// The same for a file that exists, and so may be a private key.
    pub(super) fn check_file(&mut self, file: &Handle, change: Change) -> Result<Permit> {
        let permit = self.check(file, &file.path, change)?;
        if permit == Permit::Granted && self.is_private_key(file, None)? {
            return Err(self.deny(&file.path, Denial::new(&file.path, Cause::SecretChanged)));
        }
        Ok(permit)
    }

    /// The same for a new entry, which must also not turn its directory into a git repository.
    pub(super) fn check_new(
        &mut self,
        entry: &DirEntry,
        path: &Path,
        change: Change,
    ) -> Result<Creation> {
        let permit = self.check(&entry.directory, path, change)?;
        let _lock = match permit {
            Permit::Granted => {
                self.query(path, |_| git_directory::check_new(&entry.directory.fd, path))?
            }
            _ => None,
        };
        Ok(Creation { permit, _lock })
    }

    /// `opened` is the same file, if that is open for reading already.
    pub(super) fn is_private_key(&self, file: &Handle, opened: Option<&File>) -> Result<bool> {
        let size = file.status.stx_size;
        if file.kind() != FileType::RegularFile
            || !content::KEY_SIZES.contains(&size)
            || file_id(&file.status).is_some_and(|id| self.created.contains(&id))
        {
            return Ok(false);
        }
        let inspect =
            |opened: &File| content::is_private_key(&file.path, opened, size).map_err(errno);
        if let Some(opened) = opened {
            return inspect(opened);
        }
        let open = || self.reopen(&file.fd, OFlags::RDONLY);
        let opened = match open() {
            // Another user's, which the server cannot make readable either.
            Err(Errno::ACCESS) if file.status.stx_uid != rustix::process::geteuid().as_raw() => {
                return Ok(false);
            }
            Err(Errno::ACCESS) => with_capabilities(CapabilitySet::DAC_READ_SEARCH, open)?,
            opened => opened,
        };
        inspect(&File::from(opened?))
    }

    /// Reports a denial to the launcher, once, and returns the error for the caller.
    pub(super) fn deny(&mut self, asked_for: &Path, denial: Denial) -> Errno {
        // The user chose what is read-only or hidden, and needs no report of it.
        let is_notable = !matches!(denial.cause, Cause::ReadOnly | Cause::Hidden)
            && !mecha_rules::is_optional_write(asked_for);
        if is_notable && self.reported.len() < MAX_REPORTED && self.reported.insert(denial.clone())
        {
            let _gone = wire::send(CONTROL, &Reply::Denied(denial.clone()), &[]);
        }
        match denial.cause {
            Cause::Immovable => Errno::BUSY,
            Cause::Unreadable | Cause::SecretRead => Errno::ACCESS,
            _ => Errno::ROFS,
        }
    }
}
