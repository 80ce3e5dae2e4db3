//! A network namespace of the test's own, with the name server and the hosts of `lab.py`.

use std::ffi::OsStr;
use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use mecha_harness::{Ran, backends, ran};
use serde_json::Value;

use crate::site::World;

pub(crate) const UNCONFINED: &str = "--backend none";
pub(crate) const NATIVE: &str = "--backend native";

pub(crate) struct Lab {
    pub(crate) world: World,
    /// The flags of each backend that confines.
    pub(crate) backends: Vec<String>,
    engine: Option<String>,
    process: Child,
}

impl Lab {
    pub(crate) fn new() -> Option<Self> {
        let world = World::new()?;
        world.scene.write("../lab.py", include_str!("lab.py"));
        world.scene.write("attempt.py", include_str!("attempt.py"));
        let mut unshare = world.scene.command("unshare");
        unshare.args(["--map-current-user", "--keep-caps"].iter().filter(|_| !is_root()));
        unshare.args(["--net", "--mount"]).arg(&world.python).arg("../lab.py");
        let mut process = unshare.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let ready = BufReader::new(process.stdout.take().unwrap()).lines().next();
        assert_eq!(ready.unwrap().unwrap(), "ready");

        let engine = backends::engine();
        let user = if is_root() { " --user 0:0" } else { "" };
        let docker = engine.iter().map(|engine| format!("--image {}{user}", engine.image));
        let backends = [NATIVE.to_owned()].into_iter().chain(docker).collect();
        Some(Self { world, backends, engine: engine.map(|engine| engine.host), process })
    }

    /// `program`, in the workspace and in the lab's network.
    pub(crate) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut enter = self.world.scene.command("nsenter");
        enter.args(["--user", "--preserve-credentials"].iter().filter(|_| !is_root()));
        enter.args(["--net", "--mount", "--target", &self.process.id().to_string(), "env", "-C"]);
        enter.arg(&self.world.scene.workspace).arg(program).stdin(Stdio::null());
        enter.envs(self.engine.iter().map(|host| ("DOCKER_HOST", host)));
        enter
    }

    /// `mecha-run FLAGS --allow-host HOST... --`. Both are split at spaces.
    pub(crate) fn mecha_run(&self, flags: &str, hosts: &str) -> Command {
        let _first_run = fs::remove_file(self.world.scene.root.join("events"));
        let mut run = self.command(mecha_tests::mecha_run());
        run.args(flags.split(' ')).args(["--events", "../events"]);
        run.args(hosts.split_whitespace().flat_map(|host| ["--allow-host", host])).arg("--");
        run
    }

    /// Makes the attempts of `attempt.py`, each of which must end as it says after its space.
    #[track_caller]
    pub(crate) fn assert_outcomes(&self, mut run: Command, expected: &[&str]) -> Ran {
        let attempts = expected.iter().map(|line| line.split(' ').next().unwrap());
        let ended = ran(run.args(["python3", "attempt.py"]).args(attempts));
        assert_eq!(Vec::from_iter(ended.out.lines()), expected, "{run:?}: {}", ended.err);
        ended
    }

    /// The same on each backend. What fails there must work unconfined.
    #[track_caller]
    pub(crate) fn assert_everywhere(&self, hosts: &str, expected: &[&str], check: impl Fn(Ran)) {
        for backend in &self.backends {
            check(self.assert_outcomes(self.mecha_run(backend, hosts), expected));
        }
        let denied = expected.iter().filter_map(|line| line.strip_suffix(" failed"));
        let control =
            ran(self.mecha_run(UNCONFINED, "").args(["python3", "attempt.py"]).args(denied));
        assert!(!control.ok().contains("failed"), "the control");
    }

    /// What reached the lab's hosts and name server.
    pub(crate) fn log(&self) -> String {
        fs::read_to_string(self.world.scene.root.join("log")).unwrap()
    }

    /// The last run's `egress` events, each as `HOST:PORT ALLOWED`.
    pub(crate) fn events(&self) -> Vec<String> {
        let lines = fs::read_to_string(self.world.scene.root.join("events")).unwrap();
        let events = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let egress = events.filter(|event| event["event"] == "egress");
        egress
            .map(|it| format!("{}:{} {}", it["host"].as_str().unwrap(), it["port"], it["allowed"]))
            .collect()
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        let _ended = self.process.kill().and_then(|()| self.process.wait());
    }
}

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}
