//! Noticing that a file which a config was read from has changed, for `serve --watch`.
//!
//! It polls, since that also sees a link that was swapped, and works on every file system.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};

use mecha_state::lock;

/// The device, inode, size and time of change of what a path leads to, if it leads anywhere.
type Stamp = Option<(u64, u64, u64, i64, i64)>;

struct Watched {
    /// The configs and locks whose changes take effect with nobody's word.
    unattended: Vec<PathBuf>,
    /// Each file, as it was before it was last read.
    read: BTreeMap<PathBuf, Stamp>,
    /// The same at the last poll.
    polled: BTreeMap<PathBuf, Stamp>,
}

static WATCHED: Mutex<Option<Watched>> = Mutex::new(None);

fn watched() -> MutexGuard<'static, Option<Watched>> {
    lock(&WATCHED)
}

/// From now on, this process watches each file that it reads a config or a value from. It will
/// obey a change of `config` without asking, so no server is launched that could write that.
pub fn begin(config: Option<&Path>) {
    let origin = config.and_then(|path| crate::origin(path).ok());
    let lock = origin.as_ref().map(|origin| origin.with_file_name(crate::Lock::FILE_NAME));
    let unattended = origin.into_iter().chain(lock).collect();
    *watched() = Some(Watched { unattended, read: BTreeMap::new(), polled: BTreeMap::new() });
}

/// The config of [`begin`], and its lock.
pub fn unattended() -> Vec<PathBuf> {
    watched().as_ref().map(|watched| watched.unattended.clone()).unwrap_or_default()
}

/// Says that this file is about to be read. It need not exist.
pub fn note(path: &Path) {
    if let Some(watched) = &mut *watched()
        && let Ok(path) = std::path::absolute(path)
    {
        watched.read.entry(path).or_insert_with_key(|path| stamp(path));
    }
}

/// Whether to read the files again now: one has changed, and none has since the last poll. So a
/// file is not read while it is being written.
pub fn poll() -> bool {
    let paths = Vec::from_iter(watched().iter().flat_map(|watched| watched.read.keys().cloned()));
    let now = BTreeMap::from_iter(paths.into_iter().map(|path| (path.clone(), stamp(&path))));
    let Some(watched) = &mut *watched() else { return false };
    let is_due = now == watched.polled && now.iter().any(|(path, it)| watched.read[path] != *it);
    if is_due {
        watched.read.extend(now.clone());
    }
    watched.polled = now;
    is_due
}

fn stamp(path: &Path) -> Stamp {
    path.metadata().ok().map(|it| (it.dev(), it.ino(), it.size(), it.ctime(), it.ctime_nsec()))
}
