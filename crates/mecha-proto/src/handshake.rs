//! What a server says of itself, and the revision that it chose.

use serde_json::value::RawValue;

use crate::{Fault, Object, Revision, json, meta};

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

/// Reads the result of `initialize` or of `server/discover`. It is a fault if that leaves no
/// revision that is spoken here.
pub fn parse_server_info(result: Box<RawValue>) -> Result<ServerInfo, Fault> {
    let names = ["protocolVersion", "supportedVersions", "serverInfo", "instructions", "_meta"];
    let [chosen, supported, info, instructions, tags] = json::lenient(Some(&result), names);
    let revision = match (chosen.map(with_handshake), supported.and_then(json::strings)) {
        (None | Some(Err(_)), Some(supported)) => {
            Some(crate::revision::choose_stateless(supported)?)
        }
        (chosen, _) => chosen.transpose()?,
    };
    let [tagged] = json::lenient(tags, [meta::SERVER_INFO]);
    let [name, version] = json::lenient(info.or(tagged), ["name", "version"]).map(json::string);
    Ok(ServerInfo {
        name,
        version,
        revision,
        instructions: json::string(instructions),
        raw: result,
    })
}

impl ServerInfo {
    /// Whether a stateless revision is spoken with it.
    pub fn is_stateless(&self) -> bool {
        self.revision.as_ref().is_some_and(Revision::is_stateless)
    }

    /// Takes out its instructions, in any spelling.
    pub fn remove_instructions(&mut self) {
        let mut result = Object::parse(&self.raw).unwrap_or_default();
        result.remove("instructions");
        crate::spelling::remove_lookalikes(&mut result, "instructions");
        (self.instructions, self.raw) = (None, result.to_raw());
    }

    /// What it would have said if it had only tools and their tasks, and no instructions.
    #[must_use]
    pub fn for_tools_alone(&self) -> Self {
        let (mut info, mut kept) = (self.clone(), Object::default());
        for (name, value) in self.capabilities().iter() {
            if matches!(name, "tools" | "tasks" | "extensions") {
                kept.set(name, value);
            }
        }
        let mut result = Object::parse(&self.raw).unwrap_or_default();
        result.set("capabilities", &kept);
        info.raw = result.to_raw();
        info.remove_instructions();
        info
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
    let mut known = crate::revision::WITH_HANDSHAKE.into_iter().chain([crate::revision::DRAFT]);
    known.find(|known| known.as_str() == name).ok_or_else(|| Fault::Revision(name.into_owned()))
}
