//! Small launches, which show whether this host can do something.

use std::time::Duration;

use mecha::config::McpServerConfig;
use mecha::sandbox::Stdio;
use mecha::sandbox::{Backend, Plan, Sandbox, SandboxConfig, SandboxError, Workspace};
use tokio::io::AsyncReadExt;

const VERSION_TIMEOUT: Duration = Duration::from_secs(5);

/// A policy that grants nothing, and leaves nothing behind.
pub(super) fn policy() -> SandboxConfig {
    SandboxConfig {
        kind: Backend::Native,
        workspace: Workspace::None,
        ephemeral: true,
        ..Default::default()
    }
}

/// The plan for a command line. It starts nothing.
pub(super) async fn plan(command: &str, args: &[String]) -> Result<Plan, SandboxError> {
    Sandbox::new(policy()).plan(&server(command, args), ".".as_ref()).await
}

/// What `command --version` prints in time. It is confined, since `PATH` may lead into a workspace.
pub(super) async fn version(command: &str, policy: SandboxConfig) -> Result<String, SandboxError> {
    let server = server(command, &["--version".into()]);
    let launch = Sandbox::new(policy).prepare(&server, ".".as_ref()).await?;
    let mut process = launch.start(Stdio::Piped).await?;
    let mut version = String::new();
    if let Some(stdout) = process.stdout.take() {
        let mut stdout = stdout.take(64);
        let _empty_if_silent =
            tokio::time::timeout(VERSION_TIMEOUT, stdout.read_to_string(&mut version)).await;
    }
    // Waiting for its end is what removes its cgroup.
    process.kill().await;
    Ok(version.trim().to_owned())
}

fn server(command: &str, args: &[String]) -> McpServerConfig {
    McpServerConfig { command: command.into(), args: args.to_vec(), ..Default::default() }
}
