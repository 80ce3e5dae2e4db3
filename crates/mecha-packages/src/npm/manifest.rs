//! The fields that are needed from a package's `package.json`.

use std::collections::BTreeMap;
use std::path::Path;

use mecha_state::untrusted::{self, Follow};
use serde_json::Value;

pub(super) struct Manifest(Value);

impl Manifest {
    /// Reads the manifest in a directory, following no link.
    pub(super) fn read(dir: &Path) -> Option<Self> {
        let bytes =
            untrusted::read(&dir.join("package.json"), Follow::None, untrusted::MAX_BYTES).ok()?;
        Self::parse(&bytes)
    }

    pub(super) fn parse(bytes: &[u8]) -> Option<Self> {
        serde_json::from_slice(bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes)).ok().map(Self)
    }

    pub(super) fn name(&self) -> &str {
        self.0["name"].as_str().unwrap_or_default()
    }

    pub(super) fn version(&self) -> &str {
        self.0["version"].as_str().unwrap_or_default()
    }

    pub(super) fn dependencies(&self) -> impl Iterator<Item = &String> {
        self.0["dependencies"].as_object().into_iter().flat_map(|map| map.keys())
    }

    /// The command that npx would run: the only one, or else the one named as the package is.
    pub(super) fn command(&self) -> Option<&str> {
        let own = last_part(self.name());
        let commands: BTreeMap<&str, &str> = match &self.0["bin"] {
            Value::String(file) => [(own, file.as_str())].into(),
            Value::Array(files) => {
                files.iter().filter_map(Value::as_str).map(|file| (last_part(file), file)).collect()
            }
            Value::Object(map) => map
                .iter()
                .filter_map(|(name, file)| {
                    Some((last_part(name), file.as_str()?.trim_start_matches("./")))
                })
                .collect(),
            _ => return None,
        };
        let (&first, file) = commands.first_key_value()?;
        let only = commands.values().all(|other| other == file).then_some(first);
        let chosen = if commands.contains_key(own) { Some(own) } else { only };
        chosen.filter(|name| !matches!(*name, "" | "." | ".."))
    }
}

/// npm keeps only this much of a command's name.
fn last_part(name: &str) -> &str {
    name.rsplit(['/', '\\', ':']).next().unwrap_or(name)
}
