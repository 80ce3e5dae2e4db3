//! Reads that are bounded and never block, since a server may have made the file.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use rustix::fs::{Access, Mode, OFlags};

/// The most that is read of a script, a manifest or a settings file.
const MAX_TEXT: usize = 256 * 1024;
/// The most names that are read of a directory.
const MAX_NAMES: usize = 16 * 1024;

/// The first `limit` bytes of a regular file that is not a link.
pub(super) fn head(path: &Path, limit: usize) -> Option<Vec<u8>> {
    // Opening a device can have effects of its own, so look first. The flags cover a swap since.
    path.symlink_metadata().ok().filter(|found| found.is_file())?;
    let flags = OFlags::NONBLOCK | OFlags::NOFOLLOW | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(path, OFlags::RDONLY | flags, Mode::empty()).ok()?);
    let mut bytes = Vec::with_capacity(limit.min(8 * 1024));
    file.take(limit as u64).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

/// The text of a regular file that is not a link.
pub(super) fn text(path: &Path) -> Option<String> {
    head(path, MAX_TEXT).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}

/// The JSON in a regular file that is not a link.
pub(super) fn json(path: &Path) -> Option<serde_json::Value> {
    serde_json::from_str(text(path)?.trim_start_matches('\u{feff}')).ok()
}

/// The names in a directory, sorted.
pub(super) fn names(dir: &Path) -> Vec<String> {
    let entries = std::fs::read_dir(dir).into_iter().flatten().take(MAX_NAMES).flatten();
    let mut names: Vec<String> =
        entries.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
    names.sort_unstable();
    names
}

/// The last part of a path, or nothing if that is not text.
pub(super) fn name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// Whether this user could execute the file.
pub(super) fn is_executable(path: &Path) -> bool {
    rustix::fs::access(path, Access::EXEC_OK).is_ok() && path.is_file()
}
