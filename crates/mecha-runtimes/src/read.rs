//! Bounded reads of scripts, manifests and directories, which a server may have made.

use std::path::Path;

use mecha_state::untrusted::{self, Follow};
use rustix::fs::Access;

/// The size limit for a script, a manifest or a settings file.
const MAX_TEXT: usize = 256 * 1024;
/// The limit on the entries read from one directory.
const MAX_NAMES: usize = 16 * 1024;

/// The first `limit` bytes of a regular file that is not a link.
pub(super) fn head(path: &Path, limit: usize) -> Option<Vec<u8>> {
    untrusted::read(path, Follow::Parents, limit as u64).ok()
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
