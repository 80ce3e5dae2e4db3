//! The directories that hold many unrelated things, and so are never mounted whole.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::{Query, read};

/// These and their parents.
const SYSTEM_WIDE: &[&str] = &[
    "/boot",
    "/data",
    "/etc",
    "/home",
    "/media",
    "/mnt",
    "/nix",
    "/opt",
    "/private/tmp",
    "/private/var",
    "/root",
    "/run/user",
    "/snap",
    "/srv",
    "/tmp",
    "/Users",
    "/usr/lib",
    "/usr/local",
    "/usr/share",
    "/usr/src",
    "/var/cache",
    "/var/home",
    "/var/lib",
    "/var/opt",
    "/var/tmp",
    "/var/www",
    "/Volumes",
];

/// Each directory in these is somebody's home or a whole disk.
const OF_HOMES_AND_DISKS: &[&str] =
    &["/home", "/media", "/mnt", "/run/user", "/Users", "/var/home", "/Volumes"];

/// Directories of these names in the home, in `~/.local` or in `/opt`, in any letter case.
const COLLECTIONS: &[&str] = &[
    "applications",
    "bin",
    "code",
    "desktop",
    "dev",
    "documents",
    "downloads",
    "dropbox",
    "etc",
    "git",
    "go",
    "include",
    "lib",
    "lib64",
    "libexec",
    "library",
    "man",
    "music",
    "onedrive",
    "opt",
    "pictures",
    "projects",
    "public",
    "repos",
    "sbin",
    "share",
    "snap",
    "src",
    "ssl",
    "state",
    "templates",
    "tmp",
    "var",
    "videos",
];

/// The directories that these name, and their parents.
const VARIABLES: &[&str] = &[
    "TMPDIR",
    "XDG_CACHE_HOME",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "XDG_RUNTIME_DIR",
    "XDG_STATE_HOME",
];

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

/// The mark of a directory in which every user keeps files.
fn is_sticky(dir: &Path) -> bool {
    dir.metadata().is_ok_and(|found| found.permissions().mode() & 0o1000 != 0)
}
