//! Whether this host lets the native backend run, for `auto` to know before it plans.

use std::path::Path;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::sync::Mutex;

use super::Means;
use crate::host::read;
use crate::{Events, Plan, SandboxError, SandboxErrorKind, Stdio};

static HAS_WORKED: AtomicBool = AtomicBool::new(false);

/// Whether anything here is known to refuse namespaces. A trial costs as much as a launch, so
/// hosts with no such sign are spared it.
pub(crate) fn may_be_refused() -> bool {
    // A refusal that comes later is the launch's own error.
    static HAS_SIGNS: LazyLock<bool> = LazyLock::new(has_signs_of_refusal);
    !HAS_WORKED.load(Ordering::Relaxed) && *HAS_SIGNS
}

fn has_signs_of_refusal() -> bool {
    let is = |file: &str, value: &str| {
        read::text(&Path::new("/proc").join(file))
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
pub(crate) async fn trial(helper: &Path) -> Result<(), SandboxError> {
    // Servers that are planned together need one trial between them.
    static TURN: Mutex<()> = Mutex::const_new(());
    let _turn = TURN.lock().await;
    if HAS_WORKED.load(Ordering::Relaxed) {
        return Ok(());
    }
    let empty = Plan { program: "/nothing".into(), cwd: "/".into(), ..Plan::default() };
    let means = Means { helper: helper.into(), ..Means::default() };
    match super::start(&empty, &means, Events::default(), Stdio::Piped).await {
        Err(error) if error.kind() == SandboxErrorKind::NotFound => {
            HAS_WORKED.store(true, Ordering::Relaxed);
            Ok(())
        }
        other => other.map(drop),
    }
}
