//! Building a source into a wheel, with no credentials.
//!
//! All that comes back from a build is a list of plain requirements and one copied file.
//!
//! A project in a subdirectory of an archive is built without the rest of the archive. One in git
//! has the whole checkout, but no Git LFS files.

use std::path::{Path, PathBuf};
use std::pin::Pin;

use serde::Deserialize;
use toml::Table;

use super::resolver::{Installer, Resolver};
use super::settings::encode;
use super::spec::{self, Spec};
use super::stub_venv::Source;
use super::toolchain::Tool;
use crate::Result;
use crate::context::failure;
use crate::files::{self, to_arg};

const MAX_REQUIREMENTS: usize = 256;

/// A wheel that was built, in a directory that no build can write.
pub(super) struct Wheel {
    pub(super) name: String,
    version: String,
    pub(super) path: PathBuf,
    /// An entry of uv's `dependency-metadata`.
    pub(super) metadata: Table,
}

impl Wheel {
    pub(super) fn is_of(&self, spec: &Spec) -> bool {
        spec.name.as_ref() == Some(&self.name)
            && spec.exact_version().is_none_or(|version| release(version) == release(&self.version))
    }

    pub(super) fn requirement(&self) -> String {
        let parts: Vec<String> = to_arg(&self.path).split('/').map(encode).collect();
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
struct BuildSystem {
    requires: Vec<String>,
    build_backend: String,
    backend_path: Vec<String>,
}

impl Default for BuildSystem {
    fn default() -> Self {
        let requires = vec!["setuptools>=40.8.0".into()];
        let build_backend = "setuptools.build_meta:__legacy__".into();
        Self { requires, build_backend, backend_path: Vec::new() }
    }
}

/// It is boxed because a build's requirements may need builds too.
pub(super) fn build<'a>(
    installer: &'a Installer<'a>,
    source: &'a Source,
    depth: usize,
) -> Pin<Box<dyn Future<Output = Result<Wheel>> + Send + 'a>> {
    Box::pin(async move {
        let mut system = system(source)?;
        let mut resolver = Resolver::new(installer, depth);
        let mut python = venv(installer, &mut resolver, &system.requires).await?;

        let out = call(installer, &python, source, &system, "requires").await?;
        let more = files::text(&out.join("requires.json"))
            .and_then(|text| serde_json::from_str::<Vec<String>>(&text).ok());
        let more = more.ok_or_else(|| failure("a build did not say what it requires"))?;
        if !more.is_empty() {
            system.requires.extend(more);
            python = venv(installer, &mut resolver, &system.requires).await?;
        }
        copy_wheel(installer, &call(installer, &python, source, &system, "wheel").await?).await
    })
}

fn system(source: &Source) -> Result<BuildSystem> {
    let invalid = |_| failure("a source's pyproject.toml is not valid");
    let text = files::text(&source.tree.join(&source.subdirectory).join("pyproject.toml"));
    let mut project: Table = text.unwrap_or_default().parse().map_err(invalid)?;
    project
        .remove("build-system")
        .map_or(Ok(BuildSystem::default()), |table| table.try_into().map_err(invalid))
}

/// A new venv of build requirements. A source chose them, so they may name only the user's indexes.
async fn venv(
    installer: &Installer<'_>,
    resolver: &mut Resolver<'_>,
    requires: &[String],
) -> Result<Tool> {
    let plain = |text: &String| Spec::parse(text).ok().filter(|spec| spec.url().is_none());
    let specs: Option<Vec<Spec>> = requires.iter().map(plain).collect();
    let specs = specs.filter(|specs| specs.len() <= MAX_REQUIREMENTS).ok_or_else(|| {
        failure("a source's build requires something other than packages from an index")
            .with_help("build its wheel yourself, and give the wheel's URL")
    })?;
    let resolved = resolver.resolve(&specs, &[]).await?;
    resolver.install(&resolved, &installer.toolchain.new_dir("venv")?).await
}

/// Calls a hook of the backend, and returns the directory that it wrote to.
async fn call(
    installer: &Installer<'_>,
    python: &Tool,
    source: &Source,
    system: &BuildSystem,
    hook: &str,
) -> Result<PathBuf> {
    let out = installer.toolchain.new_dir("out")?;
    let project = to_arg(&source.tree.join(&source.subdirectory));
    let script = include_str!("scripts/backend.py");
    let args = ["-I", "-c", script, hook, &project, &to_arg(&out), &system.build_backend];
    let mut step = python.step("building from source", &args);
    step.command.extend(system.backend_path.iter().cloned());
    step.writable = vec![source.tree.clone(), out.clone()];
    step.runs_package_code = true;
    let help = "a build has only the network that the server itself was granted; \
                if this one needs a host, pass --allow-host HOST";
    installer
        .toolchain
        .context
        .build(step)
        .await?
        .into_stdout()
        .map_err(|error| error.with_help(help))?;
    Ok(out)
}

async fn copy_wheel(installer: &Installer<'_>, out: &Path) -> Result<Wheel> {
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
    let path = installer.toolchain.new_dir("wheel")?.join(file);
    files::copy_out(&made, &path)?;

    let script = include_str!("scripts/metadata.py");
    let mut step =
        installer.python.step("reading a wheel", &["-I", "-S", "-c", script, &to_arg(&path)]);
    step.readable.push(path.clone());
    let printed = installer.toolchain.context.build(step).await?.into_stdout()?;
    let mut metadata: Table = serde_json::from_str(&printed)
        .map_err(|_| failure("a build made a wheel whose metadata is not valid"))?;
    metadata.insert("name".into(), name.as_str().into());
    metadata.insert("version".into(), version.as_str().into());
    Ok(Wheel { name, version, path, metadata })
}
