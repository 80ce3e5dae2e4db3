//! What a server says of itself, and the revision that it chose.

use std::borrow::Cow;
use std::fmt;

use serde_json::value::RawValue;

use crate::{Fault, json};

/// A revision of the protocol, named by its date. The set is open, and later ones sort later.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Revision(Cow<'static, str>);

impl Revision {
    /// The revisions that are spoken after `initialize`, oldest first.
    pub const WITH_HANDSHAKE: [Self; 4] = [
        Self(Cow::Borrowed("2024-11-05")),
        Self(Cow::Borrowed("2025-03-26")),
        Self(Cow::Borrowed("2025-06-18")),
        Self::NEWEST_WITH_HANDSHAKE,
    ];

    pub(crate) const NEWEST_WITH_HANDSHAKE: Self = Self(Cow::Borrowed("2025-11-25"));

    /// The revision's date, as in `2025-11-25`.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Revision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// What a server says of itself. It may leave out any of it, and none of it is checked.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ServerInfo {
    /// Its name.
    pub name: Option<String>,
    /// Its version.
    pub version: Option<String>,
    /// The revision that it chose.
    pub revision: Option<Revision>,
    /// How it wants to be used, in words for a model.
    pub instructions: Option<String>,
    raw: Box<RawValue>,
}

impl ServerInfo {
    /// Reads the result of `initialize`. A revision that is not spoken here is a fault.
    pub fn parse(result: Box<RawValue>) -> Result<Self, Fault> {
        let [revision, info, instructions] =
            json::lenient(Some(&result), ["protocolVersion", "serverInfo", "instructions"]);
        let [name, version] = json::lenient(info, ["name", "version"]).map(json::string);
        let revision = revision.map(spoken).transpose()?;
        Ok(Self { name, version, revision, instructions: json::string(instructions), raw: result })
    }

    /// Whether it declared a capability, such as `tools`.
    pub fn declares(&self, capability: &str) -> bool {
        let [capabilities] = json::lenient(Some(&self.raw), ["capabilities"]);
        json::lenient(capabilities, [capability])[0].is_some()
    }

    /// The result of `initialize`, as the server sent it.
    pub fn raw(&self) -> &RawValue {
        &self.raw
    }
}

fn spoken(raw: &RawValue) -> Result<Revision, Fault> {
    let name = json::text(raw).unwrap_or(raw.get().into());
    let known = Revision::WITH_HANDSHAKE.into_iter().find(|known| known.0 == name);
    known.ok_or_else(|| Fault::Revision(name.into_owned()))
}
