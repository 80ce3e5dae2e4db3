//! Packages from npm: the lines of `npx` and similar commands, and installing them with npm.
//!
//! [`download`] has the network and the user's [`settings`], and runs no package's code. [`build`]
//! runs that code, and has neither.

mod build;
pub(crate) mod compile_cache;
mod download;
mod install;
mod line;
mod local;
mod lockfile;
mod manifest;
mod npmrc;
mod range;
mod settings;
mod spec;
#[cfg(test)]
mod tests;
mod tree;

use std::path::{Path, PathBuf};

use mecha_config::PinnedTree;

use crate::{InstallContext, Installed, PackageManager, Recipe, Result, async_trait};

pub(crate) struct Npm;

#[async_trait]
impl PackageManager for Npm {
    fn recognise(&self, program: &str, args: &[String]) -> Result<Option<Recipe>> {
        line::recognise(program, args)
    }

    fn project_copy(&self, recipe: &Recipe, cwd: &Path) -> Option<PathBuf> {
        local::local_copy(recipe, cwd)
    }

    async fn install(
        &self,
        recipe: &Recipe,
        context: &InstallContext<'_>,
    ) -> Result<(Installed, PinnedTree)> {
        install::install(recipe, context).await
    }
}

#[cfg(fuzzing)]
pub(super) fn fuzzed(text: &str, pin: &str) -> Option<super::fuzzing::Spec> {
    let spec = spec::Spec::parse(text).ok()?;
    Some(super::fuzzing::Spec { name: spec.name(), plain: text.into(), pinned: spec.pinned(pin) })
}
