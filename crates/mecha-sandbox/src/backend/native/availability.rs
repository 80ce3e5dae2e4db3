//! What this host lets the native backend do.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use mecha_state::untrusted;
use tokio::sync::Mutex;

use super::{Kind, Native};
use crate::{Fetch, Plan, Request, SandboxError, SandboxErrorKind, Stdio, helper};

static HAS_WORKED: AtomicBool = AtomicBool::new(false);

/// The helper to launch with. `auto` must know before it plans whether namespaces are refused.
pub(super) async fn helper(request: Request<'_>) -> Result<PathBuf, SandboxError> {
    let found = match cfg!(target_os = "linux") {
        true => helper::find(request.policy, request.host),
        false => {
            Err(SandboxError::new(SandboxErrorKind::Unavailable, "the native backend needs Linux"))
        }
    };
    let is_auto = request.policy.kind == Kind::Auto;
    let found = match found {
        Ok(helper) if is_auto && may_be_refused() => trial(&helper).await.map(|()| helper),
        found => found,
    };
    match found {
        Err(error) if is_auto && error.kind() == SandboxErrorKind::Unavailable => Err(error),
        // A plan can be shown without one.
        Err(_) if request.fetch == Fetch::Never => Ok(PathBuf::new()),
        found => found,
    }
}

/// The Landlock ABI to enforce. The first is left unused: it refuses every rename and link between
/// directories, which breaks git and most editors of files.
pub(super) fn landlock_abi(at_most: Option<u32>) -> Option<u32> {
    #[cfg(target_os = "linux")]
    let kernel = mecha_jail::landlock_abi();
    #[cfg(not(target_os = "linux"))]
    let kernel = 0u32;
    Some(kernel.min(at_most.unwrap_or(u32::MAX))).filter(|abi| *abi >= 2)
}

/// Why no seccomp supervisor can run here, if none can.
pub(super) fn no_supervisor() -> Option<&'static str> {
    static WHY: LazyLock<Option<&str>> = LazyLock::new(|| mecha_jail::can_supervise().err());
    *WHY
}

/// Whether anything here is known to refuse namespaces. A trial costs as much as a launch, so
/// hosts with no such sign are spared it.
fn may_be_refused() -> bool {
    // A refusal that comes later is the launch's own error.
    static HAS_SIGNS: LazyLock<bool> = LazyLock::new(has_signs_of_refusal);
    !HAS_WORKED.load(Ordering::Relaxed) && *HAS_SIGNS
}

fn has_signs_of_refusal() -> bool {
    let is = |file: &str, value: &str| {
        untrusted::text(&Path::new("/proc").join(file))
            .is_some_and(|text| text.split_whitespace().eq(value.split(' ')))
    };
    let old_kernel = || {
        let uname = rustix::system::uname();
        let release = uname.release().to_string_lossy();
        release.split(['.', '-']).take(2).map(|part| part.parse().unwrap_or(0)).lt([5, 12])
    };
    cfg!(target_os = "linux")
        && (!is("self/uid_map", "0 0 4294967295")
            || is("sys/kernel/apparmor_restrict_unprivileged_userns", "1")
            || is("sys/kernel/unprivileged_userns_clone", "0")
            || ["user", "mnt", "net"]
                .iter()
                .any(|kind| is(&format!("sys/user/max_{kind}_namespaces"), "0"))
            || is_filtered()
            || old_kernel())
}

/// Containers refuse namespaces through seccomp.
fn is_filtered() -> bool {
    #[cfg(target_os = "linux")]
    return rustix::thread::secure_computing_mode()
        != Ok(rustix::thread::SecureComputingMode::Disabled);
    #[cfg(not(target_os = "linux"))]
    false
}

/// Makes an empty sandbox, in which nothing can run. It is an error if that is unavailable.
async fn trial(helper: &Path) -> Result<(), SandboxError> {
    // Servers that are planned together need one trial between them.
    static LOCK: Mutex<()> = Mutex::const_new(());
    let _lock = LOCK.lock().await;
    if HAS_WORKED.load(Ordering::Relaxed) {
        return Ok(());
    }
    let empty = Plan { program: "/nothing".into(), cwd: "/".into(), ..Plan::default() };
    let native = Native { helper: helper.into(), ..Native::default() };
    match super::start(&native, &empty, [Stdio::Piped; 3]).await {
        Err(error) if error.kind() == SandboxErrorKind::NotFound => {
            HAS_WORKED.store(true, Ordering::Relaxed);
            Ok(())
        }
        other => other.map(drop),
    }
}
