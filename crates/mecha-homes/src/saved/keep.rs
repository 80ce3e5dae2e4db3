//! Taking regular files out of a directory that a server may be changing at this moment.
//!
//! Every step is by descriptor and follows no link. A file is hard-linked, which costs the same at
//! any size. Its type is checked after that, when the server can no longer replace it.

use std::ffi::OsStr;
use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Component, Path, PathBuf};

use mecha_state::{open_unlocked, remove};
use rustix::fs::{AtFlags, CWD, Dir, FileType, Mode, OFlags};
use rustix::io::Errno;

const READ: OFlags = OFlags::NOFOLLOW.union(OFlags::NONBLOCK).union(OFlags::CLOEXEC);

/// Nothing deeper is kept, which bounds the open descriptors.
const MAX_DEPTH: usize = 64;

/// Name prefixes of runtimes' caches of compiled code, which get hundreds of files at each launch.
const RUNTIME_CACHES: [&str; 3] = ["node-compile-cache", "v8-compile-cache", "hsperfdata_"];

/// How many more bytes may be copied. One sparse file under many names must not fill the disk.
pub(super) struct CopyBudget(u64);

impl Default for CopyBudget {
    fn default() -> Self {
        Self(1 << 30)
    }
}

/// Keeps the file `dir/relative` at `target`, which lies in `kept`. Returns whether there is one.
pub(super) fn named(
    dir: &Path,
    relative: &Path,
    kept: &Path,
    target: &Path,
    budget: &mut CopyBudget,
) -> io::Result<bool> {
    let is_plain = relative.components().all(|part| matches!(part, Component::Normal(_)));
    let is_allowed = is_plain && relative.ancestors().all(may_keep);
    let (Some(parents), Some(name), true) = (relative.parent(), relative.file_name(), is_allowed)
    else {
        return Ok(false);
    };
    let parent = open_directory(CWD, dir).and_then(|top| {
        parents.iter().try_fold(top, |parent, name| open_directory(parent.as_fd(), name.as_ref()))
    });
    parent.map_or(Ok(false), |parent| file(parent.as_fd(), name, kept, target, budget))
}

/// Keeps every file below `tmp` in `kept/tmp`. Returns their paths, and the first failure.
pub(super) fn all(tmp: &Path, kept: &Path) -> (Vec<PathBuf>, io::Result<()>) {
    let mut walk = Walk { kept, budget: CopyBudget::default(), paths: Vec::new(), outcome: Ok(()) };
    let outcome = walk.directory(CWD, tmp, "".as_ref(), 0);
    (walk.paths, outcome.and(walk.outcome))
}

struct Walk<'a> {
    kept: &'a Path,
    budget: CopyBudget,
    paths: Vec<PathBuf>,
    outcome: io::Result<()>,
}

impl Walk<'_> {
    fn directory(
        &mut self,
        parent: BorrowedFd<'_>,
        name: &Path,
        relative: &Path,
        depth: usize,
    ) -> io::Result<()> {
        // Another user's directory cannot be unlocked, and may not need to be.
        let dir = match open_unlocked(parent, name).or_else(|_| open_directory(parent, name)) {
            Err(Errno::NOTDIR | Errno::LOOP | Errno::NOENT) => return Ok(()),
            opened => opened?,
        };
        for entry in Dir::read_from(&dir)? {
            let entry = entry?;
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            let relative = relative.join(name);
            let is_cache = || {
                let is_named = |start: &&str| name.as_bytes().starts_with(start.as_bytes());
                depth == 0
                    && entry.file_type() == FileType::Directory
                    && RUNTIME_CACHES.iter().any(is_named)
            };
            if name == "." || name == ".." || is_cache() || !may_keep(&relative) {
                continue;
            }
            let target = self.kept.join("tmp").join(&relative);
            let outcome = match file(dir.as_fd(), name, self.kept, &target, &mut self.budget) {
                Ok(true) => {
                    self.paths.push(target);
                    continue;
                }
                Ok(false) if depth < MAX_DEPTH => {
                    self.directory(dir.as_fd(), name.as_ref(), &relative, depth + 1)
                }
                // No program could open it by that path.
                Err(error) if error.kind() == io::ErrorKind::InvalidFilename => continue,
                other => other.map(drop),
            };
            if self.outcome.is_ok() {
                self.outcome = outcome;
            }
        }
        Ok(())
    }
}

/// Without a `HEAD`, git takes no directory for a repository, and so reads no config there.
fn may_keep(path: &Path) -> bool {
    let is_head = path.file_name().is_some_and(|name| name.eq_ignore_ascii_case("HEAD"));
    !is_head && mecha_rules::protected_reason(path).is_none()
}

fn open_directory(parent: BorrowedFd<'_>, name: &Path) -> rustix::io::Result<OwnedFd> {
    rustix::fs::openat(parent, name, READ | OFlags::DIRECTORY, Mode::empty())
}

fn file(
    parent: BorrowedFd<'_>,
    name: &OsStr,
    kept: &Path,
    target: &Path,
    budget: &mut CopyBudget,
) -> io::Result<bool> {
    let is_saved = |status: rustix::fs::Stat| {
        let is_mount_point = status.st_size == 0 && status.st_mode & 0o777 == 0;
        FileType::from_raw_mode(status.st_mode).is_file() && !is_mount_point
    };
    if !rustix::fs::statat(parent, name, AtFlags::SYMLINK_NOFOLLOW).is_ok_and(is_saved) {
        return Ok(false);
    }
    let staged = kept.join("staged");
    make_directory(kept)?;
    remove(&staged)?;
    let linked = rustix::fs::linkat(parent, name, CWD, &staged, AtFlags::empty());
    let placed = linked.or_else(|why| copy(why, parent, name, &staged, budget)).and_then(|()| {
        let is_file = staged.symlink_metadata()?.is_file();
        if is_file {
            move_into_place(&staged, kept, target)?;
        }
        Ok(is_file)
    });
    // A rename between two links to one file leaves both.
    remove(&staged).and(placed)
}

/// Some file systems have no hard links, and Linux refuses one to another user's file.
fn copy(
    why: Errno,
    parent: BorrowedFd<'_>,
    name: &OsStr,
    staged: &Path,
    budget: &mut CopyBudget,
) -> io::Result<()> {
    // It has thousands of names, each of which would be a copy.
    if why == Errno::MLINK {
        return Err(why.into());
    }
    let source = File::from(rustix::fs::openat(parent, name, READ, Mode::empty())?);
    let status = source.metadata()?;
    if !status.is_file() {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    budget.0 = budget.0.checked_sub(status.len()).ok_or_else(|| {
        io::Error::other("a file cannot be hard-linked, and copies are limited to 1 GiB")
    })?;
    io::copy(&mut io::Read::take(source, status.len()), &mut File::create_new(staged)?).map(drop)
}

/// Replaces what was kept earlier, even if a directory has since become a file, or the reverse.
fn move_into_place(staged: &Path, kept: &Path, target: &Path) -> io::Result<()> {
    if fs::rename(staged, target).is_ok() {
        return Ok(());
    }
    let parents = target.ancestors().skip(1).take_while(|parent| *parent != kept);
    parents.filter(|parent| parent.is_file()).chain([target]).try_for_each(remove)?;
    make_directory(target.parent().unwrap_or(kept))?;
    fs::rename(staged, target)
}

fn make_directory(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

#[test]
fn copies_are_bounded_and_none_is_made_of_a_file_with_too_many_names() {
    let dir = tempfile::tempdir().unwrap();
    let (source, mut budget) = (dir.path().join("sparse"), CopyBudget(250));
    File::create(&source).unwrap().set_len(100).unwrap();
    let tries = [(Errno::MLINK, "a"), (Errno::PERM, "b"), (Errno::XDEV, "c"), (Errno::PERM, "d")];
    let copied = tries.map(|(why, name)| {
        let staged = dir.path().join(name);
        let outcome = copy(why, CWD, source.as_os_str(), &staged, &mut budget);
        assert_eq!(outcome.is_ok(), staged.exists());
        staged.exists()
    });
    assert_eq!(copied, [false, true, true, false]);
}
