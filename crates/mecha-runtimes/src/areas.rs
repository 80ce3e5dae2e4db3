//! Where a server could have written, and what the user granted. Neither implies the other: the
//! working directory is tainted also when it is not granted. Every path here is real.
//!
//! No record is kept of earlier launches, which leaves these ways to steer what is mounted:
//!
//! - A planted link can get any real runtime of the user's mounted, with its installed packages.
//! - A former workspace that is neither in nor above a tainted area is trusted.
//! - A server that once had a directory can link one of its files to another, or add a manifest so
//!   that a script there brings the whole directory as its package.
//! - Under `uv run`, a server that removes its `pyproject.toml` gets the project above it.

use std::path::Path;

use crate::{Query, shared};

pub(super) struct Areas<'a> {
    query: &'a Query<'a>,
    /// The directories above a tainted area that could have been an earlier launch's workspace.
    above: Vec<&'a Path>,
}

impl<'a> Areas<'a> {
    pub(super) fn new(query: &'a Query<'a>) -> Self {
        let above = projects(query).flat_map(|area| area.ancestors().skip(1));
        Self { query, above: above.filter(|dir| !shared::is_shared(query, dir)).collect() }
    }

    pub(super) fn is_granted(&self, path: &Path) -> bool {
        self.query.granted.iter().any(|granted| path.starts_with(granted))
    }

    /// The innermost tainted area that `path` lies in.
    pub(super) fn tainted(&self, path: &Path) -> Option<&'a Path> {
        let areas = self.query.tainted.0.iter().filter(|area| path.starts_with(area));
        areas.max().map(AsRef::as_ref)
    }

    /// The same, if that area was not granted.
    pub(super) fn ungranted(&self, path: &Path) -> Option<&'a Path> {
        self.tainted(path).filter(|area| !self.is_granted(area))
    }

    /// The child of a directory above a tainted area that contains `path`. For the workspace
    /// `/repo/app`, that can be `/repo/node_modules` or `/repo/other`.
    pub(super) fn neighbour<'p>(&self, path: &'p Path) -> Option<&'p Path> {
        let is_above = |dir: &Path| self.above.contains(&dir);
        let entry = path.ancestors().find(|at| is_above(at) || at.parent().is_some_and(is_above));
        entry.filter(|_| self.tainted(path).is_none())
    }

    /// Whether a server could have written `path`, in this launch or from a workspace further up.
    pub(super) fn may_be_planted(&self, path: &Path) -> bool {
        self.tainted(path).is_some() || self.neighbour(path).is_some()
    }

    /// Whether mounting `path` would expose a whole area that was not granted, or a private home.
    pub(super) fn is_forbidden(&self, path: &Path) -> bool {
        self.query.private_homes.is_some_and(|homes| path.starts_with(homes))
            || projects(self.query).any(|area| area.starts_with(path) && !self.is_granted(area))
    }
}

/// The tainted areas that are the user's own directories.
fn projects<'a>(query: &'a Query<'a>) -> impl Iterator<Item = &'a Path> {
    query.tainted.0.iter().map(AsRef::as_ref).filter(|area| Some(*area) != query.private_homes)
}
