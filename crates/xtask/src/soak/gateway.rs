//! The `mecha-run serve --http` under test.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::sync::Mutex;

use rustix::process::{Pid, Signal};

use super::fixture::Fixture;
use super::processes::{self, Process};
use super::{lock, wait_for};
use crate::Result;

pub(super) struct Gateway {
    pub(super) process: Process,
    pub(super) address: SocketAddr,
    pub(super) token: String,
    child: Mutex<Child>,
    log: PathBuf,
}

impl Gateway {
    pub(super) fn start(fixture: &Fixture, servers: usize) -> Result<Self> {
        let token =
            [0, 1].map(|half| format!("{:016x}", RandomState::new().hash_one(half))).concat();
        let log = fixture.root.join("serve.log");
        let mut command = fixture.command(fixture.mecha_run());
        command.args(["serve", "--http=127.0.0.1:0", "--token-env=TOKEN", "--events=/dev/null"]);
        // On a busy machine a client's connection may lie idle for longer than the default.
        command.args(["--http-limit=read_timeout=10m", "--config"]).arg(fixture.config());
        command.env("TOKEN", &token).stdin(Stdio::null()).stderr(File::create(&log)?);
        command.envs((0..servers).map(|it| (format!("SECRET_{it}"), fixture.hosts.secret(it))));
        let mut child = command.spawn()?;
        let process = processes::adopt(Pid::from_child(&child))?;
        let announced = wait_for("the gateway to listen", || {
            let said = fs::read_to_string(&log).unwrap_or_default();
            if let Ok(Some(status)) = child.try_wait() {
                return Some(Err(format!("the gateway ended with {status}:\n{said}")));
            }
            let (address, _) = said.split_once("listening on http://")?.1.split_once('\n')?;
            address.parse().ok().map(Ok)
        });
        Ok(Self { process, address: announced??, token, child: Mutex::new(child), log })
    }

    pub(super) fn reload(&self) -> Result<()> {
        self.process.signal(Signal::HUP)
    }

    /// Ends it as a service manager would, and says what was wrong with its end or its log.
    pub(super) fn stop(&self) -> Result<Vec<String>> {
        let _ended_already = self.process.signal(Signal::TERM);
        let ended = wait_for("the gateway to end", || lock(&self.child).try_wait().ok()?);
        let mut findings = match ended {
            Ok(status) if status.success() => Vec::new(),
            Ok(status) => vec![format!("the gateway ended with {status}")],
            Err(error) => vec![error.to_string()],
        };
        let said = fs::read(&self.log)?;
        let said = String::from_utf8_lossy(&said);
        findings.extend(said.lines().find(|line| line.contains("panicked")).map(str::to_owned));
        Ok(findings)
    }
}
