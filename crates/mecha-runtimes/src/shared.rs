//! The directories that hold many unrelated things, and so are never mounted whole.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use mecha_rules::rules::never_mounted::{COLLECTIONS, OF_HOMES_AND_DISKS, SYSTEM_WIDE, VARIABLES};

use crate::{Query, read};

/// Whether mounting the real directory `dir` would show more than one program's files.
pub(super) fn is_shared(query: &Query<'_>, dir: &Path) -> bool {
    let Some(parent) = dir.parent() else { return true };
    let name = read::name(dir);
    let in_home = Some(parent) == query.home;
    let in_local = parent.ends_with(".local") && parent.parent() == query.home;
    let is_collection = COLLECTIONS.iter().any(|known| known.eq_ignore_ascii_case(name));
    let named = VARIABLES.iter().filter_map(|variable| query.host.get(variable)).map(Path::new);
    let mut wide = SYSTEM_WIDE.iter().map(Path::new).chain(query.home).chain(named);

    wide.any(|wide| wide.starts_with(dir))
        || OF_HOMES_AND_DISKS.iter().any(|homes| parent == Path::new(homes))
        || (in_home && name.starts_with('.'))
        || (is_collection && (in_home || in_local || parent == Path::new("/opt")))
        || is_sticky(dir)
}

/// The sticky bit marks a directory in which every user keeps files, such as `/tmp`.
fn is_sticky(dir: &Path) -> bool {
    dir.metadata().is_ok_and(|found| found.permissions().mode() & 0o1000 != 0)
}
