//! Finding a uv project and the root of its workspace, by uv's rules.

use std::path::{Component, Path, PathBuf};

use toml::{Table, Value};

use crate::read;

pub(super) const MANIFEST: &str = "pyproject.toml";

pub(super) struct Project {
    /// The directory of the nearest `pyproject.toml`.
    pub(super) dir: PathBuf,
    /// The root of the uv workspace that it is a member of, or else `dir`. It has the lock and `.venv`.
    pub(super) root: PathBuf,
    manifest: Table,
}

impl Project {
    /// The project that the real path `start` lies in, unless uv does not manage that.
    pub(super) fn around(start: &Path) -> Option<Self> {
        let mut manifests = start.ancestors().filter_map(|dir| Some((dir, manifest(dir)?)));
        let (dir, manifest) = manifests.next()?;
        let is_root = uv_setting(&manifest, "workspace").is_some();
        let is_managed = uv_setting(&manifest, "managed") != Some(&Value::Boolean(false));
        if !is_managed || !(is_root || manifest.contains_key("project")) {
            return None;
        }
        let above =
            manifests.next().filter(|(root, above)| !is_root && has_member(root, above, dir));
        Some(Self { dir: dir.into(), root: above.map_or(dir, |(root, _)| root).into(), manifest })
    }

    /// The requirements in `project.dependencies`.
    pub(super) fn dependencies(&self) -> impl Iterator<Item = &str> {
        strings(self.manifest.get("project").and_then(|project| project.get("dependencies")))
    }
}

fn manifest(dir: &Path) -> Option<Table> {
    let text = read::text(&dir.join(MANIFEST).canonicalize().ok()?)?;
    // One that is being edited still marks its project.
    let bare = || Table::from_iter([("project".into(), Table::new().into())]);
    Some(text.parse().unwrap_or_else(|_| bare()))
}

fn uv_setting<'t>(manifest: &'t Table, key: &str) -> Option<&'t Value> {
    manifest.get("tool")?.get("uv")?.get(key)
}

fn strings(list: Option<&Value>) -> impl Iterator<Item = &str> {
    list.and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str)
}

fn has_member(root: &Path, manifest: &Table, dir: &Path) -> bool {
    let (Some(workspace), Ok(member)) = (uv_setting(manifest, "workspace"), dir.strip_prefix(root))
    else {
        return false;
    };
    let matches = |pattern: &str| {
        let parts = Path::new(pattern).components().filter(|part| *part != Component::CurDir);
        let pattern = glob::Pattern::new(&parts.collect::<PathBuf>().to_string_lossy());
        pattern.is_ok_and(|pattern| pattern.matches_path(member))
    };
    strings(workspace.get("members")).any(matches)
        && !strings(workspace.get("exclude")).any(matches)
}
