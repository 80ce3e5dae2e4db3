//! A user with a config file, a gateway and clients.

use std::process::Command;

use mecha_tests::{Scene, mecha_run, peers, ran};
use serde_json::{Value, json};

use crate::listener::Listener;
use crate::sdk::{Era, Sdk, Transport};

const TOKEN: &str = "a-token-that-only-these-tests-use";
const SERVE: [&str; 3] = ["serve", "--config", "servers.toml"];

pub(crate) struct Site {
    scene: Scene,
    config: String,
    servers: Vec<Listener>,
    gateway: Option<Listener>,
}

impl Site {
    pub(crate) fn new() -> Option<Self> {
        peers::native()?;
        let config = "[sandbox]\nbackend = 'native'\n".into();
        Some(Self { scene: Scene::new(), config, servers: Vec::new(), gateway: None })
    }

    /// Adds a server, named for its era. A local one is confined; a remote one's transport is left
    /// for the gateway to find.
    pub(crate) fn add(
        &mut self,
        sdk: Sdk,
        era: Era,
        transport: Transport,
        protocol: &str,
    ) -> Option<()> {
        let line = sdk.line(&self.scene, "server", era, transport)?;
        let place = if let Some(path) = transport.path {
            let server = Listener::start(&mut self.command(&line));
            let url = server.url(path);
            self.servers.push(server);
            format!("url = '{url}'")
        } else {
            let (command, args, ro) = (json!(line[0]), json!(line[1..]), json!(sdk.libraries()?));
            format!("command = {command}\nargs = {args}\nsandbox = {{ ro = {ro} }}")
        };
        self.config += &format!("[servers.{}]\n{place}\n", era.name);
        self.config += &format!("protocol = '{protocol}'\nstartup_timeout = 120\n");
        self.scene.write("servers.toml", &self.config);
        Some(())
    }

    /// Runs a client, checks the revision that it spoke, and returns the text of each tool.
    pub(crate) fn call_all(&mut self, sdk: Sdk, era: Era, transport: Transport) -> Option<Value> {
        let mut client = self.command(&sdk.line(&self.scene, "client", era, transport)?);
        match transport.path {
            Some(path) => client.arg(self.gateway().url(path)).env("TOKEN", TOKEN),
            None => client.arg(mecha_run()).args(SERVE),
        };
        let mut report: Value = serde_json::from_str(&ran(&mut client).ok()).unwrap();
        assert_eq!(report["revision"], era.revision);
        Some(report["tools"].take())
    }

    fn gateway(&mut self) -> &Listener {
        self.gateway.get_or_insert_with(|| {
            let mut command = self.scene.mecha_run();
            command.args(SERVE).args(["--http", "127.0.0.1:0", "--token-env", "TOKEN"]);
            Listener::start(command.env("TOKEN", TOKEN))
        })
    }

    fn command(&self, line: &[String]) -> Command {
        let mut command = self.scene.command(&line[0]);
        command.args(&line[1..]);
        command
    }
}
