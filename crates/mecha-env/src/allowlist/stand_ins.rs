//! Variables of which a child gets only a stand-in.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use super::{ChildEnv, EnvError, HostEnv, Source, expose, to_secret};

impl ChildEnv {
    /// Takes the value of `name` away from the child: the one that it was granted, or else the
    /// host's. The variable is empty until [`give_stand_ins`](Self::give_stand_ins), and the value
    /// is still redacted.
    pub fn withhold(&mut self, name: &str, host: &HostEnv) -> Result<(), EnvError> {
        let value = match self.variables.get(name) {
            Some((_, Source::StandIn)) => return Ok(()),
            Some((value, Source::Host(_) | Source::Literal)) => Some(expose(value)),
            _ => host.get(name),
        };
        let unset = || EnvError::Unset { name: name.to_owned(), host: name.to_owned() };
        let value = to_secret(value.ok_or_else(unset)?);
        self.expanded.push((Some(name.to_owned()), value));
        self.set(name, OsStr::new(""), Source::StandIn)
    }

    /// The real value of a variable that was withheld.
    pub fn withheld(&self, name: &str) -> Option<&OsStr> {
        self.variables.get(name).filter(|(_, source)| *source == Source::StandIn)?;
        let found = self.expanded.iter().rfind(|(known, _)| known.as_deref() == Some(name));
        found.map(|(_, value)| expose(value))
    }

    /// Sets each variable to what `scrub` makes of its value, which for one that was withheld is the
    /// real value. Another variable may hold a copy of that.
    pub fn give_stand_ins(&mut self, scrub: impl Fn(&[u8]) -> Vec<u8>) {
        let scrubbed = self.expose().map(|(name, value)| {
            to_secret(OsStr::from_bytes(&scrub(self.withheld(name).unwrap_or(value).as_bytes())))
        });
        let scrubbed: Vec<_> = scrubbed.collect();
        for ((value, _), new) in self.variables.values_mut().zip(scrubbed) {
            *value = new;
        }
    }

    /// Sets a variable that the sandbox needs, even if the user named it. What it was granted as is
    /// still redacted.
    pub fn impose(
        &mut self,
        name: &str,
        value: &OsStr,
        reason: &'static str,
    ) -> Result<(), EnvError> {
        if let Some((granted, Source::Host(_) | Source::Literal)) = self.variables.remove(name) {
            self.expanded.push((Some(name.to_owned()), granted));
        }
        self.set(name, value, Source::Sandbox(reason))
    }
}
