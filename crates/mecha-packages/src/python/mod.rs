//! `uvx`, `uv tool run` and `pipx run`: installing a Python package into a venv, with uv.
//!
//! Downloads have the user's credentials, so they must run no package's code. Python would run some
//! in two ways: to build a source, which [`stub_venv`] prevents, and through a `.pth` file, which
//! is why [`resolver`] fills each venv in a single step. [`source`] builds without credentials.

mod entry_point;
mod environment;
mod interpreter;
mod line;
mod release_age;
mod resolver;
mod settings;
mod source;
mod spec;
mod stub_venv;
#[cfg(test)]
mod tests;
mod toolchain;
mod tree;
mod uv;

use std::path::Path;

use mecha_config::PinnedTree;

pub(crate) use self::environment::recipe_of;
use self::resolver::{Installer, Resolver};
use self::settings::Settings;
use self::spec::Spec;
use self::toolchain::Toolchain;
use self::tree::Requirement;
use crate::{
    InstallContext, Installed, PackageManager, Recipe, Result, async_trait, failure, files,
};

pub(crate) const VENV: &str = "venv";

pub(crate) struct Uv;

#[async_trait]
impl PackageManager for Uv {
    fn recognise(&self, program: &str, args: &[String]) -> Result<Option<Recipe>> {
        line::recognise(program, args)
    }

    async fn install(
        &self,
        recipe: &Recipe,
        context: &InstallContext<'_>,
    ) -> Result<(Installed, PinnedTree)> {
        let mut toolchain = Toolchain::new(context, Settings::read(recipe, context)?)?;
        uv::select(&mut toolchain).await?;
        if environment::is_for_uv_run(recipe) {
            return install_environment(recipe, &toolchain).await;
        }
        let request = toolchain.settings.text("python");
        // A new resolution too keeps the Python of the pin, so that it is the same on any machine.
        let pinned =
            context.request.server.pinned.package.as_ref().and_then(|it| it.tree.as_deref());
        let pinned =
            pinned.filter(|_| request.is_none()).map(tree::python_request).transpose()?.flatten();
        let oldest = pinned.and_then(|pinned| pinned.strip_prefix(">="));
        let outcome = install_for(recipe, &toolchain, request.or(pinned), oldest).await;
        match outcome.as_ref().err().and_then(|error| interpreter::needed(error.cause())) {
            Some(needed) if request.is_none() => {
                install_for(recipe, &toolchain, Some(&needed), None).await
            }
            _ => outcome,
        }
    }
}

async fn install_for(
    recipe: &Recipe,
    toolchain: &Toolchain<'_>,
    python: Option<&str>,
    oldest_python: Option<&str>,
) -> Result<(Installed, PinnedTree)> {
    let context = toolchain.context;
    let installer =
        Installer::new(toolchain, interpreter::choose(toolchain, python).await?).await?;
    let mut resolver = Resolver::new(&installer, 0);
    let line: Vec<Spec> =
        recipe.specs.iter().map(|text| line::parse(text)).collect::<Result<_, _>>()?;
    let (package, resolved, is_universal) = match context.tree {
        Some(pinned) => {
            let (package, resolved) = tree::requirements(pinned, &line)?;
            resolver.fetch(&resolved).await?;
            (package, resolved, false)
        }
        None => {
            let (package, specs) = wanted(line, context.revision, &mut resolver).await?;
            let (resolved, is_universal) = resolve(&mut resolver, &specs, oldest_python).await?;
            (package, resolved, is_universal)
        }
    };
    let venv = context.make_dir(&context.dir.join(VENV))?;
    resolver.install(&resolved, &venv).await?;
    let pinned = context.tree.cloned().unwrap_or_else(|| {
        let mut new = tree::pinned(&resolved, &venv, |spec| resolver.wheel_for(spec).is_some());
        if is_universal {
            new.python =
                oldest_python.or(new.python.as_deref()).map(|oldest| format!(">={oldest}"));
        }
        new
    });
    tree::check_python(&pinned, &venv)?;
    let (version, command) = entry_point::find(&venv, &package, recipe.command.as_deref())?;

    let name = Some(spec::normalise(&package));
    let is_main = |it: &&Spec| it.name == name && it.exact_version().is_none_or(|it| it == version);
    let main = resolved.iter().map(|it| &it.spec).find(is_main);
    let commit = main.and_then(Spec::revision).map(str::to_owned);
    let integrity = match main {
        Some(main) if commit.is_none() => resolver.hash_of(main).await,
        _ => commit.clone(),
    };
    let revision = commit.unwrap_or_else(|| version.clone());
    if context.tree.is_some() && context.revision != Some(&revision) {
        return Err(crate::unusable_pin());
    }
    compile_bytecode(&installer).await?;
    let bin = Path::new(VENV).join("bin");
    let program = bin.join(command);
    Ok((Installed { version, revision, integrity, program, bin, tree: None }, pinned))
}

/// Resolves for every platform and each Python from the oldest on, and says whether it could. If
/// not, as where a source for Windows does not build here, it resolves for this machine.
async fn resolve(
    resolver: &mut Resolver<'_>,
    specs: &[Spec],
    oldest_python: Option<&str>,
) -> Result<(Vec<Requirement>, bool)> {
    let mut flags = vec!["--universal", "--fork-strategy=fewest"];
    flags.extend(oldest_python.into_iter().flat_map(|oldest| ["--python-version", oldest]));
    if let Ok(resolved) = resolver.resolve(specs, &flags).await {
        return Ok((resolved, true));
    }
    resolver.forget_failed_builds();
    let resolved = resolver.resolve(specs, &[]).await?;
    let server = resolver.toolchain().context.request.server.label();
    tracing::warn!("server {server:?}: its dependencies could be resolved only for this platform");
    Ok((resolved, false))
}

/// Makes the venv of a `uv run` line, which has no main package.
async fn install_environment(
    recipe: &Recipe,
    toolchain: &Toolchain<'_>,
) -> Result<(Installed, PinnedTree)> {
    let option = |name| recipe.options.iter().find(|(key, _)| key == name).map(|it| it.1.as_str());
    let range = option("requires-python").filter(|_| option("--python").is_none());
    let python = interpreter::choose_within(toolchain, range).await?;
    let installer = Installer::new(toolchain, python).await?;
    let mut resolver = Resolver::new(&installer, 0);
    let mut specs: Vec<Spec> =
        recipe.specs.iter().map(|it| line::parse(it)).collect::<Result<_>>()?;
    for spec in specs.iter_mut().filter(|spec| spec.name.is_none()) {
        spec.name = Some(resolver.name_of(spec).await?);
    }
    let help = "check the requirements and the network, or run `uv sync` in the project";
    let with_help = |error: mecha_state::SandboxError| match error.help() {
        Some(_) => error,
        None => error.with_help(help),
    };
    let resolved = resolver.resolve(&specs, &[]).await.map_err(with_help)?;
    let venv = toolchain.context.make_dir(&toolchain.context.dir.join(VENV))?;
    resolver.install(&resolved, &venv).await?;
    let tree = tree::pinned(&resolved, &venv, |spec| resolver.wheel_for(spec).is_some());
    environment::add_projects(recipe, &venv)?;
    compile_bytecode(&installer).await?;
    let version = match resolved.len() {
        1 => "(1 package)".to_owned(),
        count => format!("({count} packages)"),
    };
    let (bin, revision) = (Path::new(VENV).join("bin"), "0".to_owned());
    let program = bin.join("python");
    Ok((Installed { version, revision, integrity: None, program, bin, tree: None }, tree))
}

/// The main package's name, and all that is to be installed, each with its name.
async fn wanted(
    mut specs: Vec<Spec>,
    pinned: Option<&str>,
    resolver: &mut Resolver<'_>,
) -> Result<(String, Vec<Spec>)> {
    let main = specs.first_mut().ok_or_else(|| failure("the line names no package"))?;
    let (commit, version) = if main.is_git() { (pinned, None) } else { (None, pinned) };
    if let Some(commit) = commit {
        main.set_revision(commit);
    }
    for spec in specs.iter_mut().filter(|spec| spec.name.is_none()) {
        spec.name = Some(resolver.name_of(spec).await?);
    }
    let package = specs.first().and_then(|main| main.name.clone()).unwrap_or_default();
    if let Some(version) = version {
        specs.push(line::parse(&format!("{package}=={version}"))?);
    }
    Ok((package, specs))
}

/// The server cannot write its bytecode, and would compile at every start. This Python is outside
/// the venv, so no package's code runs. Packages ship files that do not compile, which is no error.
async fn compile_bytecode(installer: &Installer<'_>) -> Result<()> {
    let context = installer.toolchain.context;
    let (dir, jobs) = (context.dir, if context.is_limited() { "-j1" } else { "-j0" });
    let mut step =
        installer.python.step("compiling", &["-I", "-S", "-m", "compileall", "-qq", jobs]);
    step.command.extend(["--invalidation-mode=unchecked-hash".into(), files::to_arg(dir)]);
    step.readable.retain(|path| !path.starts_with(dir));
    step.writable.push(dir.into());
    context.build(step).await.map(drop)
}

#[cfg(fuzzing)]
pub(super) fn fuzzed(text: &str, revision: &str) -> Option<super::fuzzing::Spec> {
    let mut spec = Spec::parse(text).ok()?;
    // An installation, too, names a bare URL first.
    spec.name.get_or_insert_with(|| "named".into());
    let (name, plain) = (spec.identity(), spec.requirement());
    if spec.is_git() {
        spec.set_revision(revision);
    }
    Some(super::fuzzing::Spec { name, plain, pinned: spec.requirement() })
}
