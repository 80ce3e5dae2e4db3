//! A server under test, in a scene of its own.
#![allow(clippy::panic, reason = "this is how a test fails")]

use std::path::Path;
use std::sync::Arc;

use mecha::config::{Definition, McpServerConfig};
use mecha::env::HostEnv;
use mecha::mcp::{McpClient, McpError};
use mecha::sandbox::{Backend, Events, Sandbox, SandboxConfig};

use super::snapshot;
use crate::backends::{self, Engine, TestBackend};
use crate::check::{self, Contract, Setting};
use crate::scripted::{Script, Scripted};
use crate::{Running, Scene};

/// Starts this command line on the native backend, in an empty workspace and home.
///
/// ```
/// # tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
/// # let Some(_) = mecha_harness::backends::native() else { return };
/// # let source = include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/harness/server.sh"));
/// let server = mecha_harness::start(["sh", "-c", source]).await;
/// assert_eq!(server.call("save", serde_json::json!({})).await.content, "saved");
/// assert!(server.scene().workspace.join("note").exists());
/// # });
/// ```
///
/// # Panics
///
/// If it cannot be confined or started. It never runs unconfined in that case.
pub async fn start(line: impl IntoIterator<Item = impl Into<String>>) -> Running {
    TestServer::command(line).start().await
}

/// A server, its policy, and the [`Scene`] that it runs in. It can be started any number of times.
///
/// The launch sees the scene's home, this process's `PATH`, and the variables that the server's
/// config names. The backend is the native one, unless [`on`](Self::on) says otherwise. The home
/// is empty, so it has none of your npm or pip settings, and a version manager's shim may not work.
///
/// ```
/// use mecha_harness::{TestServer, backends};
///
/// # tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
/// let Some(native) = backends::native() else { return };
/// let server = TestServer::command(["sh", "server.sh"])
///     .on(&native)
///     .policy(|policy| policy.read_only = true)
///     .file("server.sh", "echo up > log");
/// let error = server.try_start().await.unwrap_err();
/// assert!(error.to_string().contains("Read-only file system"), "{error}");
/// # });
/// ```
#[derive(Debug)]
pub struct TestServer {
    scene: Arc<Scene>,
    server: McpServerConfig,
    policy: SandboxConfig,
    engine: Option<Engine>,
}

impl TestServer {
    /// Takes a server. A relative path in it is in the scene's workspace.
    pub fn new(server: McpServerConfig) -> Self {
        Self::in_scene(Scene::new(), server)
    }

    /// Takes a program and its arguments.
    pub fn command(line: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let mut words = line.into_iter().map(Into::into);
        let command = words.next().unwrap_or_default();
        Self::new(McpServerConfig { command, args: words.collect(), ..Default::default() })
    }

    /// Takes a [scripted](crate::scripted) server, and gives its record too.
    #[track_caller]
    pub fn scripted(backend: &TestBackend, script: Script) -> (Self, Scripted) {
        let scene = Scene::new();
        let scripted = match backend.policy.kind {
            Backend::Docker => script.install_for_container(&scene.workspace),
            _ => script.install(&scene.workspace),
        };
        (Self::in_scene(scene, scripted.config()).on(backend), scripted)
    }

    fn in_scene(scene: Scene, server: McpServerConfig) -> Self {
        Self { scene: Arc::new(scene), server, policy: backends::native_policy(), engine: None }
    }

    /// Chooses the backend. The policy's grants stay.
    #[must_use]
    pub fn on(mut self, backend: &TestBackend) -> Self {
        let SandboxConfig { kind, image, user, .. } = backend.policy.clone();
        self.policy = SandboxConfig { kind, image, user, ..self.policy };
        self.engine.clone_from(&backend.engine);
        self
    }

    /// Changes what the server is granted.
    #[must_use]
    pub fn policy(mut self, change: impl FnOnce(&mut SandboxConfig)) -> Self {
        change(&mut self.policy);
        self
    }

    /// Changes the server's config, such as its timeouts.
    #[must_use]
    pub fn config(mut self, change: impl FnOnce(&mut McpServerConfig)) -> Self {
        change(&mut self.server);
        self
    }

    /// Writes a file in the workspace.
    #[must_use]
    #[track_caller]
    pub fn file(self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> Self {
        self.scene.write(path, content);
        self
    }

    /// Its workspace, and the home of the user who launches it.
    pub fn scene(&self) -> &Scene {
        &self.scene
    }

    /// Starts it and completes the handshake.
    ///
    /// # Panics
    ///
    /// With the error of [`try_start`](Self::try_start).
    pub async fn start(&self) -> Running {
        self.try_start().await.unwrap_or_else(|error| panic!("{error}"))
    }

    /// The same, for a start that may fail.
    pub async fn try_start(&self) -> Result<Running, McpError> {
        let (sandbox, workspace) = (self.sandbox(), &self.scene.workspace);
        let client = if self.server.remote.is_some() {
            McpClient::connect(&self.server, &sandbox, workspace).await?
        } else {
            // Removed any earlier, the scene could be written to again by a server that is ending.
            let launch =
                sandbox.prepare(&self.server, workspace).await?.holding(self.scene.clone());
            McpClient::start(launch, &self.server, None).await?
        };
        Ok(Running { client, scene: self.scene.clone() })
    }

    /// Starts it, asserts that it keeps `contract` as `mecha-run check` would, and ends it.
    ///
    /// ```
    /// use mecha_harness::check::Contract;
    /// use mecha_harness::{TestServer, backends, scripted::Script};
    ///
    /// # tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
    /// let script = Script::new("notes").tool("read", "rain");
    /// let (server, _) = TestServer::scripted(&backends::none(), script);
    /// let exact_tools = Some(vec!["read".into()]);
    /// server.assert_contract(&Contract { exact_tools, ..Default::default() }).await;
    /// # });
    /// ```
    ///
    /// # Panics
    ///
    /// With the verdict's line, which says what differs.
    pub async fn assert_contract(&self, contract: &Contract) {
        let (workspace, host_env) = (self.scene.workspace.clone(), Some(self.env()));
        let setting = Setting { workspace, host_env, ..Default::default() };
        let verdict = check::server(&self.definition(), contract, &setting).await;
        assert!(verdict.passed(), "{verdict}");
    }

    /// Asserts that its tools are those in `file`: every name, description, schema and hint.
    ///
    /// The server is started twice for this, as for a pin. `MECHA_UPDATE_SNAPSHOTS=1` writes the
    /// file anew, and a missing file is written without that. Where `CI` is set, nothing is written.
    /// A relative path is taken from the test's working directory, which Cargo sets to the package.
    ///
    /// ```
    /// use mecha_harness::{TestServer, backends, scripted::Script};
    ///
    /// # tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
    /// let script = Script::new("notes").tool("read", "rain");
    /// let (server, _) = TestServer::scripted(&backends::none(), script);
    /// server.assert_snapshot("tests/harness/notes.tools.json").await;
    /// # });
    /// ```
    ///
    /// # Panics
    ///
    /// With a diff if they differ, and under CI if the file is missing.
    pub async fn assert_snapshot(&self, file: impl AsRef<Path>) {
        let (definition, here) = (self.definition(), &self.scene.workspace);
        let pin = mecha::pin::take_with(&definition, here, &Events::default(), &self.env()).await;
        let pin = pin.unwrap_or_else(|error| panic!("{error}"));
        let mode = snapshot::Mode::of(&HostEnv::current());
        if let Err(difference) = snapshot::compare(self.server.label(), pin, file.as_ref(), mode) {
            panic!("{difference}");
        }
    }

    fn definition(&self) -> Definition {
        Definition::new(self.server.clone(), self.policy.clone())
    }

    fn sandbox(&self) -> Sandbox {
        Sandbox::new(self.policy.clone()).with_host_env(self.env())
    }

    fn env(&self) -> HostEnv {
        let Self { server, scene, engine, .. } = self;
        let remote = server.remote.iter().flat_map(|remote| remote.host_variables());
        let named = server.env_passthrough.iter().chain(server.env_from.values()).chain(remote);
        let named = named.chain(self.policy.secrets.iter().map(|secret| &secret.name));
        let inherited = |name| Some((name, std::env::var_os(name)?));
        let engine = engine.iter().map(|engine| ("DOCKER_HOST", (&engine.host).into()));
        // Of two values the later wins, so naming `HOME` does not bring back the real one.
        let named = named.map(String::as_str).filter_map(inherited);
        named.chain(scene.variables()).chain(inherited("PATH")).chain(engine).collect()
    }
}
