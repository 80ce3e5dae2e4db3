//! A plan that is ready to start.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::backend::Backend;
use crate::host::PlannedRoots;
use crate::plan::aliases;
use crate::{BoundPaths, Files, Plan, Planner, Process, SandboxError, Streams, sparse, stale, tmp};

/// A plan, and the backend that carries it out.
pub struct Launch {
    /// What the server will get.
    pub plan: Plan,
    /// What must last until the server has ended and been cleaned up, such as the lock that keeps
    /// its package in the store.
    pub hold: Vec<Box<dyn Send + Sync>>,
    /// The caller restarts a server whose [`Process::bound_paths`] have gone stale. Otherwise such
    /// a server is ended.
    pub caller_restarts: bool,
    backend: Arc<dyn Backend>,
    /// The paths that go stale if the host replaces them.
    bound: Vec<PathBuf>,
    roots: Option<PlannedRoots>,
}

impl Launch {
    pub(crate) fn new(mut plan: Plan, planner: &Planner<'_>, files: &Files) -> Self {
        plan.details.denials = crate::denials::of(&plan, planner.request);
        let roots = PlannedRoots::new(&plan, planner.request.host, files);
        let bound = stale::paths(&plan, &planner.request.host.paths);
        let backend = planner.probed.backend.clone();
        Self { plan, hold: Vec::new(), caller_restarts: false, backend, bound, roots }
    }

    /// Starts the server, and logs the plan's notes as warnings. Dropping this future leaves no
    /// process behind.
    pub async fn start(mut self, streams: Streams) -> Result<Process, SandboxError> {
        let server = self.plan.server.clone();
        for note in &self.plan.notes {
            tracing::warn!("server {server:?}: {}", mecha_env::inert_line(note));
        }
        // Before the mounts are made, so that a path which is replaced meanwhile counts as stale.
        let bound = BoundPaths::now(&std::mem::take(&mut self.bound), self.roots.take());
        let caller_restarts = self.caller_restarts;
        let process = self.start_tool(streams).await.map_err(|error| error.of_server(&server))?;
        Ok(process.bound_to(bound, caller_restarts))
    }

    /// The same for a tool of mecha's own: its notes are not shown, and its paths not watched.
    pub async fn start_tool(self, streams: Streams) -> Result<Process, SandboxError> {
        let Self { mut plan, backend, mut hold, .. } = self;
        plan.details.own_dirs.iter().try_for_each(|dir| create_own(dir))?;
        if let Some(home) = &mut plan.details.private_home {
            let planned = home.path();
            home.create()?;
            let created = home.path();
            plan.replace_source(&planned, &created);
        }
        hold.extend(aliases::link_home(&mut plan)?.into_iter().map(|lock| Box::new(lock) as _));
        crate::plan::secrets::give_stand_ins(&mut plan)?;
        let git = sparse::start(&mut plan);
        let saved = tmp::create(&mut plan)?;
        let mut process = backend.start(plan, streams).await?.ending_with(git);
        if let Some(saved) = saved {
            process = process.saving(saved);
        }
        // Last, so that it is held until the server's files have been kept too.
        if !hold.is_empty() {
            process.hold(hold);
        }
        Ok(process)
    }
}

/// Makes a directory of mecha's own that lies in a grant, so that it is protected from the start,
/// and a server cannot be the one to make it.
fn create_own(dir: &Path) -> Result<(), SandboxError> {
    DirBuilder::new().recursive(true).mode(0o700).create(dir).map_err(|error| {
        let dir = dir.display();
        SandboxError::confinement(format!("{dir} could not be made, and so not protected: {error}"))
    })
}
