//! Changing a file's mode, owner, times, length or extended attributes.

use mecha_rules::Change;
use rustix::fs::{AtFlags, FileType, Gid, OFlags, Uid};
use rustix::io::Errno;

use super::request::{Attribute, File};
use super::{Result, Supervisor};

impl Supervisor {
    pub(super) fn set(&mut self, file: &File, attribute: &Attribute) -> Result {
        let file = self.file(file)?;
        self.check_file(&file, Change::Write)?;
        // This name in `/proc/self/fd` leads to the file itself, even if that is a link.
        let (own, name) = (&self.own_fds, file.number());
        match attribute {
            Attribute::Mode(_) if file.kind() == FileType::Symlink => Err(Errno::OPNOTSUPP),
            Attribute::Mode(mode) => rustix::fs::chmodat(own, name, *mode, AtFlags::empty()),
            Attribute::Times(times) => rustix::fs::utimensat(own, name, times, AtFlags::empty()),
            Attribute::Owner(uid, gid) => {
                let given = |id: &u32| Some(*id).filter(|id| *id != u32::MAX);
                let (uid, gid) = (given(uid).map(Uid::from_raw), given(gid).map(Gid::from_raw));
                rustix::fs::chownat(own, name, uid, gid, AtFlags::empty())
            }
            Attribute::Length(length) => match file.kind() {
                FileType::RegularFile => {
                    rustix::fs::ftruncate(self.reopen(&file.fd, OFlags::WRONLY)?, *length)
                }
                FileType::Directory => Err(Errno::ISDIR),
                _ => Err(Errno::INVAL),
            },
            // These two calls take no directory.
            Attribute::SetXattr(key, value, flags) => {
                rustix::process::fchdir(own)?;
                rustix::fs::setxattr(name, key, value, *flags)
            }
            Attribute::RemoveXattr(key) => {
                rustix::process::fchdir(own)?;
                rustix::fs::removexattr(name, key)
            }
        }
    }
}
