//! Reading small files that a server may have planted.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use rustix::fs::{Mode, OFlags};

const MAX_BYTES: u64 = 1 << 20;
const FLAGS: OFlags =
    OFlags::RDONLY.union(OFlags::NONBLOCK).union(OFlags::NOCTTY).union(OFlags::CLOEXEC);

/// Opens a regular file. It never blocks on a FIFO.
pub(crate) fn open(path: &Path) -> io::Result<File> {
    // Opening a device can have effects of its own.
    if !path.metadata()?.is_file() {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    regular(rustix::fs::open(path, FLAGS, Mode::empty())?.into())
}

/// The same for a path that was resolved and judged, and whose content the server will get: a link
/// put on the way since then is not followed.
pub(crate) fn open_real(path: &Path) -> io::Result<File> {
    #[cfg(target_os = "linux")]
    let file = rustix::fs::openat2(
        rustix::fs::CWD,
        path,
        FLAGS,
        Mode::empty(),
        rustix::fs::ResolveFlags::NO_SYMLINKS,
    );
    #[cfg(not(target_os = "linux"))]
    let file = rustix::fs::open(path, FLAGS | OFlags::NOFOLLOW, Mode::empty());
    regular(file?.into())
}

fn regular(file: File) -> io::Result<File> {
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::ErrorKind::InvalidInput.into()) }
}

/// A file's first mebibyte.
pub(crate) fn bounded(file: File) -> io::Result<Vec<u8>> {
    let mut content = Vec::with_capacity(4096);
    file.take(MAX_BYTES).read_to_end(&mut content).map(|_| content)
}

/// The first mebibyte of a regular file.
pub(crate) fn bytes(path: &Path) -> Option<Vec<u8>> {
    open(path).and_then(bounded).ok()
}

/// The same as text.
pub(crate) fn text(path: &Path) -> Option<String> {
    bytes(path).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}
