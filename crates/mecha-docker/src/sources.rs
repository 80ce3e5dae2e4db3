//! Checking that the host's paths are still those that were planned.
//!
//! The engine mounts by path and follows links, and whoever can write a parent directory can
//! replace a path with a link. A plan holds real paths, so any link in one was made after planning.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use mecha_sandbox::host::snapshot::Snapshot;
use mecha_sandbox::{Mount, MountKind};
use mecha_state::SandboxError;
use mecha_state::walk::Walk;

use crate::Result;

/// The sources of a plan's binds, as they were just before the container was created.
pub(super) struct Sources(Vec<Snapshot>);

impl Sources {
    /// Fails if a source or a protected path now passes through a link. `since` precedes the plan.
    pub(super) fn as_planned(mounts: &[Mount], since: SystemTime) -> Result<Self> {
        let mut sources = Vec::new();
        for Mount { path, kind, .. } in mounts {
            match kind {
                MountKind::Bind { source, .. } | MountKind::Link(source) => {
                    sources.push(Snapshot::now(source));
                    without_links(source)?;
                }
                // A protected path may itself be a link. Its change time shows if it predates the
                // plan.
                MountKind::Protected if !has_changed(path, since) => {
                    path.parent().map_or(Ok(()), without_links)?
                }
                MountKind::Protected
                | MountKind::Pinned
                | MountKind::Hidden
                | MountKind::Masked(_)
                | MountKind::Cache => without_links(path)?,
                MountKind::Forbidden => path.parent().map_or(Ok(()), without_links)?,
                _ => {}
            }
        }
        Ok(Self(sources))
    }

    /// Fails if the engine, which has mounted them by now, may have found something else.
    pub(super) fn unchanged(self) -> Result<()> {
        match self.0.iter().find(|source| source.change().is_some()) {
            Some(source) => Err(swapped(&source.path, "was replaced during the launch")),
            None => Ok(()),
        }
    }
}

fn without_links(path: &Path) -> Result<()> {
    match Walk::as_far_as_possible(path).0.links.first() {
        Some(link) => Err(swapped(&link.path, "is a link that the plan did not allow for")),
        None => Ok(()),
    }
}

/// A time in the future comes from another machine's clock, and is ignored.
fn has_changed(path: &Path, since: SystemTime) -> bool {
    let changed = path.symlink_metadata().ok().and_then(|status| {
        let (seconds, nanos) = (status.ctime().try_into(), status.ctime_nsec().try_into());
        SystemTime::UNIX_EPOCH.checked_add(Duration::new(seconds.ok()?, nanos.ok()?))
    });
    changed.is_some_and(|changed| (since..=SystemTime::now()).contains(&changed))
}

fn swapped(path: &Path, how: &str) -> SandboxError {
    SandboxError::confinement(format!("{path:?} {how}"))
        .with_help("if you did not do that, stop any other server that can write there; then start this one anew")
}
