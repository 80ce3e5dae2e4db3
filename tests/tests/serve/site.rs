//! A config of fixture servers, and what each of them received.

use std::fs;
use std::process::Command;

pub(crate) use mecha_harness::wait::{PATIENCE, eventually};
use mecha_tests::Scene;
use serde_json::{Value, json};

use crate::client::Client;

pub(crate) struct Site(pub(crate) Scene);

impl Site {
    /// These servers, unconfined and with the fixture's defaults.
    pub(crate) fn of(names: &[&str]) -> Self {
        let site = Self(Scene::new());
        site.0.write("server.py", include_str!("server.py"));
        names.iter().for_each(|name| site.set(name, json!({})));
        site.configure(&names.iter().map(|name| entry(name)).collect::<String>());
        site
    }

    pub(crate) fn configure(&self, toml: &str) {
        self.0.write("servers.toml", toml);
    }

    /// Sets a server's replies, from its next request on.
    pub(crate) fn set(&self, name: &str, settings: Value) {
        let draft = self.0.write("draft", settings.to_string());
        fs::rename(draft, self.0.workspace.join(format!("{name}.json"))).unwrap();
    }

    /// `serve` on the config, with these space-separated arguments.
    pub(crate) fn command(&self, line: &str) -> Command {
        let mut command = self.0.mecha_run();
        command.arg("serve").args(line.split_whitespace());
        if !line.contains("-- ") {
            command.args(["--config", "servers.toml"]);
        }
        command
    }

    /// A client that offers nothing, after its handshake.
    pub(crate) fn serve(&self, line: &str) -> Client {
        self.serve_offering(line, json!({}))
    }

    pub(crate) fn serve_offering(&self, line: &str, capabilities: Value) -> Client {
        let mut client = Client::start(self.command(line));
        client.result("initialize", json!({"capabilities": capabilities}));
        client.notify("notifications/initialized", json!({}));
        client
    }

    /// A client of the one revision that has batches.
    pub(crate) fn serve_batches(&self) -> Client {
        let mut client = Client::start(self.command(""));
        client.result("initialize", json!({"protocolVersion": "2025-03-26"}));
        client
    }

    /// A client without a session, whose requests each offer these capabilities.
    pub(crate) fn serve_stateless(&self, capabilities: Value) -> Client {
        self.serve_stateless_on("", capabilities)
    }

    pub(crate) fn serve_stateless_on(&self, line: &str, capabilities: Value) -> Client {
        let mut client = Client::start(self.command(line));
        client.meta.insert(key("protocolVersion"), "2026-07-28".into());
        client.meta.insert(key("clientCapabilities"), capabilities);
        client
    }

    /// The lines that a server has received.
    pub(crate) fn record(&self, name: &str) -> String {
        fs::read_to_string(self.0.workspace.join(format!("{name}.received"))).unwrap_or_default()
    }

    pub(crate) fn messages(&self, name: &str) -> Vec<Value> {
        self.record(name).lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    /// The messages of one method that a server has received.
    pub(crate) fn received(&self, name: &str, method: &str) -> Vec<Value> {
        self.messages(name).into_iter().filter(|message| message["method"] == method).collect()
    }

    /// Waits for a server to receive a method for the `count`th time.
    #[track_caller]
    pub(crate) fn receives(&self, name: &str, method: &str, count: usize) -> Value {
        eventually(|| self.received(name, method).into_iter().nth(count - 1))
    }

    /// Waits for the reply to a server's request.
    #[track_caller]
    pub(crate) fn reply_at(&self, name: &str, id: &str) -> Value {
        eventually(|| self.messages(name).into_iter().find(|message| message["id"] == id))
    }
}

/// One of the protocol's own keys in `_meta`.
pub(crate) fn key(name: &str) -> String {
    format!("io.modelcontextprotocol/{name}")
}

/// The one entry of a reply's `inputRequests`.
#[track_caller]
pub(crate) fn question(reply: &Value) -> &Value {
    assert_eq!(reply["result"]["resultType"], "input_required", "{reply}");
    let requests = reply["result"]["inputRequests"].as_object().unwrap();
    assert_eq!(requests.len(), 1, "{reply}");
    requests.values().next().unwrap()
}

/// A table of `mecha.toml` that starts the fixture.
pub(crate) fn entry(name: &str) -> String {
    format!(
        "[servers.{name}]\ncommand = 'python3'\nargs = ['server.py', '{name}']\nsandbox.backend = 'none'\n"
    )
}

/// One member of each entry of a list.
pub(crate) fn each<'a>(list: &'a Value, member: &str) -> Vec<&'a str> {
    list.as_array().unwrap().iter().map(|entry| entry[member].as_str().unwrap()).collect()
}

#[track_caller]
pub(crate) fn assert_error(reply: &Value, code: i64, words: &str) {
    assert_eq!(reply["error"]["code"], code, "{reply}");
    assert!(reply["error"]["message"].as_str().unwrap().contains(words), "{words:?}: {reply}");
}
