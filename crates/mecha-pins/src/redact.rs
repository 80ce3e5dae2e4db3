//! Keeps secrets, and this machine's paths, out of a pin, though a tool may repeat them.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use mecha_config::{Json, McpServerConfig, ToolForm};
use mecha_env::Redactor;

use super::form;

/// A shorter value cannot be told from ordinary words.
const MIN_SECRET_BYTES: usize = 4;

/// Withholds from a pin what must not be committed.
pub struct PinRedactor(pub(super) Vec<Redactor>);

impl PinRedactor {
    /// For a server that is given `secrets`, and works in `workspace`.
    pub fn new(server: &McpServerConfig, secrets: &[&OsStr], workspace: Option<&Path>) -> Self {
        let home = std::env::home_dir();
        let project = server.origin.as_deref().and_then(Path::parent);
        let places = [home.as_deref(), project, workspace].into_iter().flatten();
        let (mut values, mut flags) = (Redactor::default(), Redactor::default());
        for value in secrets.iter().copied().chain(places.map(Path::as_os_str)) {
            if value.as_bytes().trim_ascii().len() >= MIN_SECRET_BYTES {
                values.add(value.as_bytes());
            }
        }
        flags.add_arguments(&server.args);
        Self(vec![values, flags.without_short()])
    }

    /// Also withholds what `redactor` finds.
    pub fn add(&mut self, redactor: Redactor) {
        self.0.push(redactor.without_short());
    }

    /// The same form, or else one that is redacted and has the hash of the whole.
    pub(super) fn apply(&self, form: ToolForm) -> ToolForm {
        match self.json(&form.definition) {
            definition if definition == form.definition => form,
            definition => ToolForm { definition, sha256: Some(form::fingerprint(&form)) },
        }
    }

    fn json(&self, json: &Json) -> Json {
        match json {
            Json::Text(text) => Json::Text(self.text(text)),
            Json::Number(number) if self.text(number) != *number => Json::Text(self.text(number)),
            Json::List(items) => Json::List(items.iter().map(|item| self.json(item)).collect()),
            Json::Object(fields) => {
                Json::object(fields.iter().map(|(key, value)| (self.text(key), self.json(value))))
            }
            other => other.clone(),
        }
    }

    /// Quoting also flattens white space, so it is kept only where it found something.
    fn text(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, redactor| {
            let quoted = redactor.quote(&text, usize::MAX);
            if quoted == Redactor::default().quote(&text, usize::MAX) { text } else { quoted }
        })
    }
}
