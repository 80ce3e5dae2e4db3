//! A venv in which nothing can be built, so that uv fetches sources without running them.
//!
//! Downloads are told to build in it. Its one `.pth` file, `scripts/decoy.py`, runs before any
//! backend is imported, copies the source out and ends the process.

use std::path::{Path, PathBuf};

use mecha_state::SandboxError;

use super::files::{self, word};
use super::toolchain::{Program, Toolchain};
use crate::context::{Step, failure};

/// Anything that goes wrong on the way to the script's own decision ends the process too.
const PATH_FILE: &str =
    "import os; exec('try:\\n import mecha_decoy\\nexcept BaseException:\\n os._exit(3)')\n";

pub(super) struct Decoy {
    python: Program,
    constraints: PathBuf,
}

/// A source tree that uv would have built. No build has touched it yet.
pub(super) struct Source {
    /// The same whenever the same source is caught.
    pub(super) key: String,
    pub(super) tree: PathBuf,
    /// Where the project is in `tree`.
    pub(super) subdirectory: String,
}

impl Decoy {
    /// Arms a new, empty venv, and checks that it stops what is started in it.
    pub(super) async fn arm(
        toolchain: &Toolchain<'_>,
        venv: &Path,
        python: Program,
    ) -> Result<Self, SandboxError> {
        for context in files::sites(venv) {
            files::write(&context.join("mecha_decoy.py"), include_str!("scripts/decoy.py"))?;
            files::write(&context.join("0.pth"), PATH_FILE)?;
        }
        let trial = toolchain
            .context
            .build(python.step("checking Python", &["-c", "print('ran')"]))
            .await?;
        if trial.stdout.trim() != "stopped" {
            return Err(failure(format!(
                "this Python cannot be kept from building: {}",
                trial.words
            )));
        }
        // uv has its own backend built in, and uses that unless a constraint rules it out.
        let constraints = venv.join("constraints.txt");
        files::write(&constraints, "uv_build==0\n")?;
        Ok(Self { python, constraints })
    }

    /// Makes a `uv pip` step leave in `caught` the sources that it would build.
    pub(super) fn guard(&self, toolchain: &Toolchain<'_>, step: &mut Step, caught: &Path) {
        let flags = [
            "--python",
            &self.python.path,
            "--no-build-isolation",
            "--build-constraints",
            &word(&self.constraints),
        ];
        step.command.extend(flags.map(String::from));
        step.env.insert("MECHA_DECOY_START".into(), word(&toolchain.home));
        step.env.insert("MECHA_DECOY_CAUGHT".into(), word(caught));
        step.readable.extend(self.python.needs.iter().cloned());
        step.writable.push(caught.into());
    }
}

/// The sources that a guarded step left whole in `caught`.
pub(super) fn sources(caught: &Path) -> Vec<Source> {
    let source = |dir: PathBuf| {
        let subdirectory = files::text(&dir.join("subdirectory"))?;
        Some(Source { key: files::name(&dir).into(), tree: dir.join("tree"), subdirectory })
    };
    files::entries(caught).into_iter().filter_map(source).collect()
}
