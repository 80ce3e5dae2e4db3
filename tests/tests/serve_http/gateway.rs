//! The gateway under test, and what its servers received.

use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

pub(crate) use mecha_harness::wait::{PATIENCE, eventually};
use mecha_tests::Scene;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::wire::Request;

pub(crate) const TOKEN: &str = "the-first-client's-token";
pub(crate) const OTHER_TOKEN: &str = "the-second-client's-token";

pub(crate) struct Gateway {
    pub(crate) scene: Arc<Scene>,
    pub(crate) address: SocketAddr,
    child: Child,
    log: PathBuf,
}

/// A table of `mecha.toml` that starts the fixture, whose tool is `NAME__work`.
pub(crate) fn entry(name: &str) -> String {
    format!(
        "[servers.{name}]\ncommand = 'python3'\nargs = ['server.py', '{name}']\nsandbox.backend = 'none'\n"
    )
}

pub(crate) fn scene(config: &str) -> Arc<Scene> {
    let scene = Scene::new();
    scene.write("server.py", include_str!("server.py"));
    scene.write("servers.toml", config);
    Arc::new(scene)
}

/// `serve` with these space-separated flags.
pub(crate) fn command(scene: &Scene, flags: &str) -> Command {
    let mut command = scene.mecha_run();
    command.args(["serve", "--config", "servers.toml"]).args(flags.split_whitespace());
    command.env("ONE", TOKEN).env("TWO", OTHER_TOKEN).stdin(Stdio::null());
    command
}

impl Gateway {
    /// In front of the server `a`, for both tokens.
    pub(crate) fn start(flags: &str) -> Self {
        Self::of(&entry("a"), flags)
    }

    /// The same for the first token alone, which can then have all that the limits allow.
    pub(crate) fn for_one(flags: &str) -> Self {
        Self::in_scene(&scene(&entry("a")), &format!("--token-env ONE {flags}"))
    }

    pub(crate) fn of(config: &str, flags: &str) -> Self {
        Self::in_scene(&scene(config), &format!("--token-env ONE --token-env TWO {flags}"))
    }

    /// On a free port, and with no flag about tokens but those given.
    pub(crate) fn in_scene(scene: &Arc<Scene>, flags: &str) -> Self {
        Self::with_env(scene, flags, &[])
    }

    pub(crate) fn with_env(scene: &Arc<Scene>, flags: &str, env: &[(&str, &str)]) -> Self {
        let mut command = command(scene, &format!("--http 127.0.0.1:0 {flags}"));
        command.envs(env.iter().copied());
        Self::spawn(scene, command)
    }

    pub(crate) fn spawn(scene: &Arc<Scene>, mut command: Command) -> Self {
        static STARTED: AtomicUsize = AtomicUsize::new(0);
        let log = scene.root.join(format!("{}.log", STARTED.fetch_add(1, Ordering::Relaxed)));
        command.env("RUST_LOG", "trace").stderr(File::create(&log).unwrap());
        let (child, address) = (command.spawn().unwrap(), ([127, 0, 0, 1], 0).into());
        let mut gateway = Self { scene: scene.clone(), address, child, log };
        gateway.address = eventually(|| {
            let log = gateway.log();
            assert!(gateway.child.try_wait().unwrap().is_none(), "{log}");
            let (_, url) = log.split_once("listening on http")?.1.split_once("://")?;
            url.split_once(['\n', '"'])?.0.parse().ok()
        });
        gateway
    }

    pub(crate) fn capped(self) -> Self {
        mecha_tests::cap(&self.child);
        self
    }

    /// Its standard error, at the level `trace`.
    pub(crate) fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    /// A request with the first token.
    pub(crate) fn request(&self, line: &str) -> Request {
        Request::new(self.address, line)
            .with_token(TOKEN)
            .with("accept", "application/json, text/event-stream")
            .with("content-type", "application/json")
    }

    pub(crate) fn status(&self) -> Value {
        self.request("GET /status").send().json()
    }

    /// Lets the calls go on that wait `until` this name.
    pub(crate) fn release(&self, name: &str) {
        self.scene.write(name, "");
    }

    /// The messages of one method that a server has received.
    pub(crate) fn received(&self, server: &str, method: &str) -> Vec<Value> {
        let record = fs::read_to_string(self.scene.workspace.join(format!("{server}.received")));
        let record = record.unwrap_or_default();
        let messages = record.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        messages.filter(|message| message["method"] == method).collect()
    }

    /// Waits for a server to receive a method for the `count`th time.
    #[track_caller]
    pub(crate) fn receives(&self, server: &str, method: &str, count: usize) -> Value {
        eventually(|| self.received(server, method).into_iter().nth(count - 1))
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    #[track_caller]
    pub(crate) fn exit_code(&mut self) -> Option<i32> {
        eventually(|| self.child.try_wait().unwrap()).code()
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        let _may_have_exited = self.child.kill();
        self.child.wait().unwrap();
    }
}
