//! What a `uv run` line needs mounted.

use std::path::{Path, PathBuf};

use mecha_state::SandboxError;

use super::Run;
use super::project::MANIFEST;
use crate::command::{self, Caller};
use crate::read;
use crate::trace::{Origin, Trace, Verdict};

impl Run {
    /// Finds what the line needs, apart from uv. Returns the path that it executes.
    pub(crate) fn follow(
        &self,
        trace: &mut Trace<'_>,
        caller: &Caller,
    ) -> Result<PathBuf, SandboxError> {
        let origin = self.planted.clone().map_or(caller.origin.clone(), Origin::Planted);
        let caller = Caller { cwd: self.cwd.clone(), origin, depth: caller.depth };
        if self.cwd != trace.query.cwd {
            self.mount_directory(trace, &caller);
        }
        trace.uv_workspace = self.project.as_ref().map(|project| project.root.clone());
        let mut command = self.command();
        let program = command::follow(trace, &caller, &command.remove(0), &command);
        if let Some(python) = self.existing().map(|venv| venv.join("bin/python")) {
            command::follow(trace, &caller, &python.to_string_lossy(), &[])?;
        }
        program
    }

    /// The same where uv itself runs, and so reads the project and finds the command.
    pub(crate) fn follow_behind_uv(&self, trace: &mut Trace<'_>, caller: &Caller) {
        let _uv_may_install_it = self.follow(trace, caller);
        let project = self.project.as_ref().filter(|_| self.planted.is_none());
        let manifest = project.map(|project| project.dir.join(MANIFEST));
        if let Some(place) = manifest.and_then(|path| trace.resolve(&caller.origin.leads_to(path)))
            && trace.admit(&place) == Verdict::Mount
            && read::name(&place.real) == MANIFEST
        {
            trace.mount(&place.real, "the project that uv runs");
        }
        if trace.is_first("uv", Path::new("")) {
            self.restrain_uv(true, &mut trace.start);
        }
    }

    /// Mounts the directory that the line changes to, with the project that it lies in.
    fn mount_directory(&self, trace: &mut Trace<'_>, caller: &Caller) {
        let Some(place) = trace.resolve(&caller.origin.leads_to(&self.cwd)) else { return };
        if trace.admit(&place) != Verdict::Mount || trace.is_inside(&place.real) {
            return;
        }
        let project = self.project.iter().map(|project| &project.dir);
        let mut dirs = project.filter(|dir| place.real.starts_with(dir)).chain([&place.real]);
        if dirs.any(|dir| trace.mount(dir, "the project that uv runs")) {
            trace.hide_credentials_in(&place.real);
        }
    }
}
