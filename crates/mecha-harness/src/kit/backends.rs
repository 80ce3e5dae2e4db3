//! The backends that a test can use here. Asking for one that is missing [skips](crate::skip()) the
//! test, or fails it under `MECHA_TEST_REQUIRE_BACKENDS=1`.
//!
//! ```
//! use mecha_harness::{TestServer, backends, scripted::Script};
//!
//! # tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
//! let Some(native) = backends::native() else { return };
//! for (backend, confined) in [(backends::none(), false), (native, true)] {
//!     let (server, _) = TestServer::scripted(&backend, Script::new("notes"));
//!     assert_eq!(server.start().await.client().report().confined(), confined);
//! }
//! # });
//! ```

use std::process::Command;
use std::sync::LazyLock;

use mecha::config::McpServerConfig;
use mecha::sandbox::Stdio;
use mecha::sandbox::{Backend, Sandbox, SandboxConfig, User};

use crate::{Scene, or_skip};

/// A backend, with all that it takes to use it in a [`Scene`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TestBackend {
    /// The policy that chooses it, and grants nothing more.
    pub policy: SandboxConfig,
    /// The engine, on Docker.
    pub engine: Option<Engine>,
}

/// The Docker engine that was named for tests. They never use the user's own unasked.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Engine {
    /// Its address, for `DOCKER_HOST`: the value of `MECHA_TEST_DOCKER_HOST`.
    pub host: String,
    /// The image to run servers in: the value of `MECHA_TEST_IMAGE`.
    pub image: String,
}

/// No confinement: the control, which shows that a denial is the sandbox's doing.
pub fn none() -> TestBackend {
    TestBackend { policy: SandboxConfig::default(), engine: None }
}

/// The native backend, unless this host refuses user namespaces.
#[track_caller]
pub fn native() -> Option<TestBackend> {
    // Where namespaces work and mecha does not, a test must fail, not skip.
    static IS_ABLE: LazyLock<bool> = LazyLock::new(|| unshares() || confines());
    let backend = TestBackend { policy: native_policy(), engine: None };
    or_skip(IS_ABLE.then_some(backend), "user namespaces are not available")
}

/// The Docker backend, on the [`Engine`].
#[track_caller]
pub fn docker() -> Option<TestBackend> {
    engine().map(on_engine)
}

/// Every confining backend that can run here. Each other one counts as a skip.
#[track_caller]
pub fn confining() -> Vec<TestBackend> {
    native().into_iter().chain(docker()).collect()
}

/// The engine alone, for a test that makes its own policy.
#[track_caller]
pub fn engine() -> Option<Engine> {
    let reason = "MECHA_TEST_DOCKER_HOST and MECHA_TEST_IMAGE name no Docker engine and image";
    or_skip(named_engine(), reason)
}

fn named_engine() -> Option<Engine> {
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    Some(Engine { host: variable("MECHA_TEST_DOCKER_HOST")?, image: variable("MECHA_TEST_IMAGE")? })
}

fn on_engine(engine: Engine) -> TestBackend {
    // Root's scenes are root's, and a container is root only where that is said.
    let user = rustix::process::geteuid().is_root().then_some(User { uid: 0, gid: 0 });
    let image = engine.image.clone();
    let policy = SandboxConfig { kind: Backend::Docker, image, user, ..Default::default() };
    TestBackend { policy, engine: Some(engine) }
}

pub(crate) fn native_policy() -> SandboxConfig {
    SandboxConfig { kind: Backend::Native, ..Default::default() }
}

fn unshares() -> bool {
    let ended = Command::new("unshare").args(["-Urmn", "true"]).output();
    ended.is_ok_and(|ended| ended.status.success())
}

/// For a host that lacks `unshare`, or allows namespaces to some programs only.
fn confines() -> bool {
    let launch = async {
        let scene = Scene::new();
        let server = McpServerConfig { command: "true".into(), ..Default::default() };
        let sandbox = Sandbox::new(native_policy()).with_host_env(scene.host_env());
        let launch = sandbox.prepare(&server, &scene.workspace).await.ok()?;
        launch.start(Stdio::Piped).await.ok()?.wait().await.code
    };
    let run = || {
        tokio::runtime::Builder::new_current_thread().enable_all().build().ok()?.block_on(launch)
    };
    // The caller may be inside a runtime already.
    std::thread::scope(|scope| scope.spawn(run).join()).is_ok_and(|code| code == Some(0))
}

#[cfg(test)]
#[test]
fn a_launch_shows_that_namespaces_work_where_unshare_does() {
    if or_skip(unshares().then_some(()), "unshare cannot make user namespaces").is_some() {
        assert!(confines());
    }
}
