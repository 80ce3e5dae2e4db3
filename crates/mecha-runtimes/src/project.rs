//! What goes with a script that the user named: its package, or else the files that it imports.

use std::path::Path;

use crate::interpreter::Language;
use crate::trace::Trace;
use crate::{imports, npm, read};

/// All that `npm install` writes into a directory that was no project.
const INSTALL_KEYS: &[&str] = &["dependencies", "devDependencies", "packageManager"];

/// Mounts a script at a real path that the user chose.
pub(super) fn mount_script(trace: &mut Trace<'_>, script: &Path, language: Language) {
    if npm::mount_tree_around(trace, script) || trace.is_mounted(script.parent().unwrap_or(script))
    {
        return;
    }
    let start = if script.is_dir() { script } else { script.parent().unwrap_or(script) };
    let root = root(trace, start, language);
    if let Some(root) = root.filter(|root| trace.mount(root, "the script's package")) {
        for dir in start.ancestors().take_while(|dir| *dir != root) {
            trace.hide_credentials_in(dir);
        }
    } else if script.is_file() {
        trace.mount(script, "the script");
        imports::mount_imported(trace, script, language);
        if let Some(root) = root {
            trace.suggest_grant(root);
        }
    } else if !(script.join("__main__.py").is_file() && trace.mount(script, "the script")) {
        trace.note(format!("{script:?} is not a package; to grant it, pass --ro {script:?}"));
    }
    if language == Language::JavaScript {
        npm::mount_modules_above(trace, start);
    }
}

/// For a script in an area that was not granted: mounts its installed packages, and adds a note on
/// how to grant the rest.
pub(super) fn mount_packages_only(trace: &mut Trace<'_>, script: &Path, language: Language) {
    let Some(dir) = script.parent() else { return };
    if npm::mount_tree_around(trace, script) || trace.is_mounted(dir) {
        return;
    }
    if language == Language::JavaScript {
        npm::mount_modules_above(trace, dir);
    }
    match root(trace, dir, language) {
        Some(root) => trace.suggest_grant(root),
        None => imports::mount_imported(trace, script, language),
    }
}

/// The nearest directory from `start` upward that is one package. A shared one ends the search.
fn root<'p>(trace: &Trace<'_>, start: &'p Path, language: Language) -> Option<&'p Path> {
    let dirs: Vec<&Path> = start.ancestors().take_while(|dir| !trace.is_shared(dir)).collect();
    let nearest_with = |marks: &[&str]| {
        dirs.iter().copied().find(|dir| marks.iter().any(|mark| dir.join(mark).is_file()))
    };
    let nearest_where = |counts: fn(&str) -> bool| {
        dirs.iter().copied().find(|dir| {
            let manifest = read::json(&dir.join("package.json")).unwrap_or_default();
            manifest.as_object().is_some_and(|keys| keys.keys().any(|key| counts(key)))
        })
    };
    match language {
        // A build may leave a nameless `package.json` in `dist`, below the real one.
        Language::JavaScript => nearest_where(|key| key == "name")
            .or_else(|| nearest_with(&["deno.json", "deno.jsonc"]))
            .or_else(|| nearest_where(|key| !INSTALL_KEYS.contains(&key))),
        Language::Python => nearest_with(&["pyproject.toml", "setup.py", "setup.cfg"]),
        Language::Other => nearest_with(&["Gemfile", "composer.json"]),
        Language::Shell | Language::Java => None,
    }
}
