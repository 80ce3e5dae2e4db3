//! `mecha-run serve --http` in front of the fixture, for a user with an empty home.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use tempfile::TempDir;

use crate::{Result, cargo};

const START_TIMEOUT: Duration = Duration::from_secs(60);

/// Dropping it ends the gateway, and with that the fixture.
pub(super) struct Gateway {
    process: Child,
    url: String,
    _home: TempDir,
}

impl Gateway {
    pub(super) fn start(mecha_run: &Path, era: &str) -> Result<Self> {
        let home = tempfile::tempdir()?;
        let config = home.path().join("mecha.toml");
        let fixture = serde_json::to_string(&cargo::root().join("tests/conformance"))?;
        let text = format!(
            "[servers.fixture]\ncommand = 'python3'\nargs = ['server.py', '{era}']\n\
             sandbox = {{ backend = 'native', workspace = {fixture}, read_only = true }}\n"
        );
        fs::write(&config, text)?;

        let mut command = Command::new(mecha_run);
        command.args(["serve", "fixture", "--http", "127.0.0.1:0", "--no-auth", "--config"]);
        command.arg(config).env_clear().env("HOME", home.path());
        command.env("PATH", "/usr/local/bin:/usr/bin:/bin");
        let process = command.stdin(Stdio::null()).stderr(Stdio::piped()).spawn();
        let process = process.map_err(|e| format!("cannot run {}: {e}", mecha_run.display()))?;
        let mut gateway = Self { process, url: String::new(), _home: home };
        gateway.url = format!("{}/mcp", gateway.announced()?);
        Ok(gateway)
    }

    pub(super) fn url(&self) -> &str {
        &self.url
    }

    /// Waits for its address. Whatever else it says goes to the terminal.
    fn announced(&mut self) -> Result<String> {
        let stderr = self.process.stderr.take().ok_or("the gateway has no standard error")?;
        let (sender, address) = mpsc::channel();
        std::thread::spawn(move || {
            for line in BufReader::new(stderr).lines().map_while(std::io::Result::ok) {
                match line.split_once("listening on ") {
                    Some((_, url)) => drop(sender.send(url.trim().to_owned())),
                    None => eprintln!("gateway: {line}"),
                }
            }
        });
        address
            .recv_timeout(START_TIMEOUT)
            .map_err(|_| "the gateway did not start to listen".into())
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
