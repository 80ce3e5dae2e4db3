//! The system directories, and the parts of `/etc` that runtimes need.

use std::fs;
use std::path::Path;

use mecha_rules::rules::secrets::IN_SYSTEM;
use mecha_rules::rules::system::{DIRECTORIES, ETC};
use mecha_state::untrusted;
use mecha_state::walk::Walk;

use crate::{Mount, MountKind};

pub(super) fn mounts(network: bool) -> Vec<Mount> {
    let mut mounts = Vec::new();
    for directory in DIRECTORIES {
        as_on_host(directory.as_ref(), "a system directory", &mut mounts);
    }
    let etc = fs::read_dir("/etc").into_iter().flatten().flatten();
    let present: Vec<String> =
        etc.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    for (reason, names) in ETC {
        for name in names.iter().flat_map(|name| matching(name, &present)) {
            as_on_host(&Path::new("/etc").join(name), reason, &mut mounts);
        }
    }
    let credentials = IN_SYSTEM.iter().filter_map(|path| Walk::of(path.as_ref()).ok());
    mounts.extend(
        credentials.map(|walk| Mount::new(walk.real, MountKind::Hidden, "it may hold credentials")),
    );
    if network {
        // Copies, since these are often links into `/run`.
        for path in ["/etc/resolv.conf", "/etc/hosts"] {
            let copy = untrusted::bytes(path.as_ref()).map(MountKind::Generated);
            mounts.extend(
                copy.map(|copy| Mount::new(path, copy, "--network: the host's name resolution")),
            );
        }
    }
    mounts
}

/// The names under `/etc` that `name` stands for: itself, or for a runtime each of its versions.
fn matching<'a>(name: &'a str, present: &'a [String]) -> Vec<&'a str> {
    let present = present.iter().map(String::as_str);
    if matches!(name, "python3." | "java") {
        return present.filter(|entry| entry.starts_with(name)).collect();
    }
    present.filter(|entry| name.split('/').next() == Some(entry)).map(|_| name).collect()
}

/// Links stay links: a time zone's name is read from where `/etc/localtime` points.
fn as_on_host(path: &Path, reason: &str, mounts: &mut Vec<Mount>) {
    let Ok(walk) = Walk::of(path) else { return };
    mounts.extend(walk.links.iter().map(|link| Mount::link(link, reason)));
    mounts.push(Mount::bind(walk.real, false, reason));
}

/// Whether the Linux machine with this root may swap.
pub fn has_swap(root: &Path) -> bool {
    match std::fs::read(root.join("proc/swaps")) {
        Ok(table) => String::from_utf8_lossy(&table).lines().count() != 1,
        // A kernel without swap has no such file.
        Err(error) => error.kind() != std::io::ErrorKind::NotFound,
    }
}
