//! The helper: which program serves as it, and how that program takes on the role.

use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};

use mecha_config::SandboxConfig;
use mecha_state::walk::Walk;
use tokio::process::{Child, Command};

use crate::{Host, SandboxError, SandboxErrorKind};

/// The only argument of a helper that is to confine a server.
pub(crate) const JAIL: &str = "--mecha-helper=jail";

/// The only argument of a helper that is to end an unconfined server's processes with its launcher.
#[cfg(target_os = "linux")]
pub(crate) const SUBREAPER: &str = "--mecha-helper=subreaper";

/// On Linux this stays the running program even after its file is replaced.
pub(crate) const THIS_PROGRAM: &str = "/proc/self/exe";

static THIS_PROGRAM_SERVES: AtomicBool = AtomicBool::new(false);

/// Takes on the role that this process was started for, and never returns. Where it is no helper,
/// notes that this program can be one. `other_roles` are those of other backends, by their argument.
pub fn init(other_roles: &[(&str, fn() -> !)]) {
    match std::env::args_os().nth(1).as_ref().and_then(|role| role.to_str()) {
        #[cfg(target_os = "linux")]
        Some(JAIL) => mecha_jail::run(),
        #[cfg(target_os = "linux")]
        Some(SUBREAPER) => mecha_jail::subreaper::run(),
        Some(role) if role.starts_with("--mecha-helper=") => {
            match other_roles.iter().find(|(name, _)| *name == role) {
                Some((_, run)) => run(),
                // A role that this build lacks must not fall through into `main`.
                None => std::process::exit(1),
            }
        }
        _ => THIS_PROGRAM_SERVES.store(true, Ordering::Relaxed),
    }
}

/// The helper's path: the one named, else this program, else `mecha-run` on `PATH`.
pub fn find(policy: &SandboxConfig, host: &Host) -> Result<PathBuf, SandboxError> {
    if let Some(named) = &policy.helper {
        return Ok(host.caller.expand(named, &host.paths.given));
    }
    if THIS_PROGRAM_SERVES.load(Ordering::Relaxed) {
        let this = if cfg!(target_os = "linux") {
            Ok(THIS_PROGRAM.into())
        } else {
            std::env::current_exe()
        };
        return this.map_err(|error| unusable("this program".as_ref(), &error.to_string()));
    }
    let path = host.env.get("PATH").map(OsString::from).unwrap_or_default();
    let candidates = std::env::split_paths(&path).filter(|dir| dir.is_absolute());
    // It runs unconfined, so it must not be one that a server could have written.
    let trusted = |walk: &Walk| {
        !walk
            .links
            .iter()
            .map(|link| &link.path)
            .chain([&walk.real])
            .any(|path| host.paths.tainted.contains(path))
    };
    let runnable = |path: &PathBuf| {
        path.metadata()
            .is_ok_and(|status| status.is_file() && status.permissions().mode() & 0o111 != 0)
    };
    let found = candidates
        .filter_map(|dir| Walk::of(&dir.join("mecha-run")).ok())
        .filter(trusted)
        .map(|walk| walk.real)
        .find(runnable);
    found.ok_or_else(|| {
        SandboxError::new(SandboxErrorKind::Unavailable, "no helper was found")
            .with_help("call mecha::sandbox::init() first in main, install mecha-run on PATH outside the workspace, or set SandboxConfig::helper")
    })
}

/// Starts the helper with nothing of this process's: no variable, no terminal, no stream but the
/// control socket. It ends when the returned end of that socket is closed.
pub fn spawn(helper: &Path, role: &str) -> Result<(Child, tokio::net::UnixStream), SandboxError> {
    let start = || {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let ours = tokio::net::UnixStream::from_std(ours)?;
        let mut command = Command::new(helper);
        command.arg0("mecha-helper").arg(role).env_clear().process_group(0);
        let child = command
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        Ok((child, ours))
    };
    start().map_err(|error: std::io::Error| unusable(helper, &error.to_string()))
}

/// The error for a helper that did not do its job.
pub fn unusable(helper: &Path, why: &str) -> SandboxError {
    SandboxError::confinement(format!("the helper {} failed: {why}", helper.display()))
        .with_help("the helper must be a mecha-run of this version, or a program that calls mecha::sandbox::init() first in main")
}

#[cfg(test)]
#[test]
fn a_helper_that_a_server_could_have_written_is_passed_over() {
    let dir = tempfile::tempdir().unwrap();
    let [workspace, linked, system] =
        ["workspace", "linked", "system"].map(|name| dir.path().canonicalize().unwrap().join(name));
    for place in [&workspace, &system] {
        std::fs::create_dir(place).unwrap();
        std::fs::write(place.join("mecha-run"), "").unwrap();
        std::fs::set_permissions(place.join("mecha-run"), PermissionsExt::from_mode(0o755))
            .unwrap();
    }
    std::os::unix::fs::symlink(&workspace, &linked).unwrap();
    let path = std::env::join_paths([&workspace, &linked, &system]).unwrap();
    let mut host = Host { env: [("PATH", path)].into_iter().collect(), ..Host::default() };
    assert_eq!(find(&SandboxConfig::default(), &host).unwrap(), workspace.join("mecha-run"));
    host.paths.tainted.0.push(workspace);
    assert_eq!(find(&SandboxConfig::default(), &host).unwrap(), system.join("mecha-run"));
}
