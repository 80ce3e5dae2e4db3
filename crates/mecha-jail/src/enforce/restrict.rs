//! Making a path inside a bind mount read-only, immovable, hidden or masked.
//!
//! Each restriction is a mount, because the kernel refuses to rename or remove a mount point.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::FileType;
use rustix::io::Errno;

use super::mount::{self, READ_ONLY, WRITABLE};
use crate::Restriction::{self, Hidden, Immovable, Masked, ReadOnly};
use crate::context::{SysError, SysResult};

/// What is mounted over a hidden file. Unlike `/dev/null`, it refuses a write.
pub(super) const EMPTY_FILE: &str = "/mecha/empty";
/// How the mount table names the tmpfs that is mounted over a hidden directory.
pub(super) const HIDDEN_SOURCE: &str = "hidden";
/// A directory that the server cannot enter. It holds each [`Restricted::private_path`].
pub(super) const PRIVATE_DIR: &str = "/mecha/pins";

/// A path and its restriction.
pub(crate) struct Restricted<'a> {
    pub(crate) path: &'a Path,
    pub(crate) restriction: &'a Restriction,
    /// Its position in the spec's entries.
    pub(crate) index: usize,
}

impl Restricted<'_> {
    /// Mounts over the path, if that exists. For a hidden directory it returns the empty tmpfs,
    /// which the caller must make read-only.
    pub(crate) fn apply(&self, root: &OwnedFd) -> SysResult<Option<OwnedFd>> {
        let Some(target) = self.open(root)? else { return Ok(None) };
        let cover = match (self.restriction, mount::file_type(&target)? == FileType::Directory) {
            // A directory counts as a mount point even if only a copy of it is mounted on. Mounting
            // twice out of sight does that, and files can still be renamed into and out of it.
            (Immovable, true) => {
                for _copy_then_cover in 0..2 {
                    let copy = mount::copy(&target, READ_ONLY)?;
                    mount::attach(copy, mount::open_in(root, self.private_path())?)?;
                }
                return Ok(None);
            }
            (Hidden, true) => {
                let options = [("source", HIDDEN_SOURCE), ("mode", "0555")];
                let empty = mount::create("tmpfs", &options, WRITABLE)?;
                return mount::attach(&empty, target).map(|()| Some(empty));
            }
            // The secret has become a directory, whose files have their own rules.
            (Masked(_), true) => return Ok(None),
            (ReadOnly | Immovable, _) => mount::copy(&target, READ_ONLY),
            (Hidden, _) => mount::copy(mount::open_in(root, EMPTY_FILE)?, READ_ONLY),
            (Masked(_), _) => mount::copy(mount::open_in(root, self.private_path())?, READ_ONLY),
        };
        mount::attach(cover?, target).map(|()| None)
    }

    /// A handle on the path, if that exists.
    pub(crate) fn open(&self, root: &OwnedFd) -> SysResult<Option<OwnedFd>> {
        match mount::open_in(root, self.path) {
            Err(SysError { errno: Errno::NOENT | Errno::NOTDIR, .. }) => Ok(None),
            found => found.map(Some),
        }
    }

    /// Where the copy of an immovable directory is mounted, or a mask's content is kept.
    pub(crate) fn private_path(&self) -> PathBuf {
        Path::new(PRIVATE_DIR).join(self.index.to_string())
    }
}
