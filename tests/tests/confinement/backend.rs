//! Running a script under each backend.

use std::process::Command;
use std::time::{Duration, Instant};

use mecha_tests::Scene;
pub(crate) use mecha_tests::{Ran, ran};

/// A backend, as the flags that choose it and the engine that it needs.
#[derive(Clone, Debug)]
pub(crate) struct Backend(Vec<String>, Option<String>);

impl Backend {
    /// The control.
    pub(crate) fn none() -> Self {
        Self(vec!["--backend=none".into()], None)
    }

    pub(crate) fn native() -> Option<Self> {
        // Asked of another program, so that a fault of ours cannot pass for the host's.
        let allowed = Command::new("unshare").args(["-Urmn", "true"]).output();
        if !allowed.is_ok_and(|output| output.status.success()) {
            mecha_harness::skip("this host does not allow user namespaces");
            return None;
        }
        Some(Self(vec!["--backend=native".into()], None))
    }

    pub(crate) fn docker() -> Option<Self> {
        let engine = mecha_tests::engine()?;
        let mut flags = vec![format!("--image={}", engine.image)];
        // Root's scenes are root's, and that takes saying.
        flags.extend(rustix::process::geteuid().is_root().then(|| "--user=0:0".into()));
        Some(Self(flags, Some(engine.host)))
    }

    /// Every confining backend that can run here.
    pub(crate) fn all() -> Vec<Self> {
        Self::native().into_iter().chain(Self::docker()).collect()
    }

    /// `mecha-run` with this backend and `flags`, up to the `--`.
    pub(crate) fn command(&self, scene: &Scene, flags: &[&str]) -> Command {
        let mut command = scene.mecha_run();
        command.envs(self.1.iter().map(|host| ("DOCKER_HOST", host)));
        command.args(&self.0).args(flags).arg("--");
        command
    }

    pub(crate) fn sh(&self, scene: &Scene, flags: &[&str], script: &str) -> Ran {
        ran(self.command(scene, flags).args(["sh", "-c", script]))
    }
}

/// Waits until `condition` holds. The deadline only keeps a failure from hanging.
#[track_caller]
pub(crate) fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(30);
    while !condition() {
        assert!(Instant::now() < deadline, "never happened: {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub(crate) fn text(path: &std::path::Path) -> &str {
    path.to_str().unwrap()
}
