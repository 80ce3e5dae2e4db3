//! Telling whether a path still names the file that it named.

use std::fs::FileType;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustix::fs::{Mode, OFlags};

#[cfg(target_os = "linux")]
const HOLD: OFlags = OFlags::PATH;
#[cfg(not(target_os = "linux"))]
const HOLD: OFlags = OFlags::RDONLY.union(OFlags::NONBLOCK);

/// A device and a number on it.
type Inode = (u64, u64);

/// A path, and what was there before it was mounted.
pub struct Snapshot {
    /// The path.
    pub path: PathBuf,
    found: Option<(Inode, FileType)>,
    /// Keeps the inode's number from being used again.
    _held: Option<OwnedFd>,
    /// Tells it from a later file with that number, where it is not held.
    born: Option<SystemTime>,
}

/// What has become of a [`Snapshot`] path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// It names another file.
    Replaced,
    /// It names nothing.
    Removed,
}

impl Snapshot {
    /// Looks at `path`, and holds its inode.
    pub fn now(path: &Path) -> Self {
        let held = rustix::fs::open(path, HOLD | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty());
        Self { path: path.to_owned(), found: look(path).ok(), _held: held.ok(), born: None }
    }

    /// For one of thousands: it takes no descriptor where the file system keeps times of birth.
    pub(crate) fn unheld(path: &Path) -> Self {
        match birth(path) {
            None => Self::now(path),
            born => Self { found: look(path).ok(), born, ..Self::absent(path) },
        }
    }

    /// A path at which anything counts as a replacement.
    pub(crate) fn absent(path: &Path) -> Self {
        Self { path: path.to_owned(), found: None, _held: None, born: None }
    }

    pub(crate) fn kind(&self) -> Option<FileType> {
        self.found.map(|(_, kind)| kind)
    }

    /// A path that cannot be looked at, as on a network file system that is down, has not changed.
    pub fn change(&self) -> Option<Change> {
        match look(&self.path).map_err(|error| error.kind()) {
            Ok(now) => {
                let is_younger = |born| birth(&self.path).is_some_and(|now| now != born);
                (Some(now) != self.found || self.born.is_some_and(is_younger))
                    .then_some(Change::Replaced)
            }
            Err(io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
                self.found.map(|_| Change::Removed)
            }
            Err(_) => None,
        }
    }
}

fn birth(path: &Path) -> Option<SystemTime> {
    path.symlink_metadata().and_then(|status| status.created()).ok()
}

fn look(path: &Path) -> io::Result<(Inode, FileType)> {
    path.symlink_metadata().map(|status| ((status.dev(), status.ino()), status.file_type()))
}
