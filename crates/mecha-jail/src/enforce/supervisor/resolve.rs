//! From a caller's path to a descriptor, and to the real path of that descriptor.

use std::ffi::{OsStr, OsString};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, FileType, Mode, OFlags, ResolveFlags, Statx, StatxFlags};
use rustix::io::Errno;
use rustix::path::DecInt;

use super::mounts::Location;
use super::request::{At, File};
use super::{Result, Supervisor, mount, open};

/// As many as Linux follows.
pub(super) const MAX_LINKS: usize = 40;
/// What `/proc/1` shows to anyone. The supervisor could open the rest, and the server may not.
const PUBLIC_PID1_ENTRIES: [&str; 9] =
    ["", "stat", "statm", "status", "cmdline", "comm", "cgroup", "limits", "mountinfo"];

/// A file that exists.
pub(super) struct Handle {
    pub(super) fd: OwnedFd,
    pub(super) status: Statx,
    /// Where it is, or was before it was removed.
    pub(super) path: PathBuf,
    pub(super) location: Location,
}

impl Handle {
    pub(super) fn kind(&self) -> FileType {
        FileType::from_raw_mode(self.status.stx_mode.into())
    }

    pub(super) fn mount_id(&self) -> u64 {
        self.status.stx_mnt_id
    }

    /// Its name in the supervisor's `/proc/self/fd`.
    pub(super) fn number(&self) -> DecInt {
        DecInt::from_fd(&self.fd)
    }
}

/// An inode number and the file's birth time, since the number may be reused.
pub(super) type FileId = (u64, i64, u32);

pub(super) fn file_id(status: &Statx) -> Option<FileId> {
    let is_known = status.stx_mask & StatxFlags::BTIME.bits() != 0;
    is_known.then_some((status.stx_ino, status.stx_btime.tv_sec, status.stx_btime.tv_nsec))
}

/// A name in a directory, which may or may not exist.
pub(super) struct DirEntry {
    pub(super) directory: Handle,
    /// As the caller wrote it, with any slashes after it.
    pub(super) name: OsString,
    /// Its real path. There is none for `.`, `..` and `/`, which no call can create, move or remove.
    pub(super) path: Option<PathBuf>,
}

impl Supervisor {
    pub(super) fn file(&mut self, file: &File) -> Result<Handle> {
        let fd = match file {
            File::Descriptor(number) => {
                let fd = self.caller.descriptor(*number)?;
                let is_open = !rustix::fs::fcntl_getfl(&fd)?.contains(OFlags::PATH);
                is_open.then_some(fd).ok_or(Errno::BADF)?
            }
            File::At(At(base, path), flags)
                if path.is_empty() && flags.contains(AtFlags::EMPTY_PATH) =>
            {
                self.caller.descriptor(*base)?
            }
            File::At(at, flags) => return self.at(at, !flags.contains(AtFlags::SYMLINK_NOFOLLOW)),
        };
        self.handle(fd)
    }

    pub(super) fn at(&mut self, at: &At, follow: bool) -> Result<Handle> {
        let base = self.base(at)?;
        self.resolve(base.as_ref().map(AsFd::as_fd), at.1.as_bytes(), follow)
    }

    pub(super) fn entry_at(&mut self, at: &At) -> Result<DirEntry> {
        let base = self.base(at)?;
        self.entry(base.as_ref().map(AsFd::as_fd), at.1.as_bytes())
    }

    pub(super) fn entry(&mut self, base: Option<BorrowedFd<'_>>, path: &[u8]) -> Result<DirEntry> {
        let end = path.iter().rposition(|byte| *byte != b'/').map_or(0, |last| last + 1);
        let start = path[..end].iter().rposition(|byte| *byte == b'/').map_or(0, |slash| slash + 1);
        let directory = match end {
            0 => self.resolve(base, path, true)?,
            _ => self.resolve(base, &[&path[..start], b"."].concat(), true)?,
        };
        if directory.location == Location::Outside {
            return Err(Errno::ACCESS);
        }
        let name = &path[start..end];
        let is_name = !matches!(name, b"" | b"." | b"..");
        let real = is_name.then(|| directory.path.join(OsStr::from_bytes(name)));
        Ok(DirEntry { directory, name: OsStr::from_bytes(&path[start..]).into(), path: real })
    }

    /// What an entry is, without following it.
    pub(super) fn existing(&mut self, entry: &DirEntry) -> Result<Option<Handle>> {
        let name = entry.path.as_deref().and_then(Path::file_name).unwrap_or(&entry.name);
        match open(&entry.directory.fd, name, OFlags::PATH | OFlags::NOFOLLOW) {
            Err(Errno::NOENT) => Ok(None),
            fd => self.handle(fd?).map(Some),
        }
    }

    /// The directory that a relative path starts from.
    pub(super) fn base(&mut self, At(base, path): &At) -> Result<Option<OwnedFd>> {
        match path.as_bytes().first() {
            None => Err(Errno::NOENT),
            Some(first) if self.is_in_chroot(*base, *first)? => Err(Errno::NOENT),
            Some(b'/') => Ok(None),
            Some(_) => self.caller.descriptor(*base).map(Some),
        }
    }

    /// The kernel resolves a path without links in one call.
    pub(super) fn resolve(
        &mut self,
        base: Option<BorrowedFd<'_>>,
        path: &[u8],
        follow: bool,
    ) -> Result<Handle> {
        let start = base.unwrap_or(self.root.as_fd());
        let fd = match open_without_links(start, path, follow) {
            Err(Errno::LOOP) => {
                self.walk(rustix::io::fcntl_dupfd_cloexec(start, 0)?, path, follow, &mut 0)?
            }
            fd => fd?,
        };
        self.handle(fd)
    }

    /// Follows links one by one, because `/proc/self` must lead to the caller, not the supervisor.
    fn walk(
        &mut self,
        mut current: OwnedFd,
        path: &[u8],
        follow: bool,
        links: &mut usize,
    ) -> Result<OwnedFd> {
        if path.starts_with(b"/") {
            current = rustix::io::fcntl_dupfd_cloexec(&self.root, 0)?;
        }
        let must_be_directory = path.ends_with(b"/");
        let mut names = path.split(|byte| *byte == b'/').filter(|name| !name.is_empty()).peekable();
        while let Some(name) = names.next() {
            let follow = follow || must_be_directory || names.peek().is_some();
            current = match open_without_links(current.as_fd(), name, follow) {
                Err(Errno::LOOP) if *links < MAX_LINKS => {
                    *links += 1;
                    let directory = self.handle(current)?;
                    match self.link_target(&directory, name)? {
                        Some(target) => self.walk(directory.fd, &target, true, links)?,
                        None => open(&directory.fd, name, OFlags::PATH)?,
                    }
                }
                next => next?,
            };
        }
        let kind = |fd| mount::file_type(fd).map_err(|error| error.errno);
        if must_be_directory && kind(&current)? != FileType::Directory {
            return Err(Errno::NOTDIR);
        }
        Ok(current)
    }

    /// There is none for a magic link, such as `/proc/7/fd/3`, which leads to a file and not a path.
    pub(super) fn link_target(&mut self, parent: &Handle, name: &[u8]) -> Result<Option<Vec<u8>>> {
        let link = parent.path.join(OsStr::from_bytes(name));
        Ok(Some(match (parent.location, parent.path == Path::new("/proc"), name) {
            (Location::Outside, ..) => return Err(Errno::ACCESS),
            (Location::Proc, true, b"self") => self.caller.status()?.id("NStgid")?.into(),
            (Location::Proc, true, b"thread-self") => {
                let status = self.caller.status()?;
                format!("{}/task/{}", status.id("NStgid")?, status.id("NSpid")?).into()
            }
            (Location::Proc, false, _) => return check_pid1_entry(&link).map(|()| None),
            _ => {
                // The rules learn what the link leads to, in case its name is protected.
                self.query(&link, |checker| checker.reading(&link))?;
                match rustix::fs::readlinkat(&parent.fd, name, Vec::new()) {
                    // It is no link any more.
                    Err(Errno::INVAL) => name.to_vec(),
                    target => target?.into_bytes(),
                }
            }
        }))
    }

    pub(super) fn handle(&mut self, fd: OwnedFd) -> Result<Handle> {
        let wanted = StatxFlags::BASIC_STATS | StatxFlags::BTIME | StatxFlags::MNT_ID;
        let status = rustix::fs::statx(&fd, c"", AtFlags::EMPTY_PATH, wanted)?;
        let link = rustix::fs::readlinkat(&self.own_fds, DecInt::from_fd(&fd), Vec::new())?;
        let mut path = link.into_bytes();
        // A secret that the user has replaced is still a secret. But a real name may end like this.
        if let Some(before) = path.strip_suffix(b" (deleted)").map(<[u8]>::len) {
            match rustix::fs::lstat(&path[..]) {
                Ok(now) if now.st_ino == status.stx_ino => {}
                Ok(_) | Err(Errno::NOENT | Errno::NOTDIR) => path.truncate(before),
                Err(error) => return Err(error),
            }
        }
        let location = self.mounts.locate(status.stx_mnt_id)?;
        let handle = Handle { fd, status, path: OsString::from_vec(path).into(), location };
        if location == Location::Proc {
            check_pid1_entry(&handle.path)?;
        }
        Ok(handle)
    }

    /// Opens the very file that `handle` is on, whatever its path leads to by now.
    pub(super) fn reopen(&self, handle: impl AsFd, flags: OFlags) -> Result<OwnedFd> {
        let flags = (flags - OFlags::NOFOLLOW - OFlags::CREATE) | OFlags::NOCTTY;
        open(&self.own_fds, DecInt::from_fd(handle.as_fd()), flags)
    }
}

/// A handle on `path`. The error is `ELOOP` if a link would have to be followed.
fn open_without_links(start: BorrowedFd<'_>, path: &[u8], follow: bool) -> Result<OwnedFd> {
    let flags = if follow { mount::HANDLE } else { mount::HANDLE | OFlags::NOFOLLOW };
    rustix::fs::openat2(start, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)
}

fn check_pid1_entry(path: &Path) -> Result {
    let is_private = |rest: &Path| !PUBLIC_PID1_ENTRIES.iter().any(|name| rest == Path::new(name));
    if path.strip_prefix("/proc/1").is_ok_and(is_private) { Err(Errno::ACCESS) } else { Ok(()) }
}
