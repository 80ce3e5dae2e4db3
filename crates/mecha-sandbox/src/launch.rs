//! A server that is ready to start.

use std::path::PathBuf;

use crate::{Plan, Process, SandboxError, Stdio, backend, home};

/// A server that is ready to start.
#[derive(Debug)]
pub struct Launch {
    pub(crate) plan: Plan,
    pub(crate) means: Means,
}

/// What carries out a plan.
#[derive(Debug)]
pub(crate) enum Means {
    None,
    Native {
        helper: PathBuf,
    },
    #[cfg(feature = "docker")]
    Docker(Box<backend::docker::Means>),
}

impl Launch {
    /// What the server will get.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// Starts the server, and logs the plan's notes as warnings. Dropping this future leaves no
    /// process behind.
    pub async fn start(self, stdio: Stdio) -> Result<Process, SandboxError> {
        let Self { plan, means } = self;
        let server = plan.server.clone();
        for note in &plan.notes {
            tracing::warn!("server {server:?}: {}", mecha_env::inert_line(note));
        }
        let started = async {
            plan.private_home
                .iter()
                .try_for_each(|private| home::ensure(private, plan.host_user))?;
            match means {
                Means::None => backend::none::start(&plan, stdio),
                Means::Native { helper } => backend::native::start(&plan, &helper, stdio).await,
                #[cfg(feature = "docker")]
                Means::Docker(means) => backend::docker::start(plan, *means, stdio).await,
            }
        };
        started.await.map_err(|error| error.of_server(&server))
    }
}
