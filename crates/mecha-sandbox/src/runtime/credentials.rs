//! The files that hold credentials, by name.

use std::path::{Path, PathBuf};

use super::read;

const NAMES: &[&str] = &[
    ".aws",
    ".condarc",
    ".docker",
    ".git",
    ".git-credentials",
    ".gnupg",
    ".hg",
    ".kube",
    ".mcp.json",
    ".netrc",
    ".npmrc",
    ".pypirc",
    ".ssh",
    ".yarnrc",
    ".yarnrc.yml",
    "bunfig.toml",
    "condarc",
    "npmrc",
    "pip.conf",
    "token.json",
    // These two record the index URL that a tool was installed from, with its password.
    "pipx_metadata.json",
    "uv-receipt.toml",
];

const STEMS: &[&str] = &[".env", ".secret", "client_secret", "credentials", "id_", "secrets"];

/// A module called `credentials.py` is code that the server needs.
const CODE: &[&str] = &["cjs", "js", "map", "mjs", "mts", "py", "pyc", "pyi", "rb", "ts"];

/// Credentials further down in an installation, each by the entry that it lies under.
const BELOW: &[(&str, &str)] = &[
    ("conda-meta", "state"),
    ("etc", "conda"),
    ("etc", "npmrc"),
    ("etc", "pip.conf"),
    ("lib", "node_modules/npm/.npmrc"),
    ("lib", "node_modules/npm/npmrc"),
    ("node_modules", "npm/.npmrc"),
    ("node_modules", "npm/npmrc"),
];

/// Whether a file of this name is taken to hold credentials.
pub(super) fn is_credential(name: &str) -> bool {
    let is_code = name.rsplit_once('.').is_some_and(|(_, extension)| CODE.contains(&extension));
    let has_stem = |stem: &&str| match name.strip_prefix(stem) {
        Some(kind) if *stem == "id_" => ["rsa", "dsa", "ecdsa", "ed25519"].contains(&kind),
        found => found.is_some() && !is_code,
    };
    NAMES.contains(&name) || STEMS.iter().any(has_stem)
}

/// Whether `path`, or a directory between `top` and it, is taken to hold credentials.
pub(super) fn lies_in_one(path: &Path, top: &Path) -> bool {
    let mut way = path.ancestors().take_while(|at| *at != top);
    way.any(|at| is_credential(read::name(at)) && !is_module(at))
}

/// Where credentials may lie in `dir`. Its top is listed; nothing is searched further down.
pub(super) fn candidates(dir: &Path) -> Vec<PathBuf> {
    let names = read::names(dir);
    let top = names.iter().filter(|name| is_credential(name)).map(|name| dir.join(name));
    let mut found: Vec<PathBuf> = top.filter(|path| !is_module(path)).collect();
    for (entry, below) in BELOW {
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
