//! Paths in which a `*` stands for part of one name.

use std::fs;
use std::path::{Path, PathBuf};

/// The paths under `base` that fit `pattern`, sorted. One without a `*` need not exist.
pub(super) fn paths(base: &Path, pattern: &str) -> Vec<PathBuf> {
    let parts = pattern.split('/').filter(|part| !part.is_empty());
    parts.fold(vec![base.to_owned()], |directories, part| {
        directories.iter().flat_map(|directory| children(directory, part)).collect()
    })
}

/// Whether the last names of `path` fit `pattern`.
pub(super) fn is_end_of(path: &Path, pattern: &str) -> bool {
    let mut names = path.iter().rev().map(|name| name.to_string_lossy());
    pattern.rsplit('/').all(|part| names.next().is_some_and(|name| fits(&name, part)))
}

fn children(directory: &Path, part: &str) -> Vec<PathBuf> {
    if !part.contains('*') {
        return vec![directory.join(part)];
    }
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    let mut found: Vec<_> = entries.map(|it| it.path()).filter(|it| is_end_of(it, part)).collect();
    found.sort();
    found
}

fn fits(name: &str, part: &str) -> bool {
    match part.split_once('*') {
        Some((start, end)) => name.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        None => name == part,
    }
}
