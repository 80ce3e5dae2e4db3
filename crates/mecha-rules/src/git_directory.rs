//! Directories that git takes for a repository, whatever their name.
//!
//! Git obeys the `config` and `hooks` of any directory that has a `HEAD`, and beside it either
//! `objects` and `refs` or a `commondir`.

use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::time::Duration;

use rustix::fs::{AtFlags, FlockOperation, Mode, OFlags};
use rustix::io::Errno;

use crate::rules::protected::LAYOUT;
use crate::spelling::Folded;
use crate::{Cause, Denial, look};

fn has_layout(has: impl Fn(&str) -> Result<bool, Denial>) -> Result<bool, Denial> {
    Ok(has("HEAD")? && (has("objects")? && has("refs")? || has("commondir")?))
}

/// Whether `dir` is laid out as a repository.
pub fn is_repository(dir: &Path) -> Result<bool, Denial> {
    has_layout(|name| look::exists(&dir.join(name)))
}

/// Checks that creating `path`, in the directory `parent`, does not complete the layout.
///
/// Keep the result until the path exists. It is a lock on the directory, so that two servers cannot
/// each add a half at the same moment.
pub fn check_new(parent: impl AsFd, path: &Path) -> Result<Option<OwnedFd>, Denial> {
    let name = Folded::new(path.file_name().unwrap_or_default().as_ref());
    if !name.is_one_of(0, LAYOUT) {
        return Ok(None);
    }
    let unreadable = || Denial::new(path.parent().unwrap_or(path), Cause::Unreadable);
    let dir = lock(parent).map_err(|_| unreadable())?;
    let has = |entry: &str| match rustix::fs::statat(&dir, entry, AtFlags::SYMLINK_NOFOLLOW) {
        Ok(_) => Ok(true),
        Err(Errno::NOENT) => Ok(false),
        Err(_) => Err(unreadable()),
    };
    let will_have =
        |entry: &str| Ok(entry.as_bytes().eq_ignore_ascii_case(&name.parts[0]) || has(entry)?);
    if has_layout(will_have)? && !has_layout(has)? {
        return Err(Denial::new(path, Cause::BareRepository));
    }
    Ok(Some(dir))
}

/// It does not wait long, since the server itself can hold the lock.
fn lock(dir: impl AsFd) -> Result<OwnedFd, Errno> {
    let dir = rustix::fs::openat(dir, ".", OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())?;
    for _attempt in 0..100 {
        // Any other error means that this file system has no locks on directories.
        if rustix::fs::flock(&dir, FlockOperation::NonBlockingLockExclusive) != Err(Errno::AGAIN) {
            return Ok(dir);
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    Err(Errno::AGAIN)
}
