//! The `none` backend: the allowlist, no shell, and no process that outlives the launcher.
//!
//! The server is outside the terminal's foreground process group, so it cannot read from a
//! terminal.

mod direct;
#[cfg(target_os = "linux")]
mod subreaper;

use std::path::PathBuf;

use super::{Backend, Kind, Platform, Restriction, async_trait};
use crate::{Plan, Process, Request, SandboxError, Streams, helper};

/// The backend that confines nothing.
#[derive(Default)]
pub struct Unconfined {
    helper: Option<PathBuf>,
}

#[async_trait]
impl Backend for Unconfined {
    fn kind(&self) -> Kind {
        Kind::None
    }

    fn enforces(&self) -> &'static [Restriction] {
        &[]
    }

    async fn probe(&mut self, request: Request<'_>) -> Result<Platform, SandboxError> {
        self.helper = helper::find(request.policy, request.host).ok();
        Ok(Platform::default())
    }

    /// Starts the server under the helper, and directly where there is none that answers.
    async fn start(&self, plan: Plan, streams: Streams) -> Result<Process, SandboxError> {
        #[cfg(target_os = "linux")]
        if let Some(helper) = &self.helper
            && let Some(started) = subreaper::start(&plan, helper, streams).await
        {
            return started;
        }
        direct::start(&plan, streams)
    }
}
