//! `uvx`, `uv tool run` and `pipx run`: installing a Python package into a venv, with uv.
//!
//! Downloads hold the user's credentials, so they run no package's code. Python would run some in
//! two ways: to build a source, which [`decoy`] stops, and through a `.pth` file, which is why
//! [`resolver`] fills each venv in a single step. [`source`] builds without credentials.

mod decoy;
mod entry;
mod files;
mod interpreter;
mod line;
mod resolver;
mod settings;
mod source;
mod spec;
#[cfg(test)]
mod tests;
mod toolchain;
mod uv;

use std::path::Path;

use mecha_state::SandboxError;

use self::resolver::{Resolver, Tools};
use self::settings::Settings;
use self::spec::Spec;
use self::toolchain::{Program, Toolchain};
use super::context::{InstallContext, failure};
use super::recipe::{Installed, Recipe};

const VENV: &str = "venv";

pub(crate) struct Uv;

#[crate::async_trait]
impl crate::PackageManager for Uv {
    fn recognise(&self, program: &str, args: &[String]) -> Result<Option<Recipe>, SandboxError> {
        line::recognise(program, args)
    }

    async fn install(
        &self,
        recipe: &Recipe,
        context: &InstallContext<'_>,
    ) -> Result<Installed, SandboxError> {
        let toolchain = Toolchain::new(context, Settings::read(recipe, context)?)?;
        let uv = uv::find(&toolchain).await?;
        let request = toolchain.settings.text("python");
        let outcome = install_for(recipe, &toolchain, &uv, request).await;
        match outcome.as_ref().err().and_then(|error| interpreter::needed(error.cause())) {
            Some(needed) if request.is_none() => {
                install_for(recipe, &toolchain, &uv, Some(&needed)).await
            }
            _ => outcome,
        }
    }
}

async fn install_for(
    recipe: &Recipe,
    toolchain: &Toolchain<'_>,
    uv: &Program,
    python: Option<&str>,
) -> Result<Installed, SandboxError> {
    let context = toolchain.context;
    let tools =
        Tools::new(toolchain, uv, interpreter::choose(toolchain, uv, python).await?).await?;
    let mut resolver = Resolver::new(&tools, 0);
    let (package, specs) = wanted(recipe, context.pinned, &mut resolver).await?;
    let pins = resolver.resolve(&specs).await?;
    let venv = context.make_dir(&context.dir.join(VENV))?;
    resolver.install(&pins, &venv).await?;
    let (version, command) = entry::find(&venv, &package, recipe.command.as_deref())?;

    let main = pins.iter().find(|pin| pin.name == Some(spec::normalise(&package)));
    let commit = main.and_then(Spec::revision).map(str::to_owned);
    let integrity = match main {
        Some(main) if commit.is_none() => resolver.hash_of(main).await,
        _ => commit.clone(),
    };
    compile_bytecode(&tools).await?;
    let bin = Path::new(VENV).join("bin");
    let pin = commit.unwrap_or_else(|| version.clone());
    Ok(Installed { version, pin, integrity, program: bin.join(command), bin })
}

/// The main package's name, and all that is to be installed, each with its name.
async fn wanted(
    recipe: &Recipe,
    pinned: Option<&str>,
    resolver: &mut Resolver<'_>,
) -> Result<(String, Vec<Spec>), SandboxError> {
    let mut specs: Vec<Spec> =
        recipe.specs.iter().map(|text| line::parse(text)).collect::<Result<_, _>>()?;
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
/// the venv, so no package's code runs. Files that do not compile are no fault: packages ship those.
async fn compile_bytecode(tools: &Tools<'_>) -> Result<(), SandboxError> {
    let dir = tools.toolchain.context.dir;
    let flags = [
        "-I",
        "-S",
        "-m",
        "compileall",
        "-qq",
        if tools.toolchain.context.is_limited() { "-j1" } else { "-j0" },
        "--invalidation-mode=unchecked-hash",
        &files::word(dir),
    ];
    let mut step = tools.python.step("compiling", &flags);
    step.readable.retain(|path| !path.starts_with(dir));
    step.writable.push(dir.into());
    tools.toolchain.context.build(step).await.map(drop)
}

#[cfg(fuzzing)]
pub(super) fn fuzzed(text: &str, pin: &str) -> Option<super::fuzzing::Spec> {
    let mut spec = Spec::parse(text).ok()?;
    // An installation, too, names a bare URL first.
    spec.name.get_or_insert_with(|| "named".into());
    let (name, plain) = (spec.identity(), spec.requirement());
    if spec.is_git() {
        spec.set_revision(pin);
    }
    Some(super::fuzzing::Spec { name, plain, pinned: spec.requirement() })
}
