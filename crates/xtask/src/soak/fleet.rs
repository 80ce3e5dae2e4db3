//! The servers, and the config file that describes them.
//!
//! A slot is a server through all of its restarts, changes and names.

use std::fs;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
use std::sync::{Mutex, MutexGuard};

use serde_json::json;

use super::fixture::Fixture;
use super::hosts::Hosts;
use super::{TIMEOUT, lock};
use crate::Result;

const UNSHARED: usize = 2;
const IDLING: usize = 3;

pub(super) struct Fleet<'a> {
    fixture: &'a Fixture,
    pub(super) slots: Vec<Slot>,
    writing: Mutex<()>,
}

#[derive(Default)]
pub(super) struct Slot {
    pub(super) number: usize,
    pub(super) is_on_docker: bool,
    entry: Mutex<Entry>,
    /// The newest generation that has answered. No older one may answer a later call.
    pub(super) generation_seen: AtomicU32,
    pub(super) in_flight: AtomicUsize,
    pub(super) is_disturbed: AtomicBool,
    /// One fault at a time holds it.
    pub(super) fault_lock: Mutex<()>,
}

/// What the config says of a slot.
#[derive(Clone, Copy, Default)]
pub(super) struct Entry {
    pub(super) is_listed: bool,
    pub(super) renames: u32,
    /// It is among the server's arguments, so each new one changes the entry.
    pub(super) generation: u32,
    /// Its calls time out in a second.
    pub(super) has_short_timeout: bool,
    /// It exits as it starts.
    pub(super) is_broken: bool,
}

impl Slot {
    /// It is in the config from first to last, so that the gateway's levels can be compared.
    pub(super) fn is_anchor(&self) -> bool {
        self.number < UNSHARED
    }

    /// No fault ever touches it.
    pub(super) fn is_calm(&self) -> bool {
        self.number <= IDLING || self.number.is_multiple_of(4)
    }

    pub(super) fn is_ephemeral(&self) -> bool {
        self.number.is_multiple_of(10)
    }

    pub(super) fn has_hosts(&self) -> bool {
        // That one starts many times a second, and each start with a secret reads all TLS roots.
        self.number != IDLING && (self.number % 2 == 1 || self.number == UNSHARED)
    }

    pub(super) fn entry(&self) -> MutexGuard<'_, Entry> {
        lock(&self.entry)
    }

    /// What each of its names starts with.
    pub(super) fn stem(&self) -> String {
        format!("s{}-", self.number)
    }

    pub(super) fn name(&self) -> String {
        format!("{}{}", self.stem(), self.entry().renames)
    }
}

impl<'a> Fleet<'a> {
    /// Writes the config, with only the anchors in it.
    pub(super) fn new(fixture: &'a Fixture, servers: usize) -> Result<Self> {
        let slot = |number| {
            let is_on_docker = fixture.engine.is_some() && (number == 1 || number % 40 == 5);
            Slot { number, is_on_docker, ..Slot::default() }
        };
        let fleet =
            Self { fixture, slots: (0..servers).map(slot).collect(), writing: Mutex::default() };
        (0..servers).try_for_each(|number| fs::write(fixture.journal(number), ""))?;
        fleet.list(Slot::is_anchor)?;
        Ok(fleet)
    }

    /// Writes the config, with these slots in it.
    pub(super) fn list(&self, is_listed: impl Fn(&Slot) -> bool) -> Result<()> {
        self.slots.iter().for_each(|slot| slot.entry().is_listed = is_listed(slot));
        self.write()
    }

    pub(super) fn write(&self) -> Result<()> {
        let _alone = lock(&self.writing);
        let entries: String = self.slots.iter().filter_map(|slot| self.describe(slot)).collect();
        let staged = self.fixture.config().with_extension("new");
        // Its clients call every server and cannot be asked, so the default would refuse some calls.
        let top = "interlock = 'alert'\nlimits.message_bytes = '1m'";
        fs::write(&staged, format!("{top}\n{entries}"))?;
        Ok(fs::rename(staged, self.fixture.config())?)
    }

    fn describe(&self, slot: &Slot) -> Option<String> {
        let (number, entry) = (slot.number, Some(*slot.entry()).filter(|it| it.is_listed)?);
        let (name, journal) =
            (format!("{}{}", slot.stem(), entry.renames), self.fixture.journal(number));
        let era = if number.is_multiple_of(3) { "stateless" } else { "handshake" };
        let opened = if entry.is_broken { journal.join("nothing") } else { journal.clone() };
        // The gateway must give up before its clients do.
        let timeout = TIMEOUT.as_secs() * 3 / 4;
        let mut lines = vec![
            format!("\n[servers.{name}]"),
            format!("command = {}", json!(self.fixture.server())),
            format!("args = {}", json!([name, entry.generation.to_string(), era, opened])),
            "expected_tools = ['echo', 'misbehave']".into(),
            format!("startup_timeout = {timeout}"),
            format!("call_timeout = {}", if entry.has_short_timeout { 1 } else { timeout }),
            format!("sandbox.rw = {}", json!([journal])),
            format!("sandbox.ephemeral = {}", slot.is_ephemeral()),
        ];
        // Most are the credential's own, as by default.
        if number == UNSHARED || number % 4 == 1 {
            lines.push(format!("share = {}", number != UNSHARED));
        }
        if number == IDLING {
            lines.push("idle_timeout = '50ms'".into());
        }
        match self.fixture.engine.as_ref().filter(|_| slot.is_on_docker) {
            Some((_, image)) => lines.extend([
                format!("sandbox.image = {}", json!(image)),
                format!("sandbox.ro = {}", json!([self.fixture.server()])),
                format!(
                    "sandbox.user = '{}:{}'",
                    rustix::process::getuid(),
                    rustix::process::getgid()
                ),
            ]),
            None => lines.push("sandbox.backend = 'native'".into()),
        }
        if slot.has_hosts() {
            let Hosts { plain, of_secrets, .. } = self.fixture.hosts;
            lines.extend([
                format!("env.SOAK_TOKEN.env = 'SECRET_{number}'"),
                format!("sandbox.allow_hosts = ['localhost:{plain}']"),
                format!("sandbox.secrets = ['SOAK_TOKEN@localhost:{of_secrets}']"),
            ]);
        }
        Some(lines.join("\n") + "\n")
    }
}
