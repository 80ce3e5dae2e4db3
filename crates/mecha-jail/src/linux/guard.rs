//! Guards: protecting, pinning, hiding and masking paths inside a bind.
//!
//! The kernel refuses to rename or remove a mount point, so each guard is a mount.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, FileType, Statx, StatxAttributes, StatxFlags};
use rustix::io::Errno;

use super::failure::{Call, Failed, Sys};
use super::mount::{self, INERT, READ_ONLY};
use crate::{Entry, Op, Restriction};

/// The stand-in for hidden files. Unlike `/dev/null`, it refuses a write and does not swallow it.
pub(super) const EMPTY_FILE: &str = "/mecha/empty";

/// The source that the mount table gives for a hidden directory's stand-in.
pub(super) const STAND_IN: &str = "hidden";

/// A directory that the server cannot enter, with a mount point for each pin and a file for each mask.
pub(super) const PINS: &str = "/mecha/pins";

/// One guard, and the path that it is on.
#[derive(Clone, Copy)]
pub(super) struct Post<'a> {
    pub(super) path: &'a Path,
    pub(super) guard: &'a Restriction,
    /// Unique among the pins and masks.
    pub(super) number: usize,
}

impl<'a> Post<'a> {
    /// The guard that the entry with this number asks for, if any.
    pub(super) fn of(number: usize, entry: &'a Entry) -> Option<Self> {
        match &entry.op {
            Op::Restrict(guard) => Some(Self { path: entry.path(), guard, number }),
            _ => None,
        }
    }

    /// Puts the guard on its path, if that exists. For a hidden directory, returns the stand-in,
    /// which the caller must seal.
    pub(super) fn apply(&self, root: BorrowedFd<'_>) -> Sys<Option<OwnedFd>> {
        let Some(target) = find(root, self.path)? else { return Ok(None) };
        let is_directory = mount::file_type(&target)? == FileType::Directory;
        let cover = match self.guard {
            Restriction::Immovable if is_directory => {
                return self.pin(root, target.as_fd()).map(|()| None);
            }
            Restriction::Immovable | Restriction::ReadOnly => {
                mount::copy_of(target.as_fd(), INERT | READ_ONLY)?
            }
            Restriction::Hidden if is_directory => {
                let stand_in =
                    mount::fresh("tmpfs", &[("source", STAND_IN), ("mode", "0555")], INERT)?;
                return mount::attach(&stand_in, target).map(|()| Some(stand_in));
            }
            Restriction::Masked(_) if !is_directory => {
                mount::copy_of(mount::open_in(root, &self.pin_path())?.as_fd(), INERT | READ_ONLY)?
            }
            // The secret has become a directory, whose files have their own rules.
            Restriction::Masked(_) => return Ok(None),
            Restriction::Hidden => mount::copy_of(
                mount::open_in(root, EMPTY_FILE.as_ref())?.as_fd(),
                INERT | READ_ONLY,
            )?,
        };
        mount::attach(cover, target).map(|()| None)
    }

    /// Whether its path exists and the guard does not hold.
    pub(super) fn is_breached(&self, root: BorrowedFd<'_>) -> Sys<bool> {
        let status = |handle: OwnedFd| {
            rustix::fs::statx(handle, "", AtFlags::EMPTY_PATH, StatxFlags::INO).call("statx")
        };
        let Some(target) = find(root, self.path)?.map(status).transpose()? else {
            return Ok(false);
        };
        let inode = |status: Statx| (status.stx_dev_major, status.stx_dev_minor, status.stx_ino);
        Ok(match self.guard {
            _ if target.stx_attributes.contains(StatxAttributes::MOUNT_ROOT) => false,
            Restriction::Immovable => {
                inode(status(mount::open_in(root, &self.pin_path())?)?) != inode(target)
            }
            Restriction::ReadOnly | Restriction::Hidden | Restriction::Masked(_) => true,
        })
    }

    pub(super) fn pin_path(&self) -> PathBuf {
        Path::new(PINS).join(self.number.to_string())
    }

    /// A directory is a mount point wherever in the namespace it is mounted on. Doing that to a
    /// copy out of sight keeps the server's view one mount, across which files can still be renamed.
    fn pin(&self, root: BorrowedFd<'_>, directory: BorrowedFd<'_>) -> Sys {
        for _copy_then_cover in 0..2 {
            mount::attach(
                mount::copy_of(directory, INERT | READ_ONLY)?,
                mount::open_in(root, &self.pin_path())?,
            )?;
        }
        Ok(())
    }
}

fn find(root: BorrowedFd<'_>, path: &Path) -> Sys<Option<OwnedFd>> {
    match mount::open_in(root, path) {
        Err(Failed { errno: Errno::NOENT | Errno::NOTDIR, .. }) => Ok(None),
        found => found.map(Some),
    }
}
