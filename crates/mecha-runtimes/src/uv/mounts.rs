//! What a `uv run` line needs mounted.

use std::path::{Path, PathBuf};

use mecha_state::SandboxError;

use super::Run;
use super::project::MANIFEST;
use crate::command::{self, Invoker};
use crate::read;
use crate::trace::{Decision, Origin, Trace};

impl Run {
    /// Finds what the line needs, apart from uv. Returns the path that it executes.
    pub(crate) fn follow(
        &self,
        trace: &mut Trace<'_>,
        invoker: &Invoker,
    ) -> Result<PathBuf, SandboxError> {
        let origin = self.planted.clone().map_or(invoker.origin.clone(), Origin::Planted);
        let invoker = Invoker { cwd: self.cwd.clone(), origin, depth: invoker.depth };
        if self.cwd != trace.query.cwd {
            self.mount_directory(trace, &invoker);
        }
        trace.uv_workspace = self.project.as_ref().map(|project| project.root.clone());
        if self.fetched.is_some() {
            self.mount_sources(trace, &invoker);
        }
        let mut command = self.command();
        let program = command::follow(trace, &invoker, &command.remove(0), &command);
        for python in self.venvs().iter().map(|venv| venv.join("bin/python")) {
            command::follow(trace, &invoker, &python.to_string_lossy(), &[])?;
        }
        program
    }

    /// The same where uv itself runs, and so reads the project and finds the command.
    pub(crate) fn follow_through_uv(&self, trace: &mut Trace<'_>, invoker: &Invoker) {
        let _uv_may_install_it = self.follow(trace, invoker);
        let project = self.project.as_ref().filter(|_| self.planted.is_none());
        let manifest = project.map(|project| project.dir.join(MANIFEST));
        if let Some(resolved) = manifest.and_then(|path| trace.resolve(&invoker.origin.chose(path)))
            && trace.decide(&resolved) == Decision::Mount
            && read::name(&resolved.real) == MANIFEST
        {
            trace.mount(&resolved.real, "the project that uv runs");
        }
        if self.needs_uv() || (self.project.is_some() && self.venvs().is_empty()) {
            trace.found.runner = Some("uv run");
            if let Err(why) = self.missing(trace.query) {
                trace.note(format!("mecha cannot fetch what `uv run` requires, because {why}"));
            }
        }
        if trace.first_visit("uv", Path::new("")) {
            self.protect_environment(true, &mut trace.found.start);
        }
    }

    /// Mounts the source of the projects that a venv in the store refers to.
    fn mount_sources(&self, trace: &mut Trace<'_>, invoker: &Invoker) {
        let is_installed = self.metadata.is_none() && self.base().is_none();
        let editables: Vec<_> = self.editables().flatten().collect();
        let projects = self.project.iter().filter(|_| is_installed).chain(&editables);
        for root in projects.filter(|it| it.is_package()).flat_map(|it| it.source_roots()) {
            if let Some(resolved) = trace.resolve(&invoker.origin.chose(root))
                && trace.decide(&resolved) == Decision::Mount
                && !trace.mount(&resolved.real, "the project that uv runs")
            {
                trace.suggest_grant(&resolved.real);
            }
        }
    }

    /// Mounts the directory that the line changes to, with the project that it lies in.
    fn mount_directory(&self, trace: &mut Trace<'_>, invoker: &Invoker) {
        let Some(resolved) = trace.resolve(&invoker.origin.chose(&self.cwd)) else { return };
        if trace.decide(&resolved) != Decision::Mount || trace.is_visible(&resolved.real) {
            return;
        }
        let project = self.project.iter().map(|project| &project.dir);
        let mut dirs = project.filter(|dir| resolved.real.starts_with(dir)).chain([&resolved.real]);
        if dirs.any(|dir| trace.mount(dir, "the project that uv runs")) {
            trace.hide_credentials_in(&resolved.real);
        }
    }
}
