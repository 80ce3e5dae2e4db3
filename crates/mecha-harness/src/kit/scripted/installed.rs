//! The test's side of a scripted server: how to start it, and what it saw and did.
#![allow(clippy::panic, reason = "this is how a test fails")]

use std::path::Path;
use std::{fs, io};

use mecha::config::McpServerConfig;
use serde_json::Value;

use super::journal::{Entry, Journal};
use super::{ROLE, SCRIPT, Script};
use crate::probe::portable;

/// A script that is ready to be started, and the record of all its runs.
///
/// The record is read from the directory of the script. If that is gone, each method panics.
#[derive(Clone, Debug)]
pub struct Scripted {
    script: Script,
    line: Vec<String>,
    journal: Journal,
}

impl Script {
    /// Puts the script in a new directory in `dir`. The server must be able to write there, so for
    /// a confined one that is its workspace or a path in `rw`.
    #[track_caller]
    pub fn install(self, dir: &Path) -> Scripted {
        self.install_as(dir, |program, _| Ok(vec![program.to_string_lossy().into_owned()]))
    }

    /// The same, with a copy of this program and its libraries, which runs in any Linux image.
    #[track_caller]
    pub fn install_for_container(self, dir: &Path) -> Scripted {
        self.install_as(dir, |program, own| portable::stage(program, &own.join("program")))
    }

    #[track_caller]
    fn install_as(
        self,
        dir: &Path,
        command: impl FnOnce(&Path, &Path) -> io::Result<Vec<String>>,
    ) -> Scripted {
        let install = || {
            let own = tempfile::Builder::new().prefix(".scripted-").tempdir_in(dir)?.keep();
            let own = own.canonicalize()?;
            fs::write(own.join(SCRIPT), serde_json::to_vec(&self)?)?;
            let journal = Journal::of(&own);
            journal.create()?;
            let mut line = command(&std::env::current_exe()?, &own)?;
            line.extend([ROLE.into(), own.to_string_lossy().into_owned()]);
            io::Result::Ok((line, journal))
        };
        match install() {
            Ok((line, journal)) => Scripted { script: self, line, journal },
            Err(error) => panic!("cannot install a script in {}: {error}", dir.display()),
        }
    }
}

impl Scripted {
    /// The program and its arguments.
    pub fn command_line(&self) -> &[String] {
        &self.line
    }

    /// The same as a config, under the script's name.
    pub fn config(&self) -> McpServerConfig {
        let mut words = self.line.iter().cloned();
        let (name, command) = (self.script.name.clone(), words.next().unwrap_or_default());
        McpServerConfig { name, command, args: words.collect(), ..Default::default() }
    }

    /// How often it was started.
    #[track_caller]
    pub fn starts(&self) -> usize {
        self.entries().iter().filter(|entry| **entry == Entry::Started).count()
    }

    /// Every message that it has read, in order. A line that is not JSON is given as a string.
    #[track_caller]
    pub fn received(&self) -> Vec<Value> {
        let message =
            |entry| if let Entry::Received(message) = entry { Some(message) } else { None };
        self.entries().into_iter().filter_map(message).collect()
    }

    /// The arguments of each call of `tool` that it has read.
    #[track_caller]
    pub fn calls(&self, tool: &str) -> Vec<Value> {
        let is_call = |it: &Value| it["method"] == "tools/call" && it["params"]["name"] == tool;
        self.received()
            .into_iter()
            .filter(is_call)
            .map(|it| it["params"]["arguments"].clone())
            .collect()
    }

    /// Whether it has committed every fault of its script. False for a script without one.
    #[track_caller]
    pub fn has_misbehaved(&self) -> bool {
        !self.script.rules.is_empty() && self.outstanding().is_empty()
    }

    /// Asserts [`has_misbehaved`](Self::has_misbehaved). A fault is recorded before it is committed,
    /// so a test that has seen its effect need not wait.
    #[track_caller]
    pub fn assert_misbehaved(&self) {
        let (name, outstanding) = (&self.script.name, self.outstanding());
        assert!(!self.script.rules.is_empty(), "the script of server {name:?} has no fault");
        let methods: Vec<_> = self.received().iter().map(|it| it["method"].to_string()).collect();
        assert!(
            outstanding.is_empty(),
            "server {name:?} never got to {}; starts: {}, received: [{}]",
            outstanding.join(", "),
            self.starts(),
            methods.join(", "),
        );
    }

    #[track_caller]
    fn outstanding(&self) -> Vec<String> {
        let entries = self.entries();
        let rules = self.script.rules.iter();
        let left = rules.filter(|rule| !entries.contains(&Entry::Misbehaved((*rule).clone())));
        left.map(|rule| format!("{:?} at {:?}", rule.fault, rule.step)).collect()
    }

    #[track_caller]
    fn entries(&self) -> Vec<Entry> {
        match self.journal.read() {
            Ok(entries) => entries,
            Err(error) => panic!("the record of server {:?} is lost: {error}", self.script.name),
        }
    }
}
