//! Finding a uv project and the root of its workspace, by uv's rules.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use toml::{Table, Value};

use super::Line;
use crate::read;

pub(super) const MANIFEST: &str = "pyproject.toml";
const EXTRAS: &str = "project.optional-dependencies";
const GROUPS: &str = "dependency-groups";

pub(super) struct Project {
    /// The directory of the nearest `pyproject.toml`.
    pub(super) dir: PathBuf,
    /// The root of the uv workspace that it is a member of, or else `dir`. It has the lock and `.venv`.
    pub(super) root: PathBuf,
    pub(super) manifest: Table,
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

    /// Its requirements with the extras and groups that `line` names, and with `defaults` also the
    /// groups that uv adds unasked.
    pub(super) fn requirements<'a>(&'a self, line: &'a Line, defaults: bool) -> Vec<&'a str> {
        let table = |path: &str| lookup(&self.manifest, path).and_then(Value::as_table);
        let names = |path| table(path).into_iter().flat_map(Table::keys).map(String::as_str);
        let chosen = |one, all, path| {
            let named = line.values(one).flat_map(|list| list.split(','));
            named.chain(names(path).filter(move |_| line.has(all))).collect::<Vec<_>>()
        };
        let mut extras = chosen("--extra", "--all-extras", EXTRAS);
        extras.retain(|extra| line.values("--no-extra").all(|left_out| left_out != *extra));
        let mut groups = chosen("--group", "--all-groups", GROUPS);
        match uv_setting(&self.manifest, "default-groups") {
            _ if !defaults || line.has("--no-default-groups") => {}
            Some(Value::String(_all)) => groups.extend(names(GROUPS)),
            Some(listed) => groups.extend(strings(Some(listed))),
            None => groups.push("dev"),
        }
        let left_out = || line.values("--no-group").chain(line.has("--no-dev").then_some("dev"));
        groups.retain(|group| left_out().all(|name| name != *group));
        let only = line.values("--only-group").chain(line.has("--only-dev").then_some("dev"));
        let (only, mut all): (Vec<_>, Vec<_>) = (only.collect(), Vec::new());
        if only.is_empty() {
            all.extend(strings(lookup(&self.manifest, "project.dependencies")));
        } else {
            (extras, groups) = (Vec::new(), only);
        }
        let entries = |path, name: &str| {
            let is_it = |(key, _): &(&String, _)| package_name(key) == package_name(name);
            Some(table(path)?.iter().find(is_it)?.1)
        };
        let mut seen = BTreeSet::new();
        while let Some(group) = groups.pop() {
            if seen.insert((GROUPS, group)) {
                let listed = entries(GROUPS, group);
                let older =
                    uv_setting(&self.manifest, "dev-dependencies").filter(|_| group == "dev");
                all.extend(strings(listed).chain(strings(older)));
                let listed = listed.and_then(Value::as_array).into_iter().flatten();
                groups.extend(listed.filter_map(|entry| entry.get("include-group")?.as_str()));
            }
        }
        // A requirement of the project's own name stands for its extras, and is not on any index.
        let own = self.name();
        loop {
            for itself in all.extract_if(.., |it| Some(package_name(it)) == own) {
                let listed = itself.split(['[', ']']).nth(1).unwrap_or_default();
                extras.extend(listed.split(',').map(str::trim));
            }
            let Some(extra) = extras.pop() else { return all };
            if seen.insert((EXTRAS, extra)) {
                all.extend(strings(entries(EXTRAS, extra)));
            }
        }
    }

    pub(super) fn name(&self) -> Option<String> {
        let name = package_name(lookup(&self.manifest, "project.name")?.as_str()?);
        Some(name).filter(|name| !name.is_empty())
    }

    /// Whether uv would install the project itself, and not only what it requires.
    pub(super) fn is_package(&self) -> bool {
        let stated = uv_setting(&self.manifest, "package").and_then(Value::as_bool);
        stated.unwrap_or(self.manifest.contains_key("build-system"))
    }

    /// The directories that an editable install of it puts on Python's path.
    pub(super) fn source_roots(&self) -> Vec<PathBuf> {
        let at = |path| lookup(&self.manifest, path);
        let packages = strings(at("tool.hatch.build.targets.wheel.packages"));
        let named = ["tool.uv.build-backend.module-root", "tool.setuptools.package-dir."];
        let named = named.into_iter().filter_map(|path| at(path)?.as_str());
        let named = named.chain(strings(at("tool.setuptools.packages.find.where"))).map(Path::new);
        let mut roots: Vec<&Path> =
            named.chain(packages.filter_map(|package| Path::new(package).parent())).collect();
        roots.retain(|root| {
            root.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
        });
        if roots.is_empty() {
            let src = self.dir.join("src");
            let is_layout = src.is_dir() && !src.join("__init__.py").exists();
            roots.push(if is_layout { "src" } else { "" }.as_ref());
        }
        roots.iter().map(|root| self.dir.join(root).components().collect()).collect()
    }
}

/// The value at a path of keys with dots between them.
pub(super) fn lookup<'t>(table: &'t Table, path: &str) -> Option<&'t Value> {
    let mut keys = path.split('.');
    let first = table.get(keys.next()?)?;
    keys.try_fold(first, |value, key| value.get(key))
}

pub(super) fn manifest(dir: &Path) -> Option<Table> {
    let text = read::text(&dir.join(MANIFEST).canonicalize().ok()?)?;
    // One that is being edited still marks its project.
    let bare = || Table::from_iter([("project".into(), Table::new().into())]);
    Some(text.parse().unwrap_or_else(|_| bare()))
}

fn uv_setting<'t>(manifest: &'t Table, key: &str) -> Option<&'t Value> {
    manifest.get("tool")?.get("uv")?.get(key)
}

pub(super) fn strings(list: Option<&Value>) -> impl Iterator<Item = &str> {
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

/// The normalised name at the start of a requirement.
pub(super) fn package_name(requirement: &str) -> String {
    let is_mark = |c: char| "-_.".contains(c);
    let name = requirement.trim_start().split(|c: char| !c.is_alphanumeric() && !is_mark(c)).next();
    let parts = name.unwrap_or_default().split(is_mark).filter(|part| !part.is_empty());
    parts.collect::<Vec<_>>().join("-").to_lowercase()
}
