//! One source's settings, in the terms of `uv.toml`.

use std::path::Path;

use mecha_env::HostEnv;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use toml::{Table, Value};

use super::spec;

pub(super) const SWITCHES: [&str; 5] =
    ["no-index", "no-build", "no-sources", "offline", "system-certs"];
pub(super) const TEXTS: [&str; 12] = [
    "prerelease",
    "resolution",
    "exclude-newer",
    "index-strategy",
    "python-preference",
    "python-downloads",
    "python-install-mirror",
    "python-downloads-json-url",
    "pypy-install-mirror",
    "http-proxy",
    "https-proxy",
    "fork-strategy",
];
pub(super) const LISTS: [&str; 5] =
    ["find-links", "allow-insecure-host", "no-binary-package", "no-build-package", "no-proxy"];
/// What mecha decides itself: where packages go, and how sources are built. Each is a key of
/// `uv.toml` or the name of a variable, and `X*` stands for all that start with `X`.
const LEFT_OUT: &str = "cache-dir compile-bytecode config-file env-file extra-build-* isolated \
    keyring-provider link-mode no-binary no-build-isolation* no-cache no-config no-verify-hashes \
    pip project required-version working-dir";
/// Two settings that `uv.toml` has no key for.
pub(super) const PYTHON: &str = "python";
pub(super) const CA_CERT: &str = "cert";

#[derive(Clone, Default)]
pub(super) struct Layer {
    values: Table,
    /// In the order in which uv queries them.
    indexes: Vec<Table>,
}

impl Layer {
    pub(super) fn get(&self, key: &str) -> Option<&Value> {
        self.values.get(key)
    }

    pub(super) fn remove(&mut self, key: &str) {
        self.values.remove(key);
    }

    /// Takes a setting as a flag or a variable spells it. One that is not known is left out.
    pub(super) fn set(&mut self, key: &str, value: &str) {
        let is_on =
            !["0", "false", "no", "off", "n", "f"].contains(&value.to_ascii_lowercase().as_str());
        match key {
            "default-index" | "index-url" | "index" | "extra-index-url" => {
                let is_default = matches!(key, "default-index" | "index-url");
                for word in value.split_whitespace() {
                    let named = word.split_once('=').filter(|(name, _)| spec::is_name(name));
                    let mut index = Table::new();
                    index.extend(named.map(|(name, _)| ("name".into(), name.into())));
                    index.insert("url".into(), named.map_or(word, |(_, url)| url).into());
                    index.insert("default".into(), is_default.into());
                    self.add_index(index, None);
                }
            }
            "find-links" => {
                let words = value.split([' ', '\n', ',']).filter_map(|word| location(word, None));
                self.put(key, words.collect::<Vec<_>>().into());
            }
            "pre" if is_on => self.set("prerelease", "allow"),
            "managed-python" if is_on => self.set("python-preference", "only-managed"),
            "no-managed-python" if is_on => self.set("python-preference", "only-system"),
            "no-python-downloads" => self.set("python-downloads", "never"),
            "constraint-dependencies" | "override-dependencies" => {
                self.put(key, vec![value].into())
            }
            "native-tls" => self.set("system-certs", value),
            _ if SWITCHES.contains(&key) => self.put(key, is_on.into()),
            _ if LISTS.contains(&key) => {
                self.put(key, value.split_whitespace().collect::<Vec<_>>().into())
            }
            _ if TEXTS.contains(&key) || [PYTHON, CA_CERT].contains(&key) => {
                self.put(key, value.into())
            }
            _ => {}
        }
    }

    /// Appends to a list, and adds the keys that a table lacks. Otherwise the first value wins.
    pub(super) fn put(&mut self, key: &str, value: Value) {
        match (self.values.get_mut(key), value) {
            (Some(_), _) if key == "tls-ca-store" => {}
            (Some(Value::Array(list)), Value::Array(more)) => list.extend(more),
            (Some(Value::Table(table)), Value::Table(mut lower)) => {
                lower.extend(std::mem::take(table));
                *table = lower;
            }
            (Some(_), _) => {}
            (None, value) => _ = self.values.insert(key.into(), value),
        }
    }

    /// Adds an index, unless an earlier one has its name or is the default too.
    pub(super) fn add_index(&mut self, mut index: Table, base: Option<&Path>) {
        let Some(url) = url(&index).and_then(|url| location(url, base)) else { return };
        index.insert("url".into(), url.into());
        let clashes = |other: &Table| {
            (is_default(&index) && is_default(other))
                || (index.contains_key("name") && index.get("name") == other.get("name"))
        };
        if !self.indexes.iter().any(clashes) {
            self.indexes.push(index);
        }
    }

    /// Merges in a layer of lower precedence.
    pub(super) fn add(&mut self, lower: Self) {
        lower.values.into_iter().for_each(|(key, value)| self.put(&key, value));
        lower.indexes.into_iter().for_each(|index| self.add_index(index, None));
    }

    pub(super) fn has_index(&self) -> bool {
        !self.indexes.is_empty() || self.values.contains_key("no-index")
    }

    pub(super) fn clear_indexes(&mut self) {
        self.indexes.clear();
        self.remove("no-index");
    }

    pub(super) fn default_index(&self) -> Option<&str> {
        self.indexes.iter().find(|index| is_default(index)).and_then(url)
    }

    pub(super) fn list(&self, key: &str) -> impl Iterator<Item = &str> {
        self.get(key).and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str)
    }

    /// Every URL and path that packages or interpreters come from or through.
    pub(super) fn locations(&self) -> impl Iterator<Item = &str> {
        let texts =
            self.values.values().filter_map(Value::as_str).filter(|text| text.contains("://"));
        self.indexes.iter().filter_map(url).chain(self.list("find-links")).chain(texts)
    }

    /// Puts `UV_INDEX_NAME_USERNAME` and `_PASSWORD` into each named index. Returns the passwords.
    pub(super) fn add_credentials(&mut self, env: &HostEnv) -> Vec<String> {
        let add_credentials = |index: &mut Table| {
            let name = index.get("name")?.as_str()?.to_ascii_uppercase().replace(['-', '.'], "_");
            let [user, password] =
                ["USERNAME", "PASSWORD"].map(|part| env.text(&format!("UV_INDEX_{name}_{part}")));
            let (scheme, rest) =
                url(index).filter(|_| user.or(password).is_some())?.split_once("://")?;
            let host = rest.split('/').next()?.rfind('@').map_or(0, |at| at + 1);
            let [user, encoded] = [user, password].map(|part| encode(part.unwrap_or("")));
            let url = format!("{scheme}://{user}:{encoded}@{}", &rest[host..]);
            index.insert("url".into(), url.into());
            password.map(str::to_owned)
        };
        self.indexes.iter_mut().filter_map(add_credentials).collect()
    }

    pub(super) fn to_uv(&self) -> Table {
        let mut table = self.values.clone();
        table.retain(|key, _| ![PYTHON, CA_CERT].contains(&key));
        table.insert("index".into(), self.indexes.clone().into());
        table
    }
}

pub(super) fn is_left_out(key: &str) -> bool {
    let fits = |entry: &str| entry.strip_suffix('*').map_or(entry == key, |it| key.starts_with(it));
    LEFT_OUT.split(' ').any(fits)
}

/// A URL as it is, or a path that exists, from `base` if it is relative.
pub(super) fn location(text: &str, base: Option<&Path>) -> Option<String> {
    if text.contains("://") {
        return Some(text.into());
    }
    let path = base.map_or(text.into(), |base| base.join(text));
    (path.is_absolute() && path.exists()).then(|| path.to_string_lossy().into_owned())
}

fn url(index: &Table) -> Option<&str> {
    index.get("url")?.as_str()
}

fn is_default(index: &Table) -> bool {
    index.get("default").and_then(Value::as_bool) == Some(true)
}

/// Percent-encodes one part of a URL.
pub(in super::super) fn encode(text: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    utf8_percent_encode(text, ESCAPED).to_string()
}
