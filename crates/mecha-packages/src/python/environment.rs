//! The venv for what a `uv run` line is missing.
//!
//! A project is not built: its source goes on Python's path, as in an editable install, and its
//! commands are written here. All that makes up the venv is in its recipe, so a change gets a new one.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use mecha_runtimes::{Missing, quote};
use serde_json::json;

use super::line;
use super::spec::{self, Spec};
use crate::context::failure;
use crate::{Ecosystem, Recipe, Result, files};

/// The option that marks such a recipe. Its value has the lines of the venv's `.pth` file.
const PATHS: &str = "paths";
/// Options whose values are a name, a space, and a version or an entry point.
const PROJECT: &str = "project";
const SCRIPT: &str = "script";

pub(crate) fn recipe_of(missing: &Missing) -> Result<Recipe> {
    let (mut specs, mut options) = line::of_uv_run(&missing.flags)?;
    for requirement in &missing.requirements {
        let spec = Spec::parse(requirement).ok().filter(|spec| spec.url().is_none());
        let malformed = || failure(format!("a requirement of {:?} is not valid", missing.label));
        specs.push(spec.ok_or_else(malformed)?.requirement());
    }
    let settings = missing.settings.iter().filter(|(key, value)| {
        *key != "preferred" || Spec::parse(value).is_ok_and(|it| it.exact_version().is_some())
    });
    options.extend(settings.map(|(key, value)| (key.to_string(), value.clone())));

    let is_project =
        |(name, version): &&(String, String)| spec::is_name(name) && spec::is_version(version);
    let is_script = |(name, entry): &&(String, String)| {
        let is_path = |path: &str| path.chars().all(|c| c.is_alphanumeric() || "._ ".contains(c));
        spec::is_name(name)
            && entry.split_once(':').is_some_and(|it| is_path(it.0) && is_path(it.1))
    };
    let projects = missing.projects.iter().filter(is_project).map(|it| (PROJECT, it));
    let named = projects.chain(missing.scripts.iter().filter(is_script).map(|it| (SCRIPT, it)));
    options.extend(named.map(|(key, (name, value))| (key.into(), format!("{name} {value}"))));
    let paths = missing.paths.iter().map(|dir| files::to_arg(dir).replace(['\n', '\r'], ""));
    let bases = missing.base.iter().map(|site| json!(files::to_arg(site)));
    let lines = paths.chain(bases.map(|site| format!("import site; site.addsitedir({site})")));
    options.push((PATHS.into(), lines.collect::<Vec<_>>().join("\n")));

    let name = format!("uv run {}", mecha_env::inert_line(&missing.label));
    let (ecosystem, command) = (Ecosystem::Python, Some("python".into()));
    Ok(Recipe { ecosystem, name, specs, options, command, args: Vec::new() })
}

pub(super) fn is_for_uv_run(recipe: &Recipe) -> bool {
    recipe.options.iter().any(|(key, _)| key == PATHS)
}

/// Adds the projects to a venv that has their requirements, and that no package's code has run in.
pub(super) fn add_projects(recipe: &Recipe, venv: &Path) -> Result<()> {
    let site = files::site_packages(venv).into_iter().next();
    let site = site.ok_or_else(|| failure("uv made a venv without site-packages"))?;
    for (key, value) in &recipe.options {
        let (name, rest) = value.split_once(' ').unwrap_or_default();
        match key.as_str() {
            PATHS => files::write(&site.join("_mecha.pth"), value)?,
            PROJECT => {
                let info = site.join(format!("{}-{rest}.dist-info", name.replace('-', "_")));
                fs::create_dir_all(&info).map_err(|error| files::write_error(&info, &error))?;
                let metadata = format!("Metadata-Version: 2.1\nName: {name}\nVersion: {rest}\n");
                files::write(&info.join("METADATA"), metadata)?;
            }
            SCRIPT if name != "python" => write_script(&venv.join("bin"), name, rest)?,
            _ => {}
        }
    }
    Ok(())
}

/// It starts as a shell script, since a `#!` line cannot hold a long path or one with a space.
fn write_script(bin: &Path, name: &str, entry: &str) -> Result<()> {
    let (module, function) = entry.split_once(':').unwrap_or_default();
    let first = function.split('.').next().unwrap_or(function);
    let (python, path) = (quote(&files::to_arg(&bin.join("python"))), bin.join(name));
    let text = format!(
        "#!/bin/sh\n'''exec' {python} \"$0\" \"$@\"\n' '''\nimport sys\nfrom {module} import {first}\n\
         if __name__ == '__main__':\n    sys.exit({function}())\n"
    );
    files::write(&path, text)?;
    fs::set_permissions(&path, PermissionsExt::from_mode(0o755))
        .map_err(|error| files::write_error(&path, &error))
}
