//! Detects that `uv sync` would change an environment.
//!
//! A version range that was raised without a new `uv.lock` is not noticed.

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
    let locked = locked(&project.root.join("uv.lock"), false);
    installed.iter().find_map(|(name, version)| {
        let wanted = locked.get(name).filter(|wanted| !wanted.contains_key(version))?;
        Some(format!("has {name:?} at {version:?}, where uv.lock has {:?}", wanted.keys().next()?))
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

/// The hashes of each version of one package.
type Versions = BTreeMap<String, Vec<String>>;

/// uv writes a package's version on the line after its name, and then a line for each file. Parsing
/// all of a lock would slow every launch.
pub(super) fn locked(path: &Path, with_hashes: bool) -> BTreeMap<String, Versions> {
    fn value<'l>(line: &'l str, key: &str) -> Option<&'l str> {
        line.strip_prefix(key)?.strip_prefix(" = \"")?.strip_suffix('"')
    }
    let lock =
        mecha_state::untrusted::text(path).filter(|_| !path.is_symlink()).unwrap_or_default();
    let mut packages = BTreeMap::<_, Versions>::new();
    for package in lock.split("[[package]]") {
        let mut pairs = package.lines().zip(package.lines().skip(1));
        let found = pairs.find_map(|(line, next)| value(line, "name").zip(value(next, "version")));
        let Some((name, version)) = found else { continue };
        let hashes = packages.entry(package_name(name)).or_default().entry(version.into());
        let hashes = hashes.or_default();
        if with_hashes {
            let starts = package.split("hash = \"").skip(1);
            hashes.extend(starts.filter_map(|rest| Some(rest.split_once('"')?.0.to_owned())));
        }
    }
    packages
}
