//! Refusing what a backend cannot enforce, before anything is looked at.

use mecha_config::{Backend, McpServerConfig, SandboxConfig};

use crate::SandboxError;

/// Checks that `backend` can enforce all of `policy`.
pub(crate) fn check(
    backend: Backend,
    policy: &SandboxConfig,
    server: &McpServerConfig,
) -> Result<(), SandboxError> {
    if backend == Backend::None && server.sandbox {
        return Err(SandboxError::policy("it requires confinement, and no sandbox backend is set")
            .with_help("choose the backend auto, native or docker"));
    }
    if server.command.is_empty() {
        return Err(SandboxError::policy("it has no command"));
    }
    if std::iter::once(&server.command).chain(&server.args).any(|word| word.contains('\0')) {
        return Err(SandboxError::policy("its command line holds a NUL byte"));
    }
    let native: &[Backend] = &[Backend::Native];
    let restrictions = [
        ("--read-only", policy.read_only, native),
        ("--ro", !policy.ro.is_empty(), native),
        ("--hide", !policy.hide.is_empty(), native),
        ("--ephemeral", policy.ephemeral, native),
        ("--image", !policy.image.is_empty(), &[]),
        ("--user", policy.user.is_some(), &[]),
        ("--allow-host", !policy.allow_hosts.is_empty(), &[]),
        ("--memory", policy.memory.is_some(), &[]),
        ("--cpus", policy.cpus.is_some(), &[]),
        ("--pids", policy.pids.is_some(), &[]),
    ];
    match restrictions.into_iter().find(|(_, asked, able)| *asked && !able.contains(&backend)) {
        None => Ok(()),
        Some((flag, _, able)) => {
            let other =
                able.first().map(|other| format!(", or use --backend {other}")).unwrap_or_default();
            let cause = format!("the {backend} backend cannot enforce {flag}");
            Err(SandboxError::confinement(cause).with_help(format!("leave {flag} out{other}")))
        }
    }
}
