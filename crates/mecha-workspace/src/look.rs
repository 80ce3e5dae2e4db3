//! Looking at files to find what must be protected, without taking a failure for an absence.
//!
//! A server can lock a directory, or hold a lease on a file, and undo that once the next launch
//! has found nothing there to protect.

use std::cell::RefCell;
use std::fs::{self, FileType};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use mecha_state::SandboxError;
use mecha_state::untrusted::{self, Follow};
use mecha_state::walk::Walk;

use crate::Paths;

/// A directory's entries.
pub type Entries = Vec<(PathBuf, FileType)>;

/// Each look gives nothing on failure. [`Look::finish`] then says whether a failure mattered.
pub struct Look<'a> {
    pub(crate) paths: &'a Paths,
    server_uid: u32,
    unreadable: RefCell<Option<String>>,
}

impl<'a> Look<'a> {
    /// `server_uid` is who the server is on the host.
    pub fn new(paths: &'a Paths, server_uid: u32) -> Self {
        Self { paths, server_uid, unreadable: RefCell::default() }
    }

    /// Whether anything is there, even a dangling link.
    pub fn exists(&self, path: &Path) -> bool {
        self.found(path, fs::symlink_metadata(path)).is_some()
    }

    /// The entries of `dir`.
    pub fn list(&self, dir: &Path) -> Entries {
        let entry = |entry: io::Result<fs::DirEntry>| {
            entry.and_then(|entry| Ok((entry.path(), entry.file_type()?))).ok()
        };
        self.found(dir, fs::read_dir(dir)).into_iter().flatten().filter_map(entry).collect()
    }

    pub(crate) fn text(&self, path: &Path) -> Option<String> {
        let bytes = self.found(path, untrusted::read(path, Follow::All, untrusted::MAX_BYTES))?;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// Where `path` leads.
    pub fn walk(&self, path: &Path) -> Option<Walk> {
        self.found(path, Walk::of(path))
    }

    /// Records that `path` could not be looked through.
    pub(crate) fn give_up(&self, path: &Path, why: &str) {
        self.unreadable
            .borrow_mut()
            .get_or_insert_with(|| format!("{} cannot be read ({why})", path.display()));
    }

    /// Fails if a server could have kept something from being seen.
    pub fn finish(self) -> Result<(), SandboxError> {
        let Some(what) = self.unreadable.into_inner() else { return Ok(()) };
        let cause = format!("{what}, so what it holds or names cannot be protected");
        Err(SandboxError::confinement(cause)
            .with_help("make it readable, as with `chmod u+rx`, or mask it with --hide"))
    }

    fn found<T>(&self, path: &Path, result: io::Result<T>) -> Option<T> {
        let error = match result {
            Ok(found) => return Some(found),
            Err(error) => error,
        };
        let absent = matches!(
            error.kind(),
            ErrorKind::NotFound
                | ErrorKind::NotADirectory
                | ErrorKind::InvalidInput
                | ErrorKind::InvalidFilename
        );
        if absent || error.raw_os_error() == Some(rustix::io::Errno::LOOP.raw_os_error()) {
            return None;
        }
        let stuck = Walk::as_far_as_possible(path).0.real;
        // What another user has locked, the server cannot unlock.
        let unlockable = error.kind() != ErrorKind::PermissionDenied
            || stuck.metadata().is_ok_and(|status| status.uid() == self.server_uid);
        if unlockable && self.paths.shows(&stuck) {
            self.give_up(&stuck, &error.to_string());
        }
        None
    }
}
