//! The directory of one launch, `running/ID`. Its launcher holds a lock on `running/ID.lock`, so
//! one that can be locked is a killed launcher's. On NFS, other hosts see no lock on a directory.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use mecha_state::{remove, slug};

use super::keep;

pub(super) const RUNNING: &str = "running";
pub(super) const LOCK: &str = ".lock";
/// Where the files are that were kept.
pub const KEPT: &str = "kept";
/// Where a launch's directory goes whole if its files could not all be kept.
pub(super) const FAILED: &str = "failed";

pub(super) struct LaunchDir {
    root: PathBuf,
    id: String,
    locked: File,
}

impl LaunchDir {
    pub(super) fn create(root: &Path, server: &str) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(root.join(RUNNING))?;
        // A sweep can come between making the file and locking it.
        for _ in 0..16 {
            let random = getrandom::u64().map_err(|error| io::Error::other(error.to_string()))?;
            let id = format!("{}-{random:016x}", slug(server));
            let file = File::create_new(lock_path(root, &id))?;
            let Some(run) = Self::holding(file, root, id)? else { continue };
            DirBuilder::new().mode(0o700).create(run.dir())?;
            fs::create_dir(run.tmp())?;
            return fs::set_permissions(run.tmp(), Permissions::from_mode(0o1777)).map(|()| run);
        }
        Err(io::Error::other("another process keeps taking it away"))
    }

    /// Locks the directory of the launch `id`, unless it is gone or its launcher is still running.
    pub(super) fn lock(root: &Path, id: String) -> io::Result<Option<Self>> {
        // NFS locks only a file that is open for writing.
        match File::options().write(true).open(lock_path(root, &id)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            opened => Self::holding(opened?, root, id),
        }
    }

    fn holding(locked: File, root: &Path, id: String) -> io::Result<Option<Self>> {
        match locked.try_lock() {
            // Whoever had it last has finished it.
            Ok(()) if !lock_path(root, &id).exists() => Ok(None),
            Ok(()) => Ok(Some(Self { root: root.to_owned(), id, locked })),
            Err(fs::TryLockError::WouldBlock) => Ok(None),
            Err(fs::TryLockError::Error(error)) => Err(error),
        }
    }

    fn dir(&self) -> PathBuf {
        self.root.join(RUNNING).join(&self.id)
    }

    pub(super) fn tmp(&self) -> PathBuf {
        self.dir().join("tmp")
    }

    pub(super) fn kept(&self) -> PathBuf {
        self.root.join(KEPT).join(&self.id)
    }

    pub(super) fn began(&self) -> Option<SystemTime> {
        self.locked.metadata().and_then(|status| status.modified()).ok()
    }

    pub(super) fn remove_if_empty(&self) -> bool {
        let removed = fs::remove_dir(self.tmp()).and_then(|()| fs::remove_dir(self.dir()));
        removed.and_then(|()| self.remove_lock()).is_ok()
    }

    fn remove_lock(&self) -> io::Result<()> {
        fs::remove_file(lock_path(&self.root, &self.id))
    }

    /// Keeps the regular files of its `/tmp`, and removes all else. Returns the kept paths.
    pub(super) fn finish(self) -> Vec<PathBuf> {
        let (mut kept, outcome) = keep::all(&self.tmp(), &self.kept());
        if let Err(error) = outcome.and_then(|()| remove(&self.dir())) {
            let failed = self.root.join(FAILED).join(&self.id);
            let _else_it_expires_early =
                File::open(self.dir()).and_then(|dir| dir.set_modified(SystemTime::now()));
            let moved = fs::create_dir_all(self.root.join(FAILED))
                .and_then(|()| fs::rename(self.dir(), &failed));
            tracing::warn!(
                "a server's /tmp could not be cleaned up ({error}); the rest, which may hold links, is in {}",
                if moved.is_ok() { failed } else { self.dir() }.display()
            );
        }
        if !self.dir().exists() {
            let _else_a_sweep_does = self.remove_lock();
        }
        kept.sort();
        kept
    }
}

fn lock_path(root: &Path, id: &str) -> PathBuf {
    root.join(RUNNING).join(format!("{id}{LOCK}"))
}

#[test]
fn a_launch_holds_a_regular_file_and_leaves_nothing() {
    let root = tempfile::tempdir().unwrap();
    let (root, run) = (root.path(), LaunchDir::create(root.path(), "a").unwrap());
    assert!(run.locked.metadata().unwrap().is_file());
    assert!(LaunchDir::lock(root, run.id.clone()).unwrap().is_none());
    run.locked.unlock().unwrap();
    LaunchDir::lock(root, run.id.clone()).unwrap().unwrap().finish();
    assert_eq!(fs::read_dir(root.join(RUNNING)).unwrap().count(), 0);
}
