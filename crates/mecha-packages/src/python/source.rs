//! Building a source into a wheel, with no credentials.
//!
//! All that comes back from a build is a list of plain requirements and one copied file.

use std::path::{Path, PathBuf};
use std::pin::Pin;

use mecha_state::SandboxError;
use serde::Deserialize;
use toml::Table;

use super::decoy::Source;
use super::files::{self, word};
use super::resolver::{Resolver, Tools};
use super::settings::encode;
use super::spec::{self, Spec};
use super::toolchain::Program;
use crate::context::failure;

const MAX_REQUIREMENTS: usize = 256;

/// A wheel that was built, in a place that no build can write.
pub(super) struct Wheel {
    pub(super) name: String,
    version: String,
    pub(super) path: PathBuf,
    /// An entry of uv's `dependency-metadata`.
    pub(super) metadata: Table,
}

impl Wheel {
    pub(super) fn is_of(&self, pin: &Spec) -> bool {
        pin.name.as_ref() == Some(&self.name)
            && pin.exact_version().is_none_or(|version| release(version) == release(&self.version))
    }

    pub(super) fn requirement(&self) -> String {
        let parts: Vec<String> = word(&self.path).split('/').map(encode).collect();
        format!("{} @ file://{}", self.name, parts.join("/"))
    }
}

/// `1.0` and `1+local` are the same release.
fn release(version: &str) -> &str {
    version.split('+').next().unwrap_or(version).trim_end_matches(".0")
}

/// The `build-system` table of `pyproject.toml`.
#[derive(Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct System {
    requires: Vec<String>,
    build_backend: String,
    backend_path: Vec<String>,
}

impl Default for System {
    fn default() -> Self {
        let (requires, backend) = ("setuptools>=40.8.0", "setuptools.build_meta:__legacy__");
        Self {
            requires: vec![requires.into()],
            build_backend: backend.into(),
            backend_path: Vec::new(),
        }
    }
}

/// It is boxed because a build's requirements may need builds too.
pub(super) fn build<'a>(
    tools: &'a Tools<'a>,
    source: &'a Source,
    depth: usize,
) -> Pin<Box<dyn Future<Output = Result<Wheel, SandboxError>> + Send + 'a>> {
    Box::pin(async move {
        let mut system = system(source)?;
        let mut resolver = Resolver::new(tools, depth);
        let mut python = venv(tools, &mut resolver, &system.requires).await?;

        let out = call(tools, &python, source, &system, "requires").await?;
        let more = files::text(&out.join("requires.json"))
            .and_then(|text| serde_json::from_str::<Vec<String>>(&text).ok());
        let more = more.ok_or_else(|| failure("a build did not say what it requires"))?;
        if !more.is_empty() {
            system.requires.extend(more);
            python = venv(tools, &mut resolver, &system.requires).await?;
        }
        take_wheel(tools, &call(tools, &python, source, &system, "wheel").await?).await
    })
}

fn system(source: &Source) -> Result<System, SandboxError> {
    let invalid = |_| failure("a source's pyproject.toml is not valid");
    let text = files::text(&source.tree.join(&source.subdirectory).join("pyproject.toml"));
    let mut project: Table = text.unwrap_or_default().parse().map_err(invalid)?;
    project
        .remove("build-system")
        .map_or(Ok(System::default()), |table| table.try_into().map_err(invalid))
}

/// A new venv of build requirements. A source chose them, so they may name only the user's indexes.
async fn venv(
    tools: &Tools<'_>,
    resolver: &mut Resolver<'_>,
    requires: &[String],
) -> Result<Program, SandboxError> {
    let plain = |text: &String| Spec::parse(text).ok().filter(|spec| spec.url().is_none());
    let specs: Option<Vec<Spec>> = requires.iter().map(plain).collect();
    let specs = specs.filter(|specs| specs.len() <= MAX_REQUIREMENTS).ok_or_else(|| {
        failure("a source's build requires something other than packages from an index")
            .with_help("build its wheel yourself, and give the wheel's URL")
    })?;
    let pins = resolver.resolve(&specs).await?;
    resolver.install(&pins, &tools.toolchain.fresh("venv")?).await
}

/// Calls a hook of the backend, and returns the directory that it wrote to.
async fn call(
    tools: &Tools<'_>,
    python: &Program,
    source: &Source,
    system: &System,
    hook: &str,
) -> Result<PathBuf, SandboxError> {
    let out = tools.toolchain.fresh("out")?;
    let project = word(&source.tree.join(&source.subdirectory));
    let script = include_str!("scripts/backend.py");
    let mut step = python.step(
        "building from source",
        &["-I", "-c", script, hook, &project, &word(&out), &system.build_backend],
    );
    step.command.extend(system.backend_path.iter().cloned());
    step.writable = vec![source.tree.clone(), out.clone()];
    let help = "a build has only the network that the server itself was granted; \
                if this one needs a host, pass --allow-host HOST";
    tools.toolchain.context.build(step).await?.ok().map_err(|error| error.with_help(help))?;
    Ok(out)
}

async fn take_wheel(tools: &Tools<'_>, out: &Path) -> Result<Wheel, SandboxError> {
    let made = files::entries(out).into_iter().find(|path| files::name(path).ends_with(".whl"));
    let made = made.ok_or_else(|| failure("a build made no wheel"))?;
    let file = files::name(&made);
    let (name, version) = match file.split('-').collect::<Vec<_>>()[..] {
        [name, version, _, _, _, ..]
            if spec::is_name(&file.replace(['+', '!'], ""))
                && spec::is_name(name)
                && spec::is_version(version) =>
        {
            (spec::normalise(name), version.split('+').next().unwrap_or(version).to_owned())
        }
        _ => return Err(failure("a build made a wheel whose name is not valid")),
    };
    let path = tools.toolchain.fresh("wheel")?.join(file);
    files::copy_out(&made, &path)?;

    let script = include_str!("scripts/metadata.py");
    let mut step = tools.python.step("reading a wheel", &["-I", "-S", "-c", script, &word(&path)]);
    step.readable.push(path.clone());
    let printed = tools.toolchain.context.build(step).await?.ok()?;
    let mut metadata: Table = serde_json::from_str(&printed)
        .map_err(|_| failure("a build made a wheel whose metadata is not valid"))?;
    metadata.insert("name".into(), name.as_str().into());
    metadata.insert("version".into(), version.as_str().into());
    Ok(Wheel { name, version, path, metadata })
}
