//! The files that hold credentials, by name.

use std::path::{Path, PathBuf};

use mecha_rules::rules::secrets::{
    BELOW_IN_RUNTIME, CODE_EXTENSIONS, IN_RUNTIME, PREFIXES_IN_RUNTIME,
};

use crate::read;

/// Whether a file of this name is taken to hold credentials.
pub(super) fn is_credential(name: &str) -> bool {
    let is_code = name.rsplit_once('.').is_some_and(|(_, end)| CODE_EXTENSIONS.contains(&end));
    let has_prefix = PREFIXES_IN_RUNTIME.iter().any(|prefix| name.starts_with(prefix));
    IN_RUNTIME.contains(&name) || (has_prefix && !is_code)
}

/// Whether `path`, or a directory between `top` and it, is taken to hold credentials.
pub(super) fn is_credential_path(path: &Path, top: &Path) -> bool {
    let mut visited = path.ancestors().take_while(|at| *at != top);
    visited.any(|at| is_credential(read::name(at)) && !is_module(at))
}

/// The paths in `dir` that may hold credentials. Subdirectories are not searched.
pub(super) fn candidates(dir: &Path) -> Vec<PathBuf> {
    let names = read::names(dir);
    let top = names.iter().filter(|name| is_credential(name)).map(|name| dir.join(name));
    let mut found: Vec<PathBuf> = top.filter(|path| !is_module(path)).collect();
    for (entry, below) in BELOW_IN_RUNTIME {
        if read::name(dir) == *entry {
            found.push(dir.join(below));
        } else if names.iter().any(|name| name == entry) {
            found.push(dir.join(entry).join(below));
        }
    }
    found
}

/// Whether this is a directory of code, such as a package that is called `secrets`.
fn is_module(path: &Path) -> bool {
    let marks = ["__init__.py", "index.js", "index.ts", "package.json"];
    let name = read::name(path);
    name.ends_with(".dist-info")
        || (!name.starts_with('.') && marks.iter().any(|mark| path.join(mark).is_file()))
}
