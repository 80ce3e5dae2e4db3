//! Test sites, and a user who can reach them.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

pub(crate) use mecha_harness::{assert_has, printed};
use mecha_tests::{Scene, peers};

/// A loopback address that `localhost` does not stand for.
pub(crate) const PROXIED: &str = "127.0.0.2";
pub(crate) const FORWARDED: &str = "127.0.0.1";

pub(crate) const CURL: [&str; 7] =
    ["curl", "-sS", "--fail-with-body", "--max-time", "60", "--cacert", "site.pem"];

/// A scene whose workspace holds the clients and `site.pem`, the certificate of every site.
pub(crate) struct World {
    pub(crate) scene: Scene,
    pub(crate) python: PathBuf,
}

impl World {
    pub(crate) fn new() -> Option<Self> {
        peers::native()?;
        let (scene, python) = (Scene::new(), peers::python()?);
        let has = |program, flag| scene.command(program).arg(flag).output().is_ok();
        if !has("curl", "--version") || !has("openssl", "version") {
            mecha_harness::skip("curl and openssl are not both installed");
            return None;
        }
        let names = format!(
            "DNS:localhost,DNS:site.invalid,DNS:site.test,DNS:second.test,DNS:a.wild.test,IP:{FORWARDED},IP:{PROXIED}"
        );
        let line = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=site \
             -addext subjectAltName={names} -keyout ../site.key -out site.pem"
        );
        printed(scene.command("openssl").args(line.split(' ')));
        scene.write("../serve.py", include_str!("site.py"));
        scene.write("get.py", include_str!("get.py"));
        scene.write("get.js", include_str!("get.js"));
        Some(Self { scene, python })
    }

    pub(crate) fn site(&self, address: &str) -> Site {
        let log = tempfile::NamedTempFile::new_in(&self.scene.root).unwrap();
        let mut command = self.scene.command(&self.python);
        command.args(["../serve.py", address, "site.pem", "../site.key"]).arg(log.path());
        let mut process = command.stdout(Stdio::piped()).spawn().unwrap();
        let port = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Site { at: format!("{address}:{port}"), port: port.parse().unwrap(), log, process }
    }

    /// `mecha-run FLAGS -- COMMAND`. The flags are split at spaces.
    pub(crate) fn run(&self, flags: &str, command: &[&str]) -> Command {
        let mut run = self.scene.mecha_run();
        run.args(flags.split(' ')).args(["--env", "NODE_EXTRA_CA_CERTS=site.pem", "--"]);
        run.args(command).stdin(Stdio::null());
        run
    }
}

pub(crate) struct Site {
    /// `ADDRESS:PORT`.
    pub(crate) at: String,
    pub(crate) port: u16,
    log: tempfile::NamedTempFile,
    process: Child,
}

impl Site {
    /// A line for each connection and each request so far.
    pub(crate) fn log(&self) -> String {
        fs::read_to_string(self.log.path()).unwrap()
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        let _ended = self.process.kill().and_then(|()| self.process.wait());
    }
}

/// All that was printed by a command that mecha must start, and that must then fail.
#[track_caller]
pub(crate) fn failure(command: &mut Command) -> String {
    let ended = command.output().unwrap();
    assert!(matches!(ended.status.code(), Some(1..125)), "{command:?}: {ended:?}");
    String::from_utf8([ended.stdout, ended.stderr].concat()).unwrap()
}
