//! Refusing what a backend cannot enforce, before anything is looked at.

use mecha_config::{McpServerConfig, SandboxConfig};

use super::Backend;
use crate::SandboxError;

/// A part of a policy that takes something from a server, and so must be enforced or refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each is the field of `SandboxConfig` with that name")]
pub enum Restriction {
    /// The server sees only what is mounted: `McpServerConfig::sandbox`.
    Confinement,
    ReadOnly,
    Ro,
    Hide,
    Ephemeral,
    DiscardWrites,
    Image,
    User,
    AllowHosts,
    Memory,
    Cpus,
    Pids,
    Browser,
}

/// What `policy` asks for, each with its flag.
fn asked(policy: &SandboxConfig) -> impl Iterator<Item = (Restriction, &'static str)> {
    // No `..`: a new field does not compile until it is listed here.
    #[rustfmt::skip]
    let SandboxConfig {
        read_only, ro, hide, ephemeral, discard_writes, image, user, allow_hosts, memory, cpus, pids,
        browser, secrets,
        // These only give, which every backend can.
        workspace: _, rw: _, git_write: _, network: _,
        // These say how it is run.
        kind: _, helper: _, data_dir: _, max_landlock_abi: _, min_release_age: _,
    } = policy;
    let all = [
        (*read_only, Restriction::ReadOnly, "--read-only"),
        (!ro.is_empty(), Restriction::Ro, "--ro"),
        (!hide.is_empty(), Restriction::Hide, "--hide"),
        (*ephemeral, Restriction::Ephemeral, "--ephemeral"),
        (*discard_writes, Restriction::DiscardWrites, "--discard-writes"),
        (!image.is_empty(), Restriction::Image, "--image"),
        (user.is_some(), Restriction::User, "--user"),
        (!allow_hosts.is_empty(), Restriction::AllowHosts, "--allow-host"),
        (!secrets.is_empty(), Restriction::AllowHosts, "--secret"),
        (memory.is_some(), Restriction::Memory, "--memory"),
        (cpus.is_some(), Restriction::Cpus, "--cpus"),
        (pids.is_some(), Restriction::Pids, "--pids"),
        (*browser, Restriction::Browser, "--browser"),
    ];
    all.into_iter()
        .filter_map(|(is_asked, restriction, flag)| is_asked.then_some((restriction, flag)))
}

/// Checks that `backend` can enforce all of `policy`. The error suggests one of `others` that can.
pub fn check(
    backend: &dyn Backend,
    others: &[Box<dyn Backend>],
    policy: &SandboxConfig,
    server: &McpServerConfig,
) -> Result<(), SandboxError> {
    let can = |restriction| backend.enforces().contains(&restriction);
    if server.sandbox && !can(Restriction::Confinement) {
        return Err(SandboxError::policy("it requires confinement, and no sandbox backend is set")
            .with_help("choose the backend auto, native or docker"));
    }
    if server.command.is_empty() && (!can(Restriction::Image) || policy.image.is_empty()) {
        return Err(SandboxError::policy("it has no command"));
    }
    if std::iter::once(&server.command).chain(&server.args).any(|word| word.contains('\0')) {
        return Err(SandboxError::policy("its command line holds a NUL byte"));
    }
    if policy.memory == Some(0)
        || policy.pids == Some(0)
        || policy.cpus.is_some_and(|cpus| !(0.01..=1e6).contains(&cpus))
    {
        return Err(SandboxError::policy("a limit must be above zero, and --cpus at least 0.01"));
    }
    let Some((missing, flag)) = asked(policy).find(|(restriction, _)| !can(*restriction)) else {
        return Ok(());
    };
    let other = others.iter().find(|other| other.enforces().contains(&missing));
    let other =
        other.map(|other| format!(", or use --backend {}", other.kind())).unwrap_or_default();
    let cause = format!("the {} backend cannot enforce {flag}", backend.kind());
    Err(SandboxError::confinement(cause).with_help(format!("leave {flag} out{other}")))
}
