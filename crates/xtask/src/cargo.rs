//! Building with Cargo, and finding what it built.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::{Result, process};

pub(crate) const ARTIFACTS_AS_JSON: &str = "--message-format=json-render-diagnostics";

/// An executable that a build made.
pub(crate) struct Artifact {
    pub(crate) path: PathBuf,
    /// The directory of its package.
    pub(crate) package: PathBuf,
    pub(crate) name: String,
    pub(crate) is_test: bool,
    /// It is in a package's `tests`, so `--test` selects it.
    pub(crate) is_suite: bool,
}

/// The checkout.
pub(crate) fn root() -> &'static Path {
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    package.ancestors().nth(2).unwrap_or(package)
}

/// The `cargo` that started this program, in the checkout.
pub(crate) fn command() -> Command {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.current_dir(root());
    // `cargo run` describes this package in these; a build script that reads one would rerun.
    for (name, _) in std::env::vars_os() {
        let is_ours = |start| name.to_string_lossy().starts_with(start);
        if ["CARGO_PKG_", "CARGO_MANIFEST_"].into_iter().any(is_ours) {
            cargo.env_remove(name);
        }
    }
    cargo
}

/// Runs `cargo build` with `args`.
pub(crate) fn build(args: &[&str]) -> Result<Vec<Artifact>> {
    artifacts(command().args(["build", ARTIFACTS_AS_JSON]).args(args))
}

/// Runs a command that builds, and has [`ARTIFACTS_AS_JSON`].
pub(crate) fn artifacts(build: &mut Command) -> Result<Vec<Artifact>> {
    Ok(process::output(build)?.lines().filter_map(artifact).collect())
}

/// What `cargo metadata` prints with `args`.
pub(crate) fn metadata(args: &[&str]) -> Result<Value> {
    let printed = process::output(command().args(["metadata", "--format-version=1"]).args(args))?;
    Ok(serde_json::from_str(&printed)?)
}

fn artifact(line: &str) -> Option<Artifact> {
    let message: Value = serde_json::from_str(line).ok()?;
    Some(Artifact {
        path: message["executable"].as_str()?.into(),
        package: Path::new(message["manifest_path"].as_str()?).parent()?.into(),
        name: message["target"]["name"].as_str()?.into(),
        is_test: message["profile"]["test"].as_bool()?,
        is_suite: message["target"]["kind"][0] == "test",
    })
}

/// The program called `name` among `artifacts`.
pub(crate) fn program(artifacts: &[Artifact], name: &str) -> Result<PathBuf> {
    let found = artifacts.iter().find(|artifact| artifact.name == name && !artifact.is_test);
    Ok(found.ok_or_else(|| format!("the build made no {name}"))?.path.clone())
}
