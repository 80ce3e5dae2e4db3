//! Reading files that a server may have written. [`open`] is the only way in.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use rustix::fs::{Mode, OFlags};

/// The most that [`bytes`] and [`text`] read.
pub const MAX_BYTES: u64 = 1 << 20;

/// Which symbolic links in a path are followed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Follow {
    /// All of them.
    All,
    /// All but one that is the file itself.
    Parents,
    /// None, for a path that was resolved and checked: a link there has been planted since.
    None,
}

/// Opens a regular file, and gives `InvalidInput` for any other. It never blocks on a FIFO or a lease.
pub fn open(path: &Path, follow: Follow) -> io::Result<File> {
    let regular = |status: std::fs::Metadata| match status.is_file() {
        true => Ok(()),
        false => Err(io::Error::from(io::ErrorKind::InvalidInput)),
    };
    // Opening a device can have effects of its own, so look first. The flags cover a swap since.
    match follow {
        Follow::All => regular(path.metadata()?)?,
        Follow::Parents | Follow::None => regular(path.symlink_metadata()?)?,
    }
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = File::from(match follow {
        Follow::All => rustix::fs::open(path, flags, Mode::empty())?,
        #[cfg(target_os = "linux")]
        Follow::None => {
            use rustix::fs::{CWD, ResolveFlags, openat2};
            openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?
        }
        #[cfg(target_os = "macos")]
        Follow::None => rustix::fs::open(path, flags | OFlags::NOFOLLOW_ANY, Mode::empty())?,
        Follow::Parents => rustix::fs::open(path, flags | OFlags::NOFOLLOW, Mode::empty())?,
    });
    regular(file.metadata()?).map(|()| file)
}

/// The start of a regular file.
pub fn read(path: &Path, follow: Follow, max_bytes: u64) -> io::Result<Vec<u8>> {
    let mut content = Vec::with_capacity(max_bytes.min(8 << 10) as usize);
    open(path, follow)?.take(max_bytes).read_to_end(&mut content).map(|_| content)
}

/// The start of a regular file, wherever its links lead.
pub fn bytes(path: &Path) -> Option<Vec<u8>> {
    read(path, Follow::All, MAX_BYTES).ok()
}

/// The same as text.
pub fn text(path: &Path) -> Option<String> {
    bytes(path).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}

#[cfg(test)]
#[test]
fn only_a_regular_file_is_read_and_only_through_the_links_allowed() {
    let dir = tempfile::tempdir().unwrap();
    let at = |name: &str| dir.path().canonicalize().unwrap().join(name);
    std::fs::write(at("file"), "content").unwrap();
    std::os::unix::fs::symlink("file", at("link")).unwrap();
    std::os::unix::fs::symlink(".", at("parent")).unwrap();
    rustix::fs::mkfifoat(rustix::fs::CWD, at("fifo"), Mode::RWXU).unwrap();
    let readable = |follow| {
        let names = ["file", "parent/file", "link", "fifo", "parent", "/dev/zero"];
        Vec::from_iter(names.into_iter().filter(|name| open(&at(name), follow).is_ok()))
    };
    assert_eq!(readable(Follow::All), ["file", "parent/file", "link"]);
    assert_eq!(readable(Follow::Parents), ["file", "parent/file"]);
    assert_eq!(readable(Follow::None), ["file"]);
    std::os::unix::fs::symlink("absent", at("dangling")).unwrap();
    assert_ne!(open(&at("dangling"), Follow::None).unwrap_err().kind(), io::ErrorKind::NotFound);
    assert_eq!(read(&at("file"), Follow::None, 4).unwrap(), b"cont");
}
