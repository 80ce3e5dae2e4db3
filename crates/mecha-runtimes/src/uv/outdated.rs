//! Detects that `uv sync` would change an environment. mecha never syncs, so it tells the user.

use std::collections::BTreeMap;
use std::path::Path;

use super::project::Project;
use crate::{python, read};

/// One way in which the environment at `venv` is behind the project or its lock, if there is any.
pub(super) fn difference(project: &Project, venv: &Path) -> Option<String> {
    let installed = installed(venv);
    // A marker may leave a requirement out, and only Python can evaluate it.
    let required = project.dependencies().filter(|requirement| !requirement.contains(';'));
    if let Some(name) = required.map(package_name).find(|name| !installed.contains_key(name)) {
        return Some(format!("lacks {name:?}"));
    }
    let lock = project.root.join("uv.lock");
    let lock = mecha_state::untrusted::text(&lock).filter(|_| !lock.is_symlink())?;
    let locked = locked(&lock);
    installed.iter().find_map(|(name, version)| {
        let wanted = locked.get(name).filter(|wanted| !wanted.contains(&version.as_str()))?;
        Some(format!("has {name:?} at {version:?}, where uv.lock has {:?}", wanted.first()?))
    })
}

/// Names and versions, from the directories called `NAME-VERSION.dist-info`.
fn installed(venv: &Path) -> BTreeMap<String, String> {
    let names = python::sites(venv).into_iter().flat_map(|site| read::names(&site));
    let package = |entry: String| {
        let (name, version) = entry.strip_suffix(".dist-info")?.rsplit_once('-')?;
        Some((package_name(name), version.to_owned()))
    };
    names.filter_map(package).collect()
}

/// uv writes a package's version on the line after its name. Parsing all of a lock would slow
/// every launch.
fn locked(lock: &str) -> BTreeMap<String, Vec<&str>> {
    fn value<'l>(line: &'l str, key: &str) -> Option<&'l str> {
        line.strip_prefix(key)?.strip_prefix(" = \"")?.strip_suffix('"')
    }
    let mut versions = BTreeMap::<_, Vec<_>>::new();
    for (line, next) in lock.lines().zip(lock.lines().skip(1)) {
        if let Some((name, version)) = value(line, "name").zip(value(next, "version")) {
            versions.entry(package_name(name)).or_default().push(version);
        }
    }
    versions
}

/// The normalised name at the start of a requirement.
fn package_name(requirement: &str) -> String {
    let is_mark = |c: char| "-_.".contains(c);
    let name = requirement.trim_start().split(|c: char| !c.is_alphanumeric() && !is_mark(c)).next();
    let parts = name.unwrap_or_default().split(is_mark).filter(|part| !part.is_empty());
    parts.collect::<Vec<_>>().join("-").to_lowercase()
}
