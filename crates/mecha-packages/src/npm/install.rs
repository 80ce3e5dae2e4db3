//! Installing a recipe: every download, then the build, then finding the entry point.

use std::path::{Path, PathBuf};
use std::slice;

use mecha_config::PinnedTree;

use super::build::Build;
use super::download::Downloader;
use super::line::NO_INSTALL;
use super::manifest::Manifest;
use super::settings::Settings;
use super::spec::{self, Source, Spec};
use super::tree::Tree;
use super::{compile_cache, lockfile};
use crate::context::{InstallContext, failure};
use crate::{Installed, Recipe, Result, files};

const BIN: &str = "node_modules/.bin";

pub(crate) async fn install(
    recipe: &Recipe,
    context: &InstallContext<'_>,
) -> Result<(Installed, PinnedTree)> {
    if recipe.options.iter().any(|(name, _)| name == NO_INSTALL) {
        return Err(failure(
            "the project does not have the package, and the line forbids installing it",
        )
        .with_help("install it in the project, or put -y in place of --no or --no-install"));
    }
    let settings = Settings::read(recipe, context)?;
    let checkouts = context.make_dir(&context.scratch.join("checkouts"))?;

    let line: Vec<_> = recipe.specs.iter().map(|text| Spec::parse(text)).collect::<Result<_>>()?;
    let npm = Downloader::new(context, &settings, &line, &checkouts)?;
    let (folder, mut pinned) = match context.tree.zip(context.revision) {
        Some((pinned, revision)) => {
            let folder = lockfile::write(context.dir, pinned, &line, revision)?;
            npm.add_locked(&recipe.specs).await?;
            lockfile::add_addresses(context.dir)?;
            (folder, pinned.clone())
        }
        None => (resolve(recipe, context, &npm).await?, lockfile::read(context.dir)?),
    };
    let mut tree = Tree::read_and_remove(context.dir)?;
    if context.tree.is_none() {
        note_scripts(&mut pinned, &tree, &checkouts);
    }
    if !settings.ignore_scripts() {
        block_scripts(&mut tree, &npm).await?;
    }
    let installed = inspect(recipe, context, &tree, &folder)?;
    let mut build = Build::default();
    if !settings.ignore_scripts() {
        build.add(&tree, &checkouts, &npm).await?;
    }
    drop(npm);

    build.run(context).await?;
    let installed = with_entry_point(installed, recipe, context.dir)?;
    if installed.program.starts_with(BIN) && !settings.ignore_scripts() {
        compile_cache::fill(context, &installed.program).await?;
    }
    Ok((installed, pinned))
}

/// Downloads what the line allows, and returns the main package's folder.
async fn resolve(
    recipe: &Recipe,
    context: &InstallContext<'_>,
    npm: &Downloader<'_>,
) -> Result<String> {
    let (first, others) =
        recipe.specs.split_first().ok_or_else(|| failure("no package is named"))?;
    let main = Spec::parse(first)?;
    let first = context.revision.map_or_else(|| first.clone(), |revision| main.pinned(revision));
    match main.folder {
        Some(folder) => {
            npm.add(&[&[first], others].concat()).await?;
            Ok(folder.to_owned())
        }
        // Installed by itself, it is the only dependency, which tells its name.
        None => {
            npm.add(slice::from_ref(&first)).await?;
            let root = Manifest::read(context.dir);
            if !others.is_empty() {
                npm.add(others).await?;
            }
            let folder = root.and_then(|root| root.dependencies().next().cloned());
            folder
                .filter(|folder| spec::is_name(folder))
                .ok_or_else(|| failure("the package has no valid name"))
        }
    }
}

/// Reads the main package's metadata before its code can change that.
fn inspect(
    recipe: &Recipe,
    context: &InstallContext<'_>,
    tree: &Tree,
    folder: &str,
) -> Result<Installed> {
    let main = Spec::parse(recipe.specs.first().map_or("", String::as_str))?;
    // npm writes each package's URL, with any credential in it, into both of these.
    for name in ["package.json", "package-lock.json"] {
        files::remove(&context.dir.join(name), "npm")?;
    }
    files::write(&context.dir.join("package.json"), "{}\n")?;

    let location = format!("node_modules/{folder}");
    let found = tree.packages.get(&location).zip(Manifest::read(&context.dir.join(&location)));
    let (package, manifest) = found.ok_or_else(|| failure("npm did not install the package"))?;
    let version = mecha_env::inert_line(manifest.version());
    let integrity = package.commit().or(package.integrity.as_deref()).map(mecha_env::inert_line);
    let revision = match main.source {
        // It goes into a later specifier, so it must not be a URL.
        Source::Registry { .. } => {
            package.version.clone().filter(|version| spec::is_version(version))
        }
        Source::Remote(_) => integrity.clone(),
    };
    let revision = revision.ok_or_else(|| failure("the package has no valid version"))?;
    if context.revision.is_some_and(|wanted| wanted != revision) {
        return Err(failure("its source no longer has the version that was prepared before")
            .with_help("take the new one with `mecha-run upgrade`"));
    }
    let command = recipe.command.as_deref().or(manifest.command()).ok_or_else(|| {
        failure("the package has no command, or several and none of its own name")
            .with_help("name the command: `npx --package PACKAGE COMMAND`")
    })?;
    let (program, bin) = (command.into(), BIN.into());
    Ok(Installed { version, revision, integrity, program, bin, tree: None })
}

/// A registry need not say that a package has an addon, and nothing says that one from git is built.
fn note_scripts(pinned: &mut PinnedTree, tree: &Tree, checkouts: &Path) {
    for (location, package) in &tree.packages {
        let is_built =
            tree.checkout(location, package).is_some_and(|it| checkouts.join(it).exists());
        if let Some(pinned) = pinned.packages.get_mut(location) {
            pinned.scripts |= is_built || tree.has_scripts(location, package);
        }
    }
}

/// Marks the packages whose scripts npm would not run. It knows a package by its address, so its
/// lock file must still be there.
async fn block_scripts(tree: &mut Tree, npm: &Downloader<'_>) -> Result<()> {
    let mut blocked = tree.with_scripts();
    if !blocked.is_empty() {
        let allowed = npm.allowed_scripts().await?;
        blocked.retain(|location| !allowed.contains(&tree.root.join(location)));
    }
    for (location, package) in tree.packages.iter_mut().filter(|(at, _)| blocked.contains(at)) {
        package.is_blocked = true;
        let name = location.rsplit("node_modules/").next().unwrap_or_default();
        tracing::warn!(
            "npm does not run the install scripts of {name:?}; if the server needs them, add it to \
             npm's allow-scripts setting and have it installed again with `mecha-run store prune --all`"
        );
    }
    Ok(())
}

/// Turns the command's name into its path. A script may have made any of that path a link.
fn with_entry_point(installed: Installed, recipe: &Recipe, dir: &Path) -> Result<Installed> {
    let program: PathBuf = installed.bin.join(&installed.program);
    let inside = |path: &Path| dir.join(path).canonicalize().ok().map(|real| real.starts_with(dir));
    match (inside(&installed.bin), inside(&program)) {
        (Some(true), Some(true)) => Ok(Installed { program, ..installed }),
        (Some(false), _) | (_, Some(false)) => {
            Err(failure("the package's command is a link that leads out of it"))
        }
        _ if recipe.command.is_some() => Ok(installed),
        _ => Err(failure("the package lacks the file of its command").with_help(
            "if one of its scripts makes that file, see npm's ignore-scripts and allow-scripts settings",
        )),
    }
}
