//! The packages of a pin, and what differs between two sets of them.

use std::collections::BTreeMap;

use mecha_config::{PinnedCode, PinnedDependency};
use mecha_env::inert_line;

use crate::{drift, form};

/// Each package as `NAME VERSION HASH`, where that stands for all of its hashes, and whether it has
/// an install script. Where it lies in the tree is left out.
fn packages(code: &PinnedCode) -> BTreeMap<String, bool> {
    let tree = code.package.as_ref().and_then(|package| package.tree.as_ref());
    let entry = |PinnedDependency { name, version, hashes, source, scripts, npm, .. }: &_| {
        let hash = match hashes.is_empty() {
            true if npm.iter().any(|(field, _)| field == "inBundle") => "(bundled)".to_owned(),
            true => "(no hash)".to_owned(),
            false => format!("#{:.12}", form::sha256(&hashes.join(" "))),
        };
        let from = source.as_ref().map(|source| format!(" from {source}")).unwrap_or_default();
        (inert_line(&format!("{name} {version} {hash}{from}")), *scripts)
    };
    tree.into_iter().flat_map(|tree| tree.packages.values()).map(entry).collect()
}

/// A line for each package, to diff.
pub(super) fn lines(code: &PinnedCode) -> String {
    let end = |scripts| if scripts { ", with an install script\n" } else { "\n" };
    packages(code).into_iter().map(|(package, scripts)| package + end(scripts)).collect()
}

/// Whether `new` has another image or any other package. Dependencies count where `old` has them.
pub fn has_other_code(old: &PinnedCode, new: &PinnedCode) -> bool {
    let has_same_image = match (&old.image, &new.image) {
        (Some(old), Some(new)) => drift::is_same_image(old, new),
        _ => true,
    };
    let has_same_packages = match (&old.package, &new.package) {
        (Some(before), Some(now)) if before.tree.is_some() => {
            let python = [before, now].map(|it| it.tree.as_ref().map(|tree| &tree.python));
            (&before.request, python[0]) == (&now.request, python[1])
                && packages(old).keys().eq(packages(new).keys())
        }
        (Some(before), Some(now)) => drift::is_same_package(before, now),
        (before, now) => before == now,
    };
    !(has_same_image && has_same_packages)
}

/// The packages of `new` that run code when they are installed, and that `old` lacks in that form.
pub fn new_install_scripts(old: &PinnedCode, new: &PinnedCode) -> Vec<String> {
    let old = packages(old);
    let new = packages(new).into_iter().filter(|(it, scripts)| *scripts && !old.contains_key(it));
    new.map(|(package, _)| package.split(' ').take(2).collect::<Vec<_>>().join(" ")).collect()
}
