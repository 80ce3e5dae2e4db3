//! Which hierarchy has a controller, and where a process is in it.

use std::path::{Component, Path, PathBuf};

use mecha_state::walk::Tainted;

use super::refusal::Refusal;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Version {
    V1,
    V2,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Hierarchy {
    pub(super) version: Version,
    /// The highest group that can be seen.
    pub(super) mount: PathBuf,
    /// The group that the process is in.
    pub(super) own: PathBuf,
}

impl Hierarchy {
    /// Reads a process's `cgroup` and `mountinfo` files. A controller that no v1 hierarchy has taken
    /// belongs to v2.
    pub(super) fn find(controller: &str, groups: &str, mounts: &str) -> Option<Self> {
        let names = |list: &str| list.split(',').any(|name| name == controller);
        let mut groups = groups.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
        let (version, group) = match groups.clone().find(|(list, _)| names(list)) {
            Some((_, group)) => (Version::V1, group),
            None => (Version::V2, groups.find(|(list, _)| list.is_empty())?.1),
        };
        // A later mount may cover an earlier one.
        mounts.lines().rev().find_map(|line| {
            let (place, system) = line.split_once(" - ")?;
            let mut system = system.split(' ');
            let fits = match (system.next()?, version) {
                ("cgroup", Version::V1) => names(system.nth(1)?),
                (kind, version) => kind == "cgroup2" && version == Version::V2,
            };
            let mut place = place.split(' ').skip(3).map(unescape);
            let (root, mount) = (place.next()?, place.next()?);
            let below = Path::new(group).strip_prefix(root).ok()?;
            // A group outside the cgroup namespace is written with `..`.
            let inside = below.components().all(|part| matches!(part, Component::Normal(_)));
            let own = mount.components().chain(below.components()).collect();
            (fits && inside).then_some(Self { version, mount, own })
        })
    }

    /// The process's group and those above it, as far as they can be seen.
    pub(super) fn lineage(&self) -> impl Iterator<Item = &Path> {
        self.own.ancestors().take_while(|dir| dir.starts_with(&self.mount))
    }

    /// Refuses a hierarchy in which the server could raise its limits or leave its group.
    pub(super) fn out_of_reach(self, tainted: &Tainted) -> Result<Self, Refusal> {
        let overlaps =
            |area: &&PathBuf| area.starts_with(&self.mount) || self.mount.starts_with(area);
        match tainted.0.iter().find(overlaps) {
            None => Ok(self),
            Some(area) => Err(Refusal::new(
                format!("the server could change its own limits through {}", area.display()),
                "grant that path with --ro",
            )),
        }
    }
}

/// `mountinfo` writes these four characters in octal.
fn unescape(field: &str) -> PathBuf {
    let escapes = [("\\040", " "), ("\\011", "\t"), ("\\012", "\n"), ("\\134", "\\")];
    escapes.iter().fold(field.to_owned(), |text, (from, to)| text.replace(from, to)).into()
}
