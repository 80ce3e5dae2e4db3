//! The project's own copy of a package, which npx prefers to a download.
//!
//! Unlike npx, this never takes a command from the `bin` of the project's own `package.json`, which
//! a server can write.

use std::path::{Path, PathBuf};

use super::manifest::Manifest;
use super::range;
use super::spec::{Source, Spec};
use crate::Recipe;

/// The command in a `node_modules/.bin` in `cwd` or above, if the version asked for fits.
pub(crate) fn local_copy(recipe: &Recipe, cwd: &Path) -> Option<PathBuf> {
    let trees = || cwd.ancestors().map(|dir| dir.join("node_modules"));
    let find =
        |name: &str| trees().map(|tree| tree.join(".bin").join(name)).find(|path| path.is_file());
    let main = recipe.specs.first()?;
    // A bare word is first of all a command's name, whichever package has it.
    let is_bare = recipe.command.is_none() && super::spec::is_name(main) && !main.contains('/');
    if let Some(command) = is_bare.then(|| find(main)).flatten() {
        return Some(command);
    }
    let copy = |text: &String| {
        let spec = Spec::parse(text).ok()?;
        let (Source::Registry { name, wanted }, Some(folder)) = (spec.source, spec.folder) else {
            return None;
        };
        let (dir, tree) =
            trees().find_map(|tree| Some((tree.join(folder).canonicalize().ok()?, tree)))?;
        let manifest = Manifest::read(&dir)?;
        (manifest.name() == name && range::fits(manifest.version(), wanted))
            .then_some((tree, manifest))
    };
    let copies = recipe.specs.iter().map(copy).collect::<Option<Vec<_>>>()?;
    let command = recipe.command.as_deref().or(copies.first()?.1.command())?;
    copies.iter().map(|(tree, _)| tree.join(".bin").join(command)).find(|path| path.is_file())
}
