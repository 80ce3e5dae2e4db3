//! What a server says of itself, and the revision that it chose.

use std::borrow::Cow;
use std::fmt;

use serde_json::value::RawValue;

use crate::{Fault, Object, json, meta};

/// A revision of the protocol, named by its date. The set is open, and later ones sort later.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Revision(Cow<'static, str>);

impl Revision {
    /// The revisions that are spoken after `initialize`, oldest first.
    #[doc(hidden)]
    pub const WITH_HANDSHAKE: [Self; 4] = [
        Self(Cow::Borrowed("2024-11-05")),
        Self(Cow::Borrowed("2025-03-26")),
        Self(Cow::Borrowed("2025-06-18")),
        Self::NEWEST_WITH_HANDSHAKE,
    ];

    pub(crate) const NEWEST_WITH_HANDSHAKE: Self = Self(Cow::Borrowed("2025-11-25"));

    /// The first revision in which each request stands alone.
    #[doc(hidden)]
    pub const V2026_07_28: Self = Self(Cow::Borrowed("2026-07-28"));

    /// The stateless revisions that are spoken, oldest first.
    #[doc(hidden)]
    pub const STATELESS: [Self; 1] = [Self::V2026_07_28];

    /// The revision of this name, if it is spoken here, in either era.
    #[doc(hidden)]
    pub fn spoken(name: &str) -> Option<Self> {
        Self::WITH_HANDSHAKE.into_iter().chain(Self::STATELESS).find(|known| known.0 == name)
    }

    /// The newest stateless revision that is spoken here and by a server that supports these.
    #[doc(hidden)]
    pub fn choose_stateless(supported: Vec<String>) -> Result<Self, Fault> {
        let shared = supported.iter().filter_map(|name| Self::spoken(name));
        shared.filter(Self::is_stateless).max().ok_or(Fault::NoRevision(supported))
    }

    /// Whether it has no handshake, so that each request names its revision and capabilities.
    pub fn is_stateless(&self) -> bool {
        *self >= Self::V2026_07_28
    }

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
    /// The revision that is spoken with it. Only a server of the older era may leave it open.
    pub revision: Option<Revision>,
    /// How it wants to be used, in words for a model.
    pub instructions: Option<String>,
    raw: Box<RawValue>,
}

impl ServerInfo {
    /// Reads the result of `initialize` or of `server/discover`. It is a fault if that leaves no
    /// revision that is spoken here.
    #[doc(hidden)]
    pub fn parse(result: Box<RawValue>) -> Result<Self, Fault> {
        let names = ["protocolVersion", "supportedVersions", "serverInfo", "instructions", "_meta"];
        let [chosen, supported, info, instructions, tags] = json::lenient(Some(&result), names);
        let revision = match (chosen.map(with_handshake), supported.and_then(json::strings)) {
            (None | Some(Err(_)), Some(supported)) => Some(Revision::choose_stateless(supported)?),
            (chosen, _) => chosen.transpose()?,
        };
        let [tagged] = json::lenient(tags, [meta::SERVER_INFO]);
        let [name, version] = json::lenient(info.or(tagged), ["name", "version"]).map(json::string);
        Ok(Self { name, version, revision, instructions: json::string(instructions), raw: result })
    }

    /// Whether a stateless revision is spoken with it.
    pub fn is_stateless(&self) -> bool {
        self.revision.as_ref().is_some_and(Revision::is_stateless)
    }

    /// The capabilities that it declared.
    pub fn capabilities(&self) -> Object {
        let [capabilities] = json::lenient(Some(&self.raw), ["capabilities"]);
        capabilities.and_then(Object::parse).unwrap_or_default()
    }

    /// Whether it declared a capability, such as `tools`.
    pub fn declares(&self, capability: &str) -> bool {
        let [capabilities] = json::lenient(Some(&self.raw), ["capabilities"]);
        json::lenient(capabilities, [capability])[0].is_some()
    }

    /// The result of `initialize` or `server/discover`, as the server sent it.
    pub fn raw(&self) -> &RawValue {
        &self.raw
    }
}

fn with_handshake(raw: &RawValue) -> Result<Revision, Fault> {
    let name = json::text(raw).unwrap_or(raw.get().into());
    let known = Revision::WITH_HANDSHAKE.into_iter().find(|known| known.0 == name);
    known.ok_or_else(|| Fault::Revision(name.into_owned()))
}
