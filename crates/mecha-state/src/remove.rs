//! Removing what a package or a server has written.

use std::ffi::OsStr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{fs, io};

use rustix::fs::{AtFlags, CWD, Dir, FileType, Mode, OFlags};
use rustix::io::Errno;

/// A deeper directory is moved to the top first, which bounds the stack and the open descriptors.
const MAX_DEPTH: usize = 16;

/// Removes a file or a tree of any depth, though a package may have locked its directories. It goes
/// by descriptor and follows no link, since a build that was killed may still be running.
pub fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(status) if status.is_dir() => {
            let top = open_directory(CWD, path)?;
            while empty(top.as_fd(), top.as_fd(), 0)? {}
            fs::remove_dir(path)
        }
        Ok(_) => fs::remove_file(path),
        Err(_) => Ok(()),
    }
}

/// Empties `dir`. Returns whether some of it was moved into `top` instead.
fn empty(dir: BorrowedFd<'_>, top: BorrowedFd<'_>, depth: usize) -> rustix::io::Result<bool> {
    let mut has_moved = false;
    for entry in Dir::read_from(dir)? {
        let entry = entry?;
        let name = OsStr::from_bytes(entry.file_name().to_bytes());
        if name == "." || name == ".." {
            continue;
        }
        match remove_entry(dir, name.as_ref(), top, depth) {
            Err(Errno::NOENT) => {}
            outcome => has_moved |= outcome?,
        }
    }
    Ok(has_moved)
}

fn remove_entry(
    parent: BorrowedFd<'_>,
    name: &Path,
    top: BorrowedFd<'_>,
    depth: usize,
) -> rustix::io::Result<bool> {
    let status = rustix::fs::statat(parent, name, AtFlags::SYMLINK_NOFOLLOW)?;
    if !FileType::from_raw_mode(status.st_mode).is_dir() {
        return rustix::fs::unlinkat(parent, name, AtFlags::empty()).map(|()| false);
    }
    // A locked directory cannot be moved either.
    let dir = open_directory(parent, name)?;
    if depth == MAX_DEPTH {
        let unused = format!("{:016x}", getrandom::u64().map_err(|_| Errno::IO)?);
        return rustix::fs::renameat(parent, name, top, unused).map(|()| true);
    }
    let has_moved = empty(dir.as_fd(), top, depth + 1)?;
    rustix::fs::unlinkat(parent, name, AtFlags::REMOVEDIR).map(|()| has_moved)
}

/// Another user's directory cannot be unlocked, and may not need to be.
fn open_directory(parent: BorrowedFd<'_>, name: &Path) -> rustix::io::Result<OwnedFd> {
    let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    open_unlocked(parent, name).or_else(|_| rustix::fs::openat(parent, name, flags, Mode::empty()))
}

/// Gives a directory back to its owner, and opens it.
pub fn open_unlocked(parent: BorrowedFd<'_>, name: &Path) -> rustix::io::Result<OwnedFd> {
    let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    #[cfg(target_os = "linux")]
    {
        use std::os::fd::AsRawFd;
        // A locked directory opens only as a path, which `fchmod` does not take.
        let held = rustix::fs::openat(parent, name, flags | OFlags::PATH, Mode::empty())?;
        rustix::fs::chmod(format!("/proc/self/fd/{}", held.as_raw_fd()), Mode::RWXU)?;
    }
    #[cfg(not(target_os = "linux"))]
    rustix::fs::chmodat(parent, name, Mode::RWXU, rustix::fs::AtFlags::SYMLINK_NOFOLLOW)?;
    rustix::fs::openat(parent, name, flags, Mode::empty())
}

#[test]
fn a_deep_locked_tree_is_removed_and_no_link_is_followed() {
    use std::os::unix::fs::PermissionsExt;

    let root = tempfile::tempdir().unwrap();
    let [top, outside] = ["top", "outside"].map(|name| root.path().join(name));
    fs::create_dir_all(outside.join("kept")).unwrap();
    fs::set_permissions(&outside, PermissionsExt::from_mode(0o755)).unwrap();
    fs::create_dir(&top).unwrap();
    let mut dir = open_directory(CWD, &top).unwrap();
    rustix::fs::symlinkat(&outside, &dir, "link").unwrap();
    for _ in 0..2_000 {
        rustix::fs::mkdirat(&dir, "d", Mode::RWXU).unwrap();
        let inner = open_directory(dir.as_fd(), "d".as_ref()).unwrap();
        rustix::fs::fchmod(std::mem::replace(&mut dir, inner), Mode::empty()).unwrap();
    }
    rustix::fs::symlinkat(&outside, dir, "link").unwrap();
    // Too small for a call at each level.
    let small = std::thread::Builder::new().stack_size(128 << 10);
    small.spawn(move || remove(&top)).unwrap().join().unwrap().unwrap();
    assert!(!root.path().join("top").exists() && outside.join("kept").exists());
    assert_eq!(outside.metadata().unwrap().permissions().mode() & 0o777, 0o755);
}
