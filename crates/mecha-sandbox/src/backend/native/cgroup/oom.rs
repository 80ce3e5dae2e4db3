//! Whether the kernel killed a process for lack of memory.
//!
//! Where only a slice's count is left, a server that fails can be blamed for another's kill.

use std::path::{Path, PathBuf};

use super::group::read;
use super::hierarchy::Version;

/// Where a group's kills are counted.
#[derive(Debug)]
pub(super) struct Kills {
    file: PathBuf,
    /// systemd removes a scope as soon as it is empty, and then only its slice's count is left.
    /// This is that file, and its count before the server started.
    slice: Option<(PathBuf, u64)>,
}

impl Kills {
    pub(super) fn of_group(dir: &Path, version: Version) -> Self {
        let file = match version {
            Version::V1 => "memory.oom_control",
            Version::V2 => "memory.events",
        };
        Self { file: dir.join(file), slice: None }
    }

    pub(super) fn of_scope(dir: &Path) -> Self {
        let slice = dir.with_file_name("memory.events");
        let slice = count(&slice).map(|before| (slice, before));
        Self { slice, ..Self::of_group(dir, Version::V2) }
    }

    pub(super) fn any(&self) -> bool {
        match (count(&self.file), &self.slice) {
            (Some(kills), _) => kills > 0,
            (None, Some((file, before))) => count(file).is_some_and(|now| now > *before),
            (None, None) => false,
        }
    }
}

fn count(file: &Path) -> Option<u64> {
    read(file).ok()?.lines().find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok())
}
