//! A call's arguments, copied out of the caller once.

use std::ffi::CString;

use rustix::fs::{AtFlags, FileType, Mode, OFlags, RenameFlags, Timespec, Timestamps, XattrFlags};
use rustix::io::Errno;
use syscalls::Sysno;

use super::Result;
use super::caller::Caller;
use super::openat2::How;

const CWD: i32 = libc::AT_FDCWD;
const MAX_XATTR_BYTES: usize = 64 << 10;

/// A path, and the caller's descriptor that it is relative to.
pub(super) struct At(pub(super) i32, pub(super) CString);

/// A file that exists.
pub(super) enum File {
    /// With `SYMLINK_NOFOLLOW` and `EMPTY_PATH` as they apply.
    At(At, AtFlags),
    Descriptor(i32),
}

pub(super) enum New {
    Directory(Mode),
    /// With its device number.
    Node(FileType, Mode, u64),
    Symlink(CString),
}

pub(super) enum Attribute {
    Mode(Mode),
    Owner(u32, u32),
    Times(Timestamps),
    Length(u64),
    SetXattr(CString, Vec<u8>, XattrFlags),
    RemoveXattr(CString),
}

pub(super) enum Request {
    Open(At, OFlags, Mode),
    Open2(At, How),
    Create(At, New),
    Remove(At, AtFlags),
    Link(File, At),
    Rename(At, At, RenameFlags),
    Bind(i32, Vec<u8>),
    Set(File, Attribute),
}

impl Request {
    /// There is an arm for each of [`crate::filter::SUPERVISED`].
    #[rustfmt::skip]
    pub(super) fn decode(call: &libc::seccomp_data, caller: &Caller) -> Result<Self> {
        use {Attribute as A, Request::*};
        let a = Arguments(call.args, caller);
        let (follow, no_follow) = (AtFlags::empty(), AtFlags::SYMLINK_NOFOLLOW);
        let creat = OFlags::CREATE | OFlags::WRONLY | OFlags::TRUNC;
        Ok(match Sysno::new(call.nr as usize).ok_or(Errno::NOSYS)?.name() {
            "openat" => Open(a.at(0)?, OFlags::from_bits_retain(a.word(2)), a.mode(3)),
            "open" => Open(a.path(0)?, OFlags::from_bits_retain(a.word(1)), a.mode(2)),
            "openat2" => Open2(a.at(0)?, How::read(caller, a.0[2], a.0[3])?),
            "creat" => Open(a.path(0)?, creat, a.mode(1)),

            "mkdirat" => Create(a.at(0)?, New::Directory(a.mode(2))),
            "mkdir" => Create(a.path(0)?, New::Directory(a.mode(1))),
            "mknodat" => Create(a.at(0)?, a.node(2)),
            "mknod" => Create(a.path(0)?, a.node(1)),
            "symlinkat" => Create(a.at(1)?, New::Symlink(a.string(0)?)),
            "symlink" => Create(a.path(1)?, New::Symlink(a.string(0)?)),
            "bind" => Bind(a.number(0), a.address(1)?),

            "unlinkat" => Remove(a.at(0)?, a.flags(2, AtFlags::REMOVEDIR)?),
            "unlink" => Remove(a.path(0)?, AtFlags::empty()),
            "rmdir" => Remove(a.path(0)?, AtFlags::REMOVEDIR),

            "linkat" => Link(File::At(a.at(0)?, a.link_flags(4)?), a.at(2)?),
            "link" => Link(File::At(a.path(0)?, no_follow), a.path(1)?),
            "renameat2" => Rename(a.at(0)?, a.at(2)?, RenameFlags::from_bits_retain(a.word(4))),
            "renameat" => Rename(a.at(0)?, a.at(2)?, RenameFlags::empty()),
            "rename" => Rename(a.path(0)?, a.path(1)?, RenameFlags::empty()),

            "fchmodat2" => Set(a.file_at(3)?, A::Mode(a.mode(2))),
            "fchmodat" => Set(File::At(a.at(0)?, follow), A::Mode(a.mode(2))),
            "chmod" => Set(a.file(follow)?, A::Mode(a.mode(1))),
            "fchmod" => Set(a.descriptor()?, A::Mode(a.mode(1))),
            "fchownat" => Set(a.file_at(4)?, A::Owner(a.word(2), a.word(3))),
            "chown" => Set(a.file(follow)?, A::Owner(a.word(1), a.word(2))),
            "lchown" => Set(a.file(no_follow)?, A::Owner(a.word(1), a.word(2))),
            "fchown" => Set(a.descriptor()?, A::Owner(a.word(1), a.word(2))),
            "truncate" if a.0[1].cast_signed() < 0 => return Err(Errno::INVAL),
            "truncate" => Set(a.file(follow)?, A::Length(a.0[1])),

            "utimensat" if a.0[1] == 0 && a.word(3) != 0 => return Err(Errno::INVAL),
            "utimensat" if a.0[1] == 0 => Set(a.descriptor()?, a.times(2, Some(1))?),
            "utimensat" => Set(a.file_at(3)?, a.times(2, Some(1))?),
            "futimesat" if a.0[1] == 0 => Set(a.descriptor()?, a.times(2, Some(1000))?),
            "futimesat" => Set(File::At(a.at(0)?, follow), a.times(2, Some(1000))?),
            "utimes" => Set(a.file(follow)?, a.times(1, Some(1000))?),
            "utime" => Set(a.file(follow)?, a.times(1, None)?),

            "setxattr" => Set(a.file(follow)?, a.xattr()?),
            "lsetxattr" => Set(a.file(no_follow)?, a.xattr()?),
            "fsetxattr" => Set(a.descriptor()?, a.xattr()?),
            "removexattr" => Set(a.file(follow)?, A::RemoveXattr(a.string(1)?)),
            "lremovexattr" => Set(a.file(no_follow)?, A::RemoveXattr(a.string(1)?)),
            "fremovexattr" => Set(a.descriptor()?, A::RemoveXattr(a.string(1)?)),
            // `setxattrat` and `removexattrat`, whose callers fall back to the above.
            _ => return Err(Errno::NOSYS),
        })
    }
}

/// Each method takes an argument's position.
struct Arguments<'a>([u64; 6], &'a Caller);

impl Arguments<'_> {
    fn word(&self, index: usize) -> u32 {
        self.0[index] as u32
    }

    fn number(&self, index: usize) -> i32 {
        self.word(index).cast_signed()
    }

    fn mode(&self, index: usize) -> Mode {
        Mode::from_raw_mode(self.word(index) & 0o7777)
    }

    /// A type and mode, with a device number after it. Type 0 means a regular file.
    fn node(&self, index: usize) -> New {
        let kind = match self.word(index) & libc::S_IFMT {
            0 => FileType::RegularFile,
            kind => FileType::from_raw_mode(kind),
        };
        New::Node(kind, self.mode(index), self.word(index + 1).into())
    }

    fn string(&self, index: usize) -> Result<CString> {
        self.1.string(self.0[index])
    }

    fn path(&self, index: usize) -> Result<At> {
        Ok(At(CWD, self.string(index)?))
    }

    /// A descriptor, and the path after it.
    fn at(&self, index: usize) -> Result<At> {
        Ok(At(self.number(index), self.string(index + 1)?))
    }

    fn flags(&self, index: usize, known: AtFlags) -> Result<AtFlags> {
        let flags = AtFlags::from_bits_retain(self.word(index));
        known.contains(flags).then_some(flags).ok_or(Errno::INVAL)
    }

    /// Unlike the other calls, `linkat` follows a link only when told to.
    fn link_flags(&self, index: usize) -> Result<AtFlags> {
        let mut flags = self.flags(index, AtFlags::SYMLINK_FOLLOW | AtFlags::EMPTY_PATH)?;
        flags.set(AtFlags::SYMLINK_NOFOLLOW, !flags.contains(AtFlags::SYMLINK_FOLLOW));
        Ok(flags)
    }

    fn file(&self, flags: AtFlags) -> Result<File> {
        Ok(File::At(self.path(0)?, flags))
    }

    fn file_at(&self, flags: usize) -> Result<File> {
        let flags = self.flags(flags, AtFlags::SYMLINK_NOFOLLOW | AtFlags::EMPTY_PATH)?;
        Ok(File::At(self.at(0)?, flags))
    }

    fn descriptor(&self) -> Result<File> {
        (self.number(0) >= 0).then(|| File::Descriptor(self.number(0))).ok_or(Errno::BADF)
    }

    /// A socket address, with its length after it.
    fn address(&self, index: usize) -> Result<Vec<u8>> {
        match self.word(index + 1) as usize {
            length if length > size_of::<libc::sockaddr_storage>() => Err(Errno::INVAL),
            length => self.1.bytes(self.0[index], length),
        }
    }

    /// Two timestamps. Each is seconds and, with a `unit`, a count of that many nanoseconds.
    fn times(&self, index: usize, unit: Option<i64>) -> Result<Attribute> {
        let mut times = [Timespec { tv_sec: 0, tv_nsec: rustix::fs::UTIME_NOW }; 2];
        if self.0[index] != 0 {
            let bytes = self.1.bytes(self.0[index], if unit.is_some() { 32 } else { 16 })?;
            let mut numbers = bytes.as_chunks().0.iter().map(|bytes| i64::from_ne_bytes(*bytes));
            for time in &mut times {
                time.tv_sec = numbers.next().unwrap_or_default();
                let fraction = unit.and_then(|unit| Some(numbers.next()?.saturating_mul(unit)));
                time.tv_nsec = fraction.unwrap_or_default();
            }
        }
        Ok(Attribute::Times(Timestamps { last_access: times[0], last_modification: times[1] }))
    }

    fn xattr(&self) -> Result<Attribute> {
        let length = usize::try_from(self.0[3]).ok().filter(|length| *length <= MAX_XATTR_BYTES);
        let value = self.1.bytes(self.0[2], length.ok_or(Errno::TOOBIG)?)?;
        Ok(Attribute::SetXattr(self.string(1)?, value, XattrFlags::from_bits_retain(self.word(4))))
    }
}
