//! A venv in which nothing can be built, so that uv fetches sources without running them.
//!
//! Downloads are told to build in it. Its one `.pth` file imports `scripts/stop_build.py` before
//! any build backend. That captures the source, by copying it out, and ends the process.

use std::path::{Path, PathBuf};

use super::toolchain::{Tool, Toolchain};
use crate::Result;
use crate::context::{Step, failure};
use crate::files::{self, to_arg};

/// The `.pth` file. Any exception ends the process too, so a failure cannot let a build run.
const PATH_FILE: &str =
    "import os; exec('try:\\n import mecha_stop_build\\nexcept BaseException:\\n os._exit(3)')\n";

pub(super) struct StubVenv {
    python: Tool,
    constraints: PathBuf,
}

/// A source tree that uv would have built. No build has touched it yet.
pub(super) struct Source {
    /// Identifies the source, so that it is not built twice.
    pub(super) key: String,
    pub(super) tree: PathBuf,
    /// Where the project is in `tree`.
    pub(super) subdirectory: String,
}

impl StubVenv {
    /// Turns a new, empty venv into the stub, and checks that Python exits at once in it.
    pub(super) async fn create(
        toolchain: &Toolchain<'_>,
        venv: &Path,
        python: Tool,
    ) -> Result<Self> {
        for site in files::site_packages(venv) {
            files::write(&site.join("mecha_stop_build.py"), include_str!("scripts/stop_build.py"))?;
            files::write(&site.join("0.pth"), PATH_FILE)?;
        }
        let step = python.step("checking Python", &["-c", "print('ran')"]);
        let trial = toolchain.context.build(step).await?;
        if trial.stdout.trim() != "stopped" {
            let cause = format!("this Python cannot be kept from building: {}", trial.diagnostics);
            return Err(failure(cause));
        }
        // uv has its own backend built in, and uses that unless a constraint rules it out.
        let constraints = venv.join("constraints.txt");
        files::write(&constraints, "uv_build==0\n")?;
        Ok(Self { python, constraints })
    }

    /// Makes a `uv pip` step copy to `captured` the sources that it would build.
    pub(super) fn apply(&self, toolchain: &Toolchain<'_>, step: &mut Step, captured: &Path) {
        let constraints = to_arg(&self.constraints);
        let flags = ["--python", &self.python.path, "--no-build-isolation"];
        step.command.extend(flags.map(String::from));
        step.command.extend(["--build-constraints".into(), constraints]);
        step.env.insert("MECHA_UV_CWD".into(), to_arg(&toolchain.home));
        step.env.insert("MECHA_CAPTURE_DIR".into(), to_arg(captured));
        step.readable.extend(self.python.needs.iter().cloned());
        step.writable.push(captured.into());
    }
}

/// The sources that a step copied completely to `captured`.
pub(super) fn sources(captured: &Path) -> Vec<Source> {
    let source = |dir: PathBuf| {
        let subdirectory = files::text(&dir.join("subdirectory"))?;
        Some(Source { key: files::name(&dir).into(), tree: dir.join("tree"), subdirectory })
    };
    files::entries(captured).into_iter().filter_map(source).collect()
}
