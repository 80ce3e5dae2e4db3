//! Detects that `uv sync` would change an environment.

use std::collections::BTreeMap;
use std::path::Path;

use super::Line;
use super::project::{Project, package_name};
use crate::{python, read};

/// One way in which the environment at `venv` is behind the project or its lock, if there is any.
pub(super) fn difference(project: &Project, line: &Line, venv: &Path) -> Option<String> {
    let installed = installed(venv);
    // A marker may leave a requirement out, and only Python can evaluate it.
    let required = project.requirements(line, false).into_iter().filter(|it| !it.contains(';'));
    if let Some(name) = required.map(package_name).find(|name| !installed.contains_key(name)) {
        return Some(format!("lacks {name:?}"));
    }
    let locked = locked(&project.root.join("uv.lock"));
    installed.iter().find_map(|(name, version)| {
        let wanted = locked.get(name).filter(|wanted| !wanted.contains(version))?;
        Some(format!("has {name:?} at {version:?}, where uv.lock has {:?}", wanted.first()?))
    })
}

/// Names and versions, from the directories called `NAME-VERSION.dist-info`.
pub(super) fn installed(venv: &Path) -> BTreeMap<String, String> {
    let names = python::sites(venv).into_iter().flat_map(|site| read::names(&site));
    let package = |entry: String| {
        let (name, version) = entry.strip_suffix(".dist-info")?.rsplit_once('-')?;
        Some((package_name(name), version.to_owned()))
    };
    names.filter_map(package).collect()
}

/// uv writes a package's version on the line after its name. Parsing all of a lock would slow
/// every launch.
pub(super) fn locked(path: &Path) -> BTreeMap<String, Vec<String>> {
    fn value<'l>(line: &'l str, key: &str) -> Option<&'l str> {
        line.strip_prefix(key)?.strip_prefix(" = \"")?.strip_suffix('"')
    }
    let lock =
        mecha_state::untrusted::text(path).filter(|_| !path.is_symlink()).unwrap_or_default();
    let mut versions = BTreeMap::<_, Vec<_>>::new();
    for (line, next) in lock.lines().zip(lock.lines().skip(1)) {
        if let Some((name, version)) = value(line, "name").zip(value(next, "version")) {
            versions.entry(package_name(name)).or_default().push(version.to_owned());
        }
    }
    versions
}
