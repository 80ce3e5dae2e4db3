//! `open`, of a file that exists or of a new one.

use std::ffi::{CString, OsStr};
use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};

use mecha_rules::Change;
use rustix::fs::{AtFlags, FileType, Mode, OFlags, StatxFlags};
use rustix::io::Errno;

use super::mounts::Location;
use super::request::At;
use super::resolve::{DirEntry, Handle, MAX_LINKS, file_id};
use super::{Answer, Opened, Result, Supervisor};

/// The device number of `/dev/tty`.
const DEV_TTY: (u32, u32) = (5, 0);
const PTS_MAJOR: u32 = 136;
const MAX_CREATED: usize = 50_000;

fn opened(file: OwnedFd, flags: OFlags, mode: u32) -> Answer {
    Answer::Opened(Opened { file, flags, close_first: writes(flags) && mode & 0o111 != 0 })
}

fn writes(flags: OFlags) -> bool {
    flags.intersects(OFlags::ACCMODE | OFlags::TRUNC)
}

impl Supervisor {
    pub(super) fn open(&mut self, at: &At, flags: OFlags, mode: Mode) -> Result<Answer> {
        if !flags.contains(OFlags::CREATE) {
            let file = self.at(at, !flags.contains(OFlags::NOFOLLOW))?;
            return self.open_file(&file, flags, mode);
        } else if flags.intersects(OFlags::TMPFILE | OFlags::DIRECTORY) {
            return Err(Errno::INVAL);
        }
        self.entry_at(at).and_then(|entry| self.open_or_create(entry, flags, mode))
    }

    pub(super) fn open_file(&mut self, file: &Handle, flags: OFlags, mode: Mode) -> Result<Answer> {
        if !flags.intersects(OFlags::TMPFILE - OFlags::DIRECTORY) {
            return self.open_existing(file, flags);
        }
        // The kernel names an `O_TMPFILE` file `#` and a number.
        self.check(file, &file.path.join("#"), Change::Write)?;
        self.open_new(file, ".".as_ref(), flags, mode)
    }

    /// A dangling link is followed, and the file is made at its target.
    pub(super) fn open_or_create(
        &mut self,
        mut entry: DirEntry,
        flags: OFlags,
        mode: Mode,
    ) -> Result<Answer> {
        for _link in 0..=MAX_LINKS {
            let DirEntry { directory, name, path } = &entry;
            if path.is_some() && name.as_encoded_bytes().ends_with(b"/") {
                return Err(Errno::ISDIR);
            }
            let mut file = match (self.existing(&entry)?, path) {
                (Some(_), _) if flags.contains(OFlags::EXCL) => return Err(Errno::EXIST),
                (Some(file), _) => file,
                (None, None) => return Err(Errno::NOENT),
                (None, Some(path)) => {
                    let _creation = self.check_new(&entry, path, Change::Write)?;
                    match self.open_new(directory, name, flags | OFlags::EXCL, mode) {
                        // Somebody else has just made it.
                        Err(Errno::EXIST) => continue,
                        answer => return answer,
                    }
                }
            };
            if file.kind() == FileType::Symlink && !flags.contains(OFlags::NOFOLLOW) {
                let base = Some(directory.fd.as_fd());
                file = match self.resolve(base, name.as_encoded_bytes(), true) {
                    Err(Errno::NOENT | Errno::NOTDIR) => {
                        let target = rustix::fs::readlinkat(&file.fd, c"", Vec::new())?;
                        entry = self.entry(base, target.as_bytes())?;
                        continue;
                    }
                    target => target?,
                };
            }
            return match file.kind() {
                FileType::Directory => Err(Errno::ISDIR),
                _ => self.open_existing(&file, flags),
            };
        }
        Err(Errno::LOOP)
    }

    fn open_new(
        &mut self,
        directory: &Handle,
        name: &OsStr,
        flags: OFlags,
        mode: Mode,
    ) -> Result<Answer> {
        self.caller.adopt_umask()?;
        let file = rustix::fs::openat(&directory.fd, name, flags | OFlags::CLOEXEC, mode)?;
        if self.created.len() == MAX_CREATED {
            self.created.clear();
        }
        let status =
            rustix::fs::statx(&file, c"", AtFlags::EMPTY_PATH, StatxFlags::INO | StatxFlags::BTIME);
        self.created.extend(status.ok().as_ref().and_then(file_id));
        Ok(opened(file, flags, mode.as_raw_mode()))
    }

    fn open_existing(&mut self, file: &Handle, flags: OFlags) -> Result<Answer> {
        match file.kind() {
            FileType::Directory if writes(flags) => return Err(Errno::ISDIR),
            FileType::Directory => {}
            _ if flags.contains(OFlags::DIRECTORY) => return Err(Errno::NOTDIR),
            FileType::Symlink => return Err(Errno::LOOP),
            _ => {}
        }
        if file.location == Location::Outside {
            self.mounts.check_outside(file, flags & OFlags::ACCMODE)?;
        }
        if writes(flags) && self.is_id_map(file) {
            return Ok(opened(self.map_ids()?, flags, 0));
        } else if writes(flags) {
            self.check_file(file, Change::Write)?;
        } else if file.location == Location::Inside {
            // Opened before it is checked, so that looking for a key in it takes no second open.
            let is_plain = file.kind() == FileType::RegularFile && !flags.contains(OFlags::DIRECT);
            let real =
                is_plain.then(|| self.reopen(&file.fd, flags).ok()).flatten().map(File::from);
            match (self.substitute(file, real.as_ref())?, real) {
                (Some(bytes), _) => return Ok(opened(self.in_memory(&bytes, file)?, flags, 0)),
                (None, Some(real)) => return Ok(opened(real.into(), flags, 0)),
                (None, None) => {}
            }
        }
        let device = (file.status.stx_rdev_major, file.status.stx_rdev_minor);
        match file.kind() {
            FileType::Fifo => self.open_fifo(file, flags),
            FileType::CharacterDevice if device == DEV_TTY => self.open_terminal(flags),
            _ => Ok(opened(self.reopen(&file.fd, flags)?, flags, file.status.stx_mode.into())),
        }
    }

    /// Opens the caller's terminal. The supervisor's own `/dev/tty` would be the user's.
    fn open_terminal(&mut self, flags: OFlags) -> Result<Answer> {
        let device = self.caller.terminal()?;
        if rustix::fs::major(device) != PTS_MAJOR {
            return Err(Errno::NXIO);
        }
        let path = CString::new(format!("/dev/pts/{}", rustix::fs::minor(device)));
        self.open(&At(libc::AT_FDCWD, path.map_err(|_| Errno::NXIO)?), flags, Mode::empty())
    }
}
