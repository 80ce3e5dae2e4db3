//! A sandboxed process, as the protocol's client needs it.

use std::sync::Arc;
use std::time::Duration;

use mecha_mcp::tool::async_trait;
use mecha_mcp::{ServerProcess, Streams};
use mecha_sandbox::Process;

use crate::sandbox::Exit;

/// The streams of a process that was started with pipes.
pub(super) fn streams(mut process: Process) -> Option<Streams> {
    let pipes = std::mem::take(&mut process.pipes);
    Some(Streams {
        stdin: pipes.stdin?,
        stdout: pipes.stdout?,
        stderr: pipes.stderr,
        process: Some(Arc::new(Sandboxed(process))),
    })
}

struct Sandboxed(Process);

#[async_trait]
impl ServerProcess for Sandboxed {
    async fn wait(&self) -> Exit {
        self.0.wait().await
    }

    async fn stop(&self, grace: Duration) {
        self.0.stop(grace).await;
    }

    fn kill(&self) {
        self.0.kill();
    }

    fn may_receive(&self) -> bool {
        !self.0.kill_if_stale()
    }
}
