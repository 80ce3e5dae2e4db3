//! Why a step of the set-up failed on this host, and the fix.

use std::path::Path;

use mecha_jail::{SetupError, Step};
use mecha_state::untrusted;
use rustix::io::Errno;

use crate::{Plan, SandboxError, SandboxErrorKind, backend};

/// The host's settings that bear on user namespaces.
#[derive(Clone, Copy, Debug, Default)]
struct Settings {
    apparmor_restricts: bool,
    switched_off: bool,
    in_container: bool,
}

impl Settings {
    fn read() -> Self {
        let is = |name: &str, value| {
            untrusted::text(&Path::new("/proc/sys").join(name))
                .is_some_and(|text| text.trim() == value)
        };
        Self {
            apparmor_restricts: is("kernel/apparmor_restrict_unprivileged_userns", "1"),
            switched_off: is("kernel/unprivileged_userns_clone", "0"),
            in_container: ["/.dockerenv", "/run/.containerenv"]
                .iter()
                .any(|mark| Path::new(mark).exists()),
        }
    }
}

pub(super) fn explain(error: &SetupError, plan: &Plan) -> SandboxError {
    if error.step == Step::Exec {
        let failed = backend::exec_error(&plan.program, &error.io());
        return match failed.kind() {
            SandboxErrorKind::NotFound => failed.with_help(
                "it, its interpreter or its loader is not inside the sandbox; \
                 `mecha-run explain` shows what is, and --ro grants more",
            ),
            _ => failed,
        };
    }
    diagnose(error, Settings::read())
}

fn diagnose(error: &SetupError, settings: Settings) -> SandboxError {
    let errno = Errno::from_raw_os_error(error.errno);
    let early = matches!(
        error.step,
        Step::UserNamespace | Step::MapIds | Step::Namespaces | Step::Network | Step::Root
    );
    let refused = early && matches!(errno, Errno::PERM | Errno::ACCESS);
    let help = match errno {
        _ if refused && settings.apparmor_restricts => {
            "AppArmor restricts user namespaces here. `mecha-run doctor` prints the profile to install."
        }
        _ if refused && settings.switched_off => {
            "user namespaces are switched off; set the sysctl kernel.unprivileged_userns_clone=1"
        }
        _ if refused && settings.in_container => {
            "this container's seccomp or AppArmor profile refuses namespaces; run it with one that allows them"
        }
        _ if refused => {
            "this host, or a sandbox or chroot around this process, refuses user namespaces"
        }
        Errno::NOSPC | Errno::USERS if early => {
            "the limit on namespaces is 0 or used up; raise the sysctls user.max_*_namespaces"
        }
        Errno::NOSYS => "the native backend needs Linux 5.12 or later on x86-64 or arm64",
        Errno::INVAL if error.call == "unshare" => {
            "this kernel was built without a namespace that the native backend needs"
        }
        Errno::LOOP => {
            return SandboxError::confinement(error.to_string()).with_help(
                "a link appeared on that path during the launch; look at what put it there",
            );
        }
        _ => return SandboxError::confinement(error.to_string()),
    };
    SandboxError::new(SandboxErrorKind::Unavailable, error.to_string()).with_help(help)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn failure(step: Step, errno: Errno) -> SetupError {
        SetupError { step, subject: None, call: "write".into(), errno: errno.raw_os_error() }
    }

    /// Ubuntu lets the namespace be made and then withholds its capabilities, so a later step fails.
    #[test]
    fn apparmor_is_named_at_whichever_early_step_it_strikes() {
        let ubuntu = Settings { apparmor_restricts: true, ..Settings::default() };
        for step in [Step::UserNamespace, Step::MapIds, Step::Namespaces] {
            let error = diagnose(&failure(step, Errno::ACCESS), ubuntu);
            assert_eq!(error.kind(), SandboxErrorKind::Unavailable);
            assert!(error.help().unwrap().contains("AppArmor"), "{error}");
            let elsewhere = diagnose(&failure(step, Errno::ACCESS), Settings::default());
            assert!(!elsewhere.to_string().contains("AppArmor"), "{elsewhere}");
        }
    }

    #[test]
    fn a_mount_that_fails_is_not_blamed_on_the_host() {
        let ubuntu = Settings { apparmor_restricts: true, ..Settings::default() };
        assert_eq!(
            diagnose(&failure(Step::Mount, Errno::ACCESS), ubuntu).kind(),
            SandboxErrorKind::Confinement
        );
    }
}
