//! A user with an engine, and a Python server in their workspace.

use std::ffi::OsStr;
use std::os::unix::fs::chown;
use std::process::{Command, Stdio};

use mecha::config::McpServerConfig;
use mecha::mcp::McpClient;
use mecha::sandbox::{Backend, Sandbox, SandboxConfig};
use mecha::tool::ToolCtx;
use mecha_tests::{Engine, Scene};
use serde_json::Value;

use crate::run::{Ran, ran};

/// Who owns the workspace when root runs the tests.
const STAND_IN: u32 = 61_001;

pub(crate) struct Site {
    pub(crate) scene: Scene,
    pub(crate) engine: Engine,
    /// The workspace's owner, who is never root.
    pub(crate) uid: u32,
    /// A name for servers and images that no other test has.
    pub(crate) name: String,
}

impl Site {
    pub(crate) fn new() -> Option<Self> {
        let (engine, scene) = (mecha_tests::engine()?, Scene::new());
        let mut uid = rustix::process::geteuid().as_raw();
        if uid == 0 {
            uid = STAND_IN;
            chown(&scene.workspace, Some(uid), Some(uid)).unwrap();
        }
        scene.write("server.py", include_str!("server.py"));
        let name = scene.root.file_name().unwrap().to_str().unwrap().to_lowercase();
        Some(Self { scene, engine, uid, name })
    }

    /// A site that starts from another of `.ci/engine`'s images. A missing one skips the test, since
    /// mecha would ask a public registry for it.
    pub(crate) fn with_image(image: &str) -> Option<Self> {
        let mut site = Self::new()?;
        if !site.has_image(image) {
            mecha_harness::skip(&format!("the engine has no {image}; `.ci/engine` makes it"));
            return None;
        }
        site.engine.image = image.into();
        Some(site)
    }

    pub(crate) fn has_image(&self, image: &str) -> bool {
        self.docker(&["image", "inspect", image]).code == Some(0)
    }

    /// Builds an image on the site's own, which it replaces.
    pub(crate) fn extend_image(&mut self, instructions: &str) {
        let dockerfile = format!("FROM {}\n{instructions}\n", self.engine.image);
        let file = self.scene.write(self.scene.root.join("image/Dockerfile"), dockerfile);
        let context = file.parent().unwrap().to_str().unwrap();
        self.docker(&["build", "--network=none", "--no-cache", "--tag", &self.name, context]).ok();
        self.engine.image = self.name.clone();
    }

    pub(crate) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.scene.command(program);
        command.env("DOCKER_HOST", &self.engine.host);
        command
    }

    pub(crate) fn docker(&self, args: &[&str]) -> Ran {
        ran(self.command("docker").args(args))
    }

    /// The ids of all containers with this label, running or not.
    pub(crate) fn containers(&self, label: &str) -> Vec<String> {
        let ids = self.docker(&["ps", "--all", "--quiet", &format!("--filter=label={label}")]).ok();
        ids.lines().map(str::to_owned).collect()
    }

    /// `mecha-run FIRST --image IMAGE -- COMMAND`, without the `--` if there is no command.
    pub(crate) fn mecha_run(&self, first: &[&str], command: &[&str]) -> Command {
        let mut mecha_run = self.command(mecha_tests::mecha_run());
        mecha_run.args(first).args(["--image", &self.engine.image]).stdin(Stdio::null());
        mecha_run.args(command.first().map(|_| "--")).args(command);
        mecha_run
    }

    pub(crate) fn sh(&self, flags: &[&str], script: &str) -> Ran {
        ran(&mut self.mecha_run(flags, &["sh", "-c", script]))
    }

    pub(crate) fn policy(&self) -> SandboxConfig {
        let image = self.engine.image.clone();
        SandboxConfig { kind: Backend::Docker, image, ..Default::default() }
    }

    pub(crate) fn sandbox(&self, policy: SandboxConfig) -> Sandbox {
        let home = self.scene.home.to_str().unwrap();
        let host = [("HOME", home), ("PATH", Scene::PATH), ("DOCKER_HOST", &self.engine.host)];
        Sandbox::new(policy).with_host_env(host.into_iter().collect())
    }

    pub(crate) fn server(&self, command: &[&str]) -> McpServerConfig {
        McpServerConfig {
            name: self.name.clone(),
            command: command[0].into(),
            args: command[1..].iter().map(|&word| word.into()).collect(),
            ..Default::default()
        }
    }

    /// Starts `server` through the library, and gives the text of one call.
    pub(crate) async fn call(
        &self,
        policy: SandboxConfig,
        server: &McpServerConfig,
        tool: &str,
        arguments: Value,
    ) -> String {
        let sandbox = self.sandbox(policy);
        let client = McpClient::connect(server, &sandbox, &self.scene.workspace).await.unwrap();
        let tools = client.list_tools().await.unwrap();
        let tool = tools.iter().find(|listed| listed.upstream_name() == tool).unwrap();
        let output = tool.call(arguments, &ToolCtx::default()).await.unwrap();
        client.close().await;
        output.content
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        if self.engine.image.ends_with(&self.name) {
            self.docker(&["image", "rm", &self.engine.image]);
        }
    }
}

/// The command line of the site's server.
pub(crate) const SERVER: &[&str] = &["python3", "server.py"];
