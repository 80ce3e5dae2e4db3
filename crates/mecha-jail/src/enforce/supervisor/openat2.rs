//! `openat2(2)`: `open`, with flags that limit where the path may lead.
//!
//! The kernel applies those flags, to a path in which each link is first replaced by its target.
//! The file is then checked and opened like any other.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::fs::{ABS, FileType, Mode, OFlags, ResolveFlags, openat2};
use rustix::io::Errno;

use super::caller::Caller;
use super::request::At;
use super::resolve::{Handle, MAX_LINKS};
use super::{Answer, Result, Supervisor, mount};

const MAX_HOW_BYTES: u64 = 4096;
/// The bits of the three fields that this code was checked against. `O_TMPFILE` is the last flag.
const KNOWN: [u64; 3] = [(1 << 23) - 1, 0o7777, 0x3F];

/// A `struct open_how`.
pub(super) struct How {
    flags: OFlags,
    mode: Mode,
    resolve: ResolveFlags,
}

impl How {
    /// Copies it out of the caller, and refuses what the kernel or the filter would.
    pub(super) fn read(caller: &Caller, address: u64, size: u64) -> Result<Self> {
        let bytes = match size {
            ..24 => return Err(Errno::INVAL),
            24..=MAX_HOW_BYTES => caller.bytes(address, size as usize)?,
            _ => return Err(Errno::TOOBIG),
        };
        if bytes[24..].iter().any(|byte| *byte != 0) {
            return Err(Errno::TOOBIG);
        }
        let field = |index: usize| match u64::from_ne_bytes(bytes.as_chunks().0[index]) {
            bits if bits & !KNOWN[index] == 0 => Ok(bits as u32),
            _ => Err(Errno::INVAL),
        };
        let (flags, mode) = (OFlags::from_bits_retain(field(0)?), Mode::from_raw_mode(field(1)?));
        let resolve = ResolveFlags::from_bits_retain(field(2)?.into());
        // The kernel checks the combination before it finds that there is no path.
        if openat2(ABS, c"", flags, mode, resolve).is_err_and(|error| error == Errno::INVAL) {
            Err(Errno::INVAL)
        } else if mode.intersects(Mode::SUID | Mode::SGID) {
            Err(Errno::PERM)
        } else if resolve.contains(ResolveFlags::CACHED) {
            // The checks may wait for the disk. The caller tries again without the flag.
            Err(Errno::AGAIN)
        } else {
            Ok(Self { flags, mode, resolve })
        }
    }
}

/// Where a path starts, and the limits on it.
#[derive(Clone, Copy)]
struct Scope<'a>(BorrowedFd<'a>, ResolveFlags);

impl Scope<'_> {
    /// A handle on `path`. The error is `ELOOP` if a link would have to be followed.
    fn find(self, path: &[u8], follow: bool) -> Result<OwnedFd> {
        let flags = if follow { mount::HANDLE } else { mount::HANDLE | OFlags::NOFOLLOW };
        openat2(self.0, path, flags, Mode::empty(), self.1 | ResolveFlags::NO_SYMLINKS)
    }

    /// A handle on the directory `path`, which is empty or ends with a slash.
    fn directory(self, path: &[u8]) -> Result<OwnedFd> {
        self.find(&[path, b"."].concat(), true)
    }
}

impl Supervisor {
    pub(super) fn openat2(&mut self, at: &At, how: &How) -> Result<Answer> {
        let How { flags, mode, resolve } = *how;
        let follow = !flags.contains(OFlags::NOFOLLOW);
        if resolve.is_empty() && flags.contains(OFlags::PATH) {
            return self.at(at, follow).and_then(|file| self.open_handle(&file, flags));
        } else if resolve.is_empty() {
            return self.open(at, flags, mode);
        }
        let mut path = at.1.as_bytes().to_vec();
        let is_rooted = resolve.contains(ResolveFlags::IN_ROOT) && path.starts_with(b"/");
        let base = match if is_rooted { self.base(&At(at.0, c".".into())) } else { self.base(at) }?
        {
            Some(base) => base,
            None => rustix::io::fcntl_dupfd_cloexec(&self.root, 0)?,
        };
        let scope = Scope(base.as_fd(), resolve);
        for _link in 0..=MAX_LINKS {
            let found = match flags.contains(OFlags::CREATE) {
                true => parent(scope, &path, follow && !flags.contains(OFlags::EXCL)),
                false => scope.find(&path, follow).map(|file| (file, None)),
            };
            match found {
                Err(Errno::LOOP) if !resolve.contains(ResolveFlags::NO_SYMLINKS) => {
                    path = self.replace_first_link(scope, &path)?;
                }
                Err(error) => return Err(error),
                Ok((directory, Some(name))) => {
                    let entry = self.entry(Some(directory.as_fd()), name)?;
                    return self.open_or_create(entry, flags | OFlags::NOFOLLOW, mode);
                }
                Ok((file, None)) => {
                    let file = self.handle(file)?;
                    return match flags.contains(OFlags::PATH) {
                        true => self.open_handle(&file, flags),
                        false => self.open_file(&file, flags, mode),
                    };
                }
            }
        }
        Err(Errno::LOOP)
    }

    fn replace_first_link(&mut self, scope: Scope<'_>, path: &[u8]) -> Result<Vec<u8>> {
        let is_end = |end: &usize| path.get(*end).is_none_or(|byte| *byte == b'/');
        let ends: Vec<_> = (1..=path.len()).filter(is_end).collect();
        // A rename or a mount anywhere can make the kernel give up on a `..`, which tells nothing.
        let mut is_unsure = false;
        let first = ends.partition_point(|end| {
            let error = scope.find(&path[..*end], true).err();
            is_unsure |= error == Some(Errno::AGAIN);
            error != Some(Errno::LOOP)
        });
        // There is none if it has just been replaced.
        let end = *ends.get(first).filter(|_| !is_unsure).ok_or(Errno::AGAIN)?;
        let (before, name) = split(&path[..end]);
        let directory = self.handle(scope.directory(before)?)?;
        let stays_on_mount =
            scope.1.contains(ResolveFlags::NO_XDEV) && !scope.1.contains(ResolveFlags::IN_ROOT);
        match self.link_target(&directory, name)? {
            None if scope.1.contains(ResolveFlags::NO_MAGICLINKS) => Err(Errno::LOOP),
            // Each of the other flags stops at a magic link too.
            None => Err(Errno::XDEV),
            Some(target) if !target.starts_with(b"/") => {
                Ok([before, &target, &path[end..]].concat())
            }
            Some(_) if stays_on_mount => Err(Errno::XDEV),
            Some(target) => Ok([&target, &path[end..]].concat()),
        }
    }

    /// `O_PATH`. The kernel passes no such descriptor to a caller, and cannot be left to make the
    /// call, whose flags may have changed by then. So the file is opened for reading. Where that
    /// will not do, `ENOSYS` sends the caller to `openat`.
    fn open_handle(&mut self, file: &Handle, flags: OFlags) -> Result<Answer> {
        let is_plain = matches!(file.kind(), FileType::Directory | FileType::RegularFile);
        if !is_plain && !flags.contains(OFlags::DIRECTORY) {
            return Err(Errno::NOSYS);
        }
        let opened = self.open_file(file, flags - OFlags::PATH, Mode::empty());
        opened.map_err(|error| if error == Errno::ACCESS { Errno::NOSYS } else { error })
    }
}

/// The directory in which `O_CREAT` would make `path`, and the name in it.
fn parent<'p>(
    scope: Scope<'_>,
    path: &'p [u8],
    follow: bool,
) -> Result<(OwnedFd, Option<&'p [u8]>)> {
    let (before, name) = split(path);
    let mut parts = name.split(|byte| *byte == b'/');
    if matches!(parts.next(), Some(b"" | b"." | b"..")) {
        return Ok((scope.find(path, true)?, Some(b".")));
    }
    // The name may be a link or a mount point. With a slash after it, the call fails in any case.
    if let (None, Err(error @ (Errno::LOOP | Errno::XDEV))) =
        (parts.next(), scope.find(path, follow))
    {
        return Err(error);
    }
    Ok((scope.directory(before)?, Some(name)))
}

/// Splits a path before its last name.
fn split(path: &[u8]) -> (&[u8], &[u8]) {
    let end = path.iter().rposition(|byte| *byte != b'/').unwrap_or(0);
    path.split_at(path[..end].iter().rposition(|byte| *byte == b'/').map_or(0, |slash| slash + 1))
}
