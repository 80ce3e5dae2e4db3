//! Whether the mounts of a plan still hold.
//!
//! A mount over a path vanishes when the host replaces that path, as an editor does when it saves
//! by rename.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::FileType;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use mecha_rules::search::Finding;

use super::spellings::bypasses_mount;
use crate::host::snapshot::{Change, Snapshot};
use crate::{Mount, MountKind, Plan, Protection};

/// The paths under a mount whose replacement ends the server, as they were before they were mounted.
#[derive(Default)]
pub struct Covered {
    seen: BTreeMap<PathBuf, Snapshot>,
    read_only: BTreeSet<PathBuf>,
    /// The read-only files that another spelling can write, with the time of their last change.
    exposed: Vec<(PathBuf, Option<(i64, i64)>)>,
}

impl Covered {
    /// `is_put_back` is whether the backend hides a path again when the host has replaced it.
    pub fn now(plan: &Plan, is_put_back: bool) -> Self {
        if !matches!(plan.protection, Protection::Watcher { .. }) {
            return Self::default();
        }
        let counts = |Mount { path, kind, .. }: &&Mount| match kind {
            MountKind::Protected | MountKind::Forbidden => true,
            MountKind::Hidden | MountKind::Pinned => !is_put_back,
            MountKind::Masked(_) => {
                !is_put_back
                    || plan.details.found.get(path) != Some(&Finding::Secret { is_obeyed: false })
            }
            _ => false,
        };
        let seen = |Mount { path, kind, .. }: &Mount| match kind {
            MountKind::Forbidden => (path.clone(), Snapshot::absent(path)),
            _ => (path.clone(), Snapshot::unheld(path)),
        };
        let read_only = plan.mounts.iter().filter(|mount| mount.kind == MountKind::Protected);
        let exposed = read_only.clone().filter(|mount| bypasses_mount(&mount.path));
        Self {
            exposed: exposed.map(|mount| (mount.path.clone(), changed_at(&mount.path))).collect(),
            seen: plan.mounts.iter().filter(counts).map(seen).collect(),
            read_only: read_only.map(|mount| mount.path.clone()).collect(),
        }
    }

    /// Whether `path` itself was mounted read-only.
    pub(super) fn protects(&self, path: &Path) -> bool {
        self.read_only.contains(path) && self.found(path).is_some()
    }

    /// What is watched at one of the paths. Mounts follow this, and not a second look that could differ.
    pub fn found(&self, path: &Path) -> Option<FileType> {
        self.seen.get(path)?.kind()
    }

    /// The paths that have changed, and how.
    pub(super) fn breaches(&self) -> impl Iterator<Item = (PathBuf, &'static str)> {
        let written = self.exposed.iter().filter(|(path, time)| changed_at(path) != *time);
        let replaced = self.seen.values().filter_map(|seen| {
            let how = match (seen.change()?, seen.kind()) {
                (Change::Replaced, None) => "appeared",
                (Change::Replaced, Some(_)) => "was replaced",
                // An engine cannot mount on a link, so a server can have done this.
                (Change::Removed, kind) => kind?.is_symlink().then_some("was removed")?,
            };
            Some((seen.path.clone(), how))
        });
        written.map(|(path, _)| (path.clone(), "was changed")).chain(replaced)
    }
}

fn changed_at(path: &Path) -> Option<(i64, i64)> {
    path.symlink_metadata().ok().map(|status| (status.ctime(), status.ctime_nsec()))
}
