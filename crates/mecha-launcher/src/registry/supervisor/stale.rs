//! Restarting a server after the host has replaced one of its granted paths. That is no failure,
//! and the callers who wait are served by the next start.

use std::time::Duration;

use mecha_mcp::{McpError, McpErrorKind};
use mecha_sandbox::StalePath;

use super::{End, Supervisor};
use crate::registry::handle::Command;

/// How often a server's paths are checked between calls, since it may also write by itself.
pub(super) const PATH_CHECK_INTERVAL: Duration = Duration::from_secs(1);
const MAX_STALE_STARTS: u32 = 3;

impl Supervisor {
    /// Ends a start that is stale already. A path that changes faster than the server starts must
    /// not keep its callers waiting for ever.
    pub(super) fn end_stale_start(&mut self, path: &StalePath) -> End {
        self.stale_starts += 1;
        if self.stale_starts < MAX_STALE_STARTS {
            self.defer_waiters();
            return End::Closed;
        }
        self.stale_starts = 0;
        let label = self.status.borrow().label.clone();
        let message = format!(
            "server {label:?} could not be started: {path} during each of {MAX_STALE_STARTS} starts; \
             grant the directory that holds it instead"
        );
        End::Failed(McpError::new(McpErrorKind::Start, message))
    }

    pub(super) fn log_restart(&self, path: &StalePath) {
        let label = self.status.borrow().label.clone();
        tracing::warn!("server {label:?}: {path}, so it is restarted for its next call");
    }

    /// Leaves those who wait to the next start. They go behind a new config that is waiting, and
    /// before the callers who came after that.
    pub(super) fn defer_waiters(&mut self) {
        let deferred = &mut self.inbox.deferred;
        let later = deferred.split_off(deferred.len().min(1));
        deferred.extend(self.waiters.drain(..).map(Command::Need).chain(later));
    }
}
