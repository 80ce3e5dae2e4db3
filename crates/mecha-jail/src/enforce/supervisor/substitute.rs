//! What a server reads in place of a secret, a hidden file or a git config.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::OwnedFd;

use mecha_rules::{Cause, Denial, Reading, content};
use rustix::fs::{FileType, MemfdFlags, Mode, OFlags, SealFlags};
use rustix::io::Errno;

use super::resolve::Handle;
use super::{Result, Supervisor, errno};

impl Supervisor {
    /// What the caller reads in place of `file`, if not the file itself.
    pub(super) fn substitute(
        &mut self,
        file: &Handle,
        opened: Option<&File>,
    ) -> Result<Option<Vec<u8>>> {
        let path = &file.path;
        let is_directory = file.kind() == FileType::Directory;
        match self.query(path, |checker| checker.reading(path))? {
            Reading::Absent => Err(Errno::NOENT),
            // Nothing is mounted over it yet, or not under this spelling.
            Reading::Hidden if is_directory => Err(Errno::ACCESS),
            Reading::Hidden => Ok(Some(Vec::new())),
            _ if is_directory => Ok(None),
            Reading::Plain => Ok(None),
            Reading::UnlessKey if !self.is_private_key(file, opened)? => Ok(None),
            Reading::GitConfig if !self.is_private_key(file, opened)? => {
                Ok(content::git_config(&self.content(file)?.ok_or(Errno::ACCESS)?))
            }
            Reading::Secret | Reading::UnlessKey | Reading::GitConfig => match self.content(file) {
                // A copy, since the user may add a secret to the file itself later.
                Ok(Some(bytes)) if content::is_committed(path, &bytes) => Ok(Some(bytes)),
                _ => {
                    let error = self.deny(path, Denial::new(path, Cause::SecretRead));
                    // `git add` would commit the placeholder over the user's version.
                    let is_git = self.caller.status()?.word("Name") == Ok("git");
                    if is_git { Err(error) } else { Ok(Some(content::placeholder(path))) }
                }
            },
        }
    }

    /// All of a small, regular file.
    fn content(&self, file: &Handle) -> Result<Option<Vec<u8>>> {
        if file.kind() != FileType::RegularFile || file.status.stx_size > content::MAX_BYTES {
            return Ok(None);
        }
        let mut bytes = Vec::new();
        let opened = File::from(self.reopen(&file.fd, OFlags::RDONLY)?);
        opened.take(content::MAX_BYTES).read_to_end(&mut bytes).map_err(errno)?;
        Ok(Some(bytes))
    }

    /// A file with these bytes and the permissions of `like`, which cannot be changed.
    pub(super) fn in_memory(&self, bytes: &[u8], like: &Handle) -> Result<OwnedFd> {
        let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
        let mut file = File::from(rustix::fs::memfd_create("mecha", flags)?);
        file.write_all(bytes).map_err(errno)?;
        rustix::fs::fcntl_add_seals(&file, SealFlags::WRITE | SealFlags::GROW | SealFlags::SHRINK)?;
        let mode = u32::from(like.status.stx_mode) & 0o777 | 0o400;
        rustix::fs::fchmod(&file, Mode::from_raw_mode(mode))?;
        self.reopen(file, OFlags::RDONLY)
    }
}
