//! What may not be left: processes, descriptors, containers, mounts and files.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use rustix::process::{Pid, getpid};

use super::fixture::{Fixture, PLACES};
use super::processes;
use super::work::SAVED;
use crate::{Result, process};

/// What mecha keeps on purpose, in the user's home.
const KEPT: [&str; 6] = [
    "home/.local/state/mecha/history",
    "home/.local/state/mecha/served",
    "home/.cache/mecha/lists",
    "home/.local/share/mecha/homes",
    "home/.local/share/mecha/containers/v1/files",
    "home/.local/share/mecha/containers/v1/images",
];

/// Where each launch has its `/tmp`. Only the files that a server saved may stay there.
const SERVERS_TMP: &str = "home/.local/share/mecha/tmp";
pub(super) const KEPT_TMP: &str = "home/.local/share/mecha/tmp/v1/kept";

/// What a running gateway holds.
pub(super) struct Level([(&'static str, Vec<String>); 3]);

impl Level {
    pub(super) fn of(fixture: &Fixture, gateway: Pid) -> Result<Self> {
        let open = fs::read_dir(format!("/proc/{gateway}/fd"))?.flatten();
        let open = open.flat_map(|entry| fs::read_link(entry.path()));
        let others = processes::descendants(getpid()).into_iter().filter(|&pid| pid != gateway);
        // An orphan that has ended is this program's to reap, and no fault of the gateway's.
        let is_held =
            |&pid: &Pid| is_alive(pid) || processes::ancestors(pid).any(|it| it == gateway);
        Ok(Self([
            ("descriptors", open.map(|target| target.display().to_string()).collect()),
            ("processes", others.filter(is_held).map(processes::describe).collect()),
            ("containers", containers(fixture, gateway)?),
        ]))
    }

    pub(super) fn summary(&self) -> String {
        self.0.each_ref().map(|(what, held)| format!("{} {what}", held.len())).join(", ")
    }

    /// A finding for each kind of which there are more than `before`.
    pub(super) fn above(&self, before: &Self) -> Vec<String> {
        let pairs = self.0.iter().zip(&before.0).filter(|(now, then)| now.1.len() > then.1.len());
        let finding = |((what, now), (_, then)): (&(_, Vec<String>), &(_, Vec<String>))| {
            let new: Vec<_> = now.iter().filter(|it| !then.contains(it)).take(10).collect();
            format!("{what} rose from {} to {}: {new:?}", then.len(), now.len())
        };
        pairs.map(finding).collect()
    }
}

/// What there is once the gateway has ended. `before` is [`files`] from before it started.
pub(super) fn after_the_end(
    fixture: &Fixture,
    gateway: Pid,
    before: &BTreeSet<PathBuf>,
) -> Result<Vec<String>> {
    let alive = processes::descendants(getpid()).into_iter().filter(|&pid| is_alive(pid));
    let mounts = fs::read_to_string("/proc/self/mountinfo")?;
    let own_name = fixture.root.file_name().unwrap_or_default().to_string_lossy();
    let kinds: [(_, Vec<String>); 4] = [
        ("processes", alive.map(processes::describe).collect()),
        ("containers", containers(fixture, gateway)?),
        ("mounts", mounts.lines().filter(|it| it.contains(&*own_name)).map(Into::into).collect()),
        ("files", stray(&fixture.root, before)),
    ];
    let left = kinds.into_iter().filter(|(_, left)| !left.is_empty());
    Ok(left
        .map(|(what, it)| format!("{} {what} are left: {:?}", it.len(), &it[..it.len().min(10)]))
        .collect())
}

/// The ids of the gateway's containers on the tests' engine, running or not.
pub(super) fn containers(fixture: &Fixture, gateway: Pid) -> Result<Vec<String>> {
    if fixture.engine.is_none() {
        return Ok(Vec::new());
    }
    let label = format!("--filter=label=mecha.launcher={gateway}");
    let ids = process::output(fixture.command("docker").args(["ps", "--all", "--quiet", &label]))?;
    Ok(ids.lines().map(str::to_owned).collect())
}

/// Everything in the places that the gateway knows of, relative to `root`.
pub(super) fn files(root: &Path) -> BTreeSet<PathBuf> {
    let (mut found, mut unvisited) = (BTreeSet::new(), PLACES.map(PathBuf::from).to_vec());
    while let Some(path) = unvisited.pop() {
        if !root.join(&path).is_symlink() {
            let entries = fs::read_dir(root.join(&path)).into_iter().flatten().flatten();
            unvisited.extend(entries.map(|entry| path.join(entry.file_name())));
        }
        found.insert(path);
    }
    found
}

fn stray(root: &Path, before: &BTreeSet<PathBuf>) -> Vec<String> {
    let is_kept = |path: &Path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_structure = path.starts_with("home") && root.join(path).is_dir();
        let is_temporary = name.contains("tmp") && path != Path::new(SERVERS_TMP);
        let is_saved = match path.starts_with(SERVERS_TMP) {
            true => path.starts_with(KEPT_TMP) && (is_structure || name.starts_with(SAVED)),
            false => path.starts_with("workspace") && name.starts_with(SAVED),
        };
        is_saved
            || !is_temporary && (is_structure || KEPT.iter().any(|kept| path.starts_with(kept)))
    };
    let now = files(root);
    now.difference(before).filter(|it| !is_kept(it)).map(|it| it.display().to_string()).collect()
}

fn is_alive(pid: Pid) -> bool {
    processes::state(pid).is_some_and(|state| state != 'Z')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_kept_on_purpose_may_appear() {
        let root = tempfile::tempdir().unwrap();
        let plant = |path: &str| {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, "").unwrap();
        };
        plant("workspace/README");
        let before = files(root.path());
        plant("home/.cache/mecha/lists/v1/a.json");
        plant("home/.local/share/mecha/tmp/v1/kept/a/tmp/soak-1");
        let strays = [
            "home/.cache/mecha/lists/v1/.tmpAbc",
            "home/.local/share/mecha/containers/v1/leases/a.json",
            "home/.local/share/mecha/tmp/v1/kept/a/staged",
            "home/.local/share/mecha/tmp/v1/running/a.lock",
            "tmp/a",
            "workspace/.mcp.json",
        ];
        strays.into_iter().for_each(plant);
        assert_eq!(stray(root.path(), &before), strays);
    }

    #[test]
    fn one_descriptor_more_is_a_finding() {
        let level = |open: &[&str]| {
            let open = open.iter().map(|it| it.to_string()).collect();
            Level([("descriptors", open), ("processes", vec![]), ("containers", vec![])])
        };
        assert_eq!(level(&["b"]).above(&level(&["a"])), [""; 0]);
        assert_eq!(
            level(&["a", "b"]).above(&level(&["a"])),
            [r#"descriptors rose from 1 to 2: ["b"]"#]
        );
    }
}
