//! Guards: protecting, pinning, hiding and forbidding paths inside a bind.
//!
//! The kernel refuses to rename or remove a mount point, so each guard but `Forbid` is a mount.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, FileType, Mode, RenameFlags, StatxAttributes, StatxFlags};
use rustix::io::Errno;

use super::failure::{Call, Failed, Sys};
use super::mount::{self, INERT, READ_ONLY};
use crate::Guard;

/// The stand-in for hidden files. Unlike `/dev/null`, it refuses a write and does not swallow it.
pub(super) const EMPTY_FILE: &str = "/mecha/empty";

/// Puts a guard on `path`, if that exists. For a hidden directory, returns its stand-in, which the
/// caller must seal.
pub(super) fn apply(root: BorrowedFd<'_>, path: &Path, guard: Guard) -> Sys<Option<OwnedFd>> {
    let Some(target) = find(root, path)? else { return Ok(None) };
    let cover = match guard {
        Guard::Forbid => return Ok(None),
        Guard::Protect => mount::copy_of(target.as_fd(), INERT | READ_ONLY)?,
        Guard::Pin => mount::copy_of(target.as_fd(), INERT)?,
        Guard::Hide if mount::file_type(&target)? == FileType::Directory => {
            let stand_in = mount::fresh("tmpfs", &[("mode", "0555")], INERT)?;
            return mount::attach(&stand_in, target).map(|()| Some(stand_in));
        }
        Guard::Hide => {
            mount::copy_of(mount::open_in(root, EMPTY_FILE.as_ref())?.as_fd(), INERT | READ_ONLY)?
        }
    };
    mount::attach(cover, target).map(|()| None)
}

/// Whether `path` exists and its guard does not hold.
pub(super) fn is_breached(root: BorrowedFd<'_>, path: &Path, guard: Guard) -> Sys<bool> {
    let Some(target) = find(root, path)? else { return Ok(false) };
    let status =
        rustix::fs::statx(target, "", AtFlags::EMPTY_PATH, StatxFlags::empty()).call("statx")?;
    Ok(guard == Guard::Forbid || !status.stx_attributes.contains(StatxAttributes::MOUNT_ROOT))
}

/// Renames a forbidden path to one that means nothing, and returns that. No server may be running.
pub(super) fn set_aside(root: BorrowedFd<'_>, path: &Path) -> Sys<Option<PathBuf>> {
    // The server may have locked the directory to keep what it planted.
    if let Some(parent) = path.parent()
        && let Ok(status) =
            mount::open_in(root, parent).and_then(|dir| rustix::fs::fstat(dir).call("fstat"))
        && FileType::from_raw_mode(status.st_mode) == FileType::Directory
        && status.st_mode & 0o700 != 0o700
    {
        rustix::fs::chmod(parent, Mode::from(status.st_mode & 0o1777 | 0o700)).call("chmod")?;
    }
    if find(root, path)?.is_none() {
        return Ok(None);
    }
    for number in 1u64.. {
        let aside = path.with_added_extension(format!("blocked-{number}"));
        match rustix::fs::renameat_with(root, path, root, &aside, RenameFlags::NOREPLACE) {
            Err(Errno::EXIST) => {}
            result => return result.call("renameat2").map(|()| Some(aside)),
        }
    }
    Ok(None)
}

fn find(root: BorrowedFd<'_>, path: &Path) -> Sys<Option<OwnedFd>> {
    match mount::open_in(root, path) {
        Err(Failed { errno: Errno::NOENT | Errno::NOTDIR, .. }) => Ok(None),
        found => found.map(Some),
    }
}
