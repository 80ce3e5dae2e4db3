//! Version managers' shims, resolved from the managers' own files.
//!
//! A shim needs its manager, the manager's settings and the real home. The sandbox has none of
//! those, so the shim becomes a link to the executable that it would have chosen.
//!
//! Managers' hooks, plugins, `[env]` tables and `path:` versions are not applied, nor is `.nvmrc`.

mod asdf;
mod mise;
mod pyenv;
mod volta;

use std::path::{Component, Path, PathBuf};

use mecha_state::{SandboxError, SandboxErrorKind};

use super::trace::{Candidate, Origin, Trace};
use super::{read, search};

/// What servers spawn by name. Each comes from the same version as the command.
const SIBLINGS: &[&str] = &["node", "npm", "npx", "python", "python3", "pip", "pip3", "ruby"];

/// The limit on the tools, and on the versions of each, that are read from a file.
const MAX_SELECTED: usize = 64;

/// A shim at a real path: `ROOT/shims/NAME`, or `ROOT/bin/NAME` for Volta.
struct Shim<'a> {
    root: &'a Path,
    dir: &'a Path,
    name: &'a str,
}

/// The executable that a manager picks, and who selected that version.
type Choice = Option<(PathBuf, Origin)>;

/// The executable behind `candidate` if that is a shim, and else `candidate` itself.
pub(super) fn resolve(
    trace: &mut Trace<'_>,
    candidate: Candidate,
) -> Result<Candidate, SandboxError> {
    let name = read::name(&candidate.path);
    let link = std::fs::read_link(&candidate.path).unwrap_or_default();
    let dir = candidate
        .path
        .parent()
        .filter(|dir| dir.ends_with("shims") || link.ends_with("volta-shim"));
    let Some(dir) = dir.and_then(|dir| trace.resolve(&candidate.origin.chose(dir))) else {
        return Ok(candidate);
    };
    // A shim in the workspace is treated as an ordinary script.
    if trace.query.tainted.contains(&dir.real) {
        return Ok(candidate);
    }
    let shim = Shim { root: dir.real.parent().unwrap_or(&dir.real), dir: &dir.real, name };
    let path = shim.dir.join(name);
    let target = match trace.shims.get(&path).cloned() {
        Some(known) => known,
        None => match choose(trace, &shim, &link) {
            None => return Ok(candidate),
            Some(None) => next_on_path(trace, &shim).ok_or_else(|| no_version(&candidate.path))?,
            Some(Some((target, origin))) => {
                if origin != Origin::User {
                    trace.version_origin = origin;
                }
                link_siblings(trace, &shim, &target);
                target
            }
        },
    };
    trace.keep_links(&dir);
    trace.link(path, target.clone());
    Ok(dir.origin.chose(target))
}

/// Applies the rules of the manager that owns this shim. `None` if it is not a shim.
fn choose(trace: &mut Trace<'_>, shim: &Shim<'_>, link: &Path) -> Option<Choice> {
    match read::name(link) {
        "volta-shim" => Some(volta::choose(trace, shim)),
        "mise" => Some(mise::choose(trace, shim)),
        _ => {
            let script = read::text(&shim.dir.join(shim.name))?;
            asdf::choose(trace, shim, &script).or_else(|| pyenv::choose(trace, shim, &script))
        }
    }
}

fn link_siblings(trace: &mut Trace<'_>, shim: &Shim<'_>, target: &Path) {
    let Some(bin) = target.parent() else { return };
    for name in SIBLINGS.iter().filter(|name| read::is_executable(&bin.join(name))) {
        trace.shims.entry(shim.dir.join(name)).or_insert_with(|| bin.join(name));
        trace.link(shim.dir.join(name), bin.join(name));
    }
    // Invoked by the shim's path, Python looks for its venv above the shims.
    if let Some(venv) = bin.parent().filter(|dir| dir.join("pyvenv.cfg").is_file()) {
        for part in ["pyvenv.cfg", "lib"] {
            trace.link(shim.root.join(part), venv.join(part));
        }
    }
}

/// Every manager falls back to the rest of `PATH`.
fn next_on_path(trace: &Trace<'_>, shim: &Shim<'_>) -> Option<PathBuf> {
    let is_other = |dir: &PathBuf| {
        !dir.ends_with("shims") && dir.canonicalize().is_ok_and(|real| real != shim.dir)
    };
    let others = search::directories(trace.query).into_iter().filter(is_other);
    others.map(|dir| dir.join(shim.name)).find(|path| read::is_executable(path))
}

fn no_version(shim: &Path) -> SandboxError {
    let cause = format!("{shim:?} is a shim, and no selected version has that command");
    SandboxError::new(SandboxErrorKind::NotFound, cause).with_help(
        "select a version that has it, or replace the shim on PATH with the real executable",
    )
}

/// The executable `name` of `version` among the installations in `versions`: the one of exactly
/// that name, or else the newest that it is a prefix of. A version can name nothing outside.
fn installed(versions: &Path, version: &str, name: &str) -> Option<PathBuf> {
    let stays_below = Path::new(version).components().all(|c| matches!(c, Component::Normal(_)));
    if version.is_empty() || !stays_below {
        return None;
    }
    let mut root = versions.join(version);
    if !root.is_dir() {
        let matches = |found: &String| {
            version == "latest" || found.strip_prefix(version).is_some_and(|s| s.starts_with('.'))
        };
        root = versions.join(newest_first(read::names(versions)).into_iter().find(matches)?);
    }
    // A version with a `/` must be a pyenv-virtualenv environment, not any path in an installation.
    if version.contains('/') && !root.join("pyvenv.cfg").is_file() {
        return None;
    }
    [root.join("bin").join(name), root.join(name)]
        .into_iter()
        .find(|path| read::is_executable(path))
}

/// Sorts version names by their numbers.
pub(super) fn newest_first(mut names: Vec<String>) -> Vec<String> {
    names.sort_by_cached_key(|name| {
        let numbers = name.split(|c: char| !c.is_ascii_digit()).filter_map(|n| n.parse().ok());
        std::cmp::Reverse(numbers.collect::<Vec<u64>>())
    });
    names
}

/// The versions that a variable such as `ASDF_NODEJS_VERSION` selects.
fn from_variable(trace: &Trace<'_>, manager: &str, tool: &str) -> Option<Vec<String>> {
    let variable = format!("{manager}_{}_VERSION", tool.to_uppercase().replace('-', "_"));
    Some(trace.query.host.text(&variable)?.split_whitespace().map(str::to_owned).collect())
}

/// The tools in a `.tool-versions` file, each with its versions in order.
fn tool_versions(text: &str) -> Vec<(String, Vec<String>)> {
    let tool = |line: &str| {
        let mut words = line.split('#').next()?.split_whitespace().map(str::to_owned);
        Some((words.next()?, words.take(MAX_SELECTED).collect()))
    };
    text.lines().filter_map(tool).take(MAX_SELECTED).collect()
}
