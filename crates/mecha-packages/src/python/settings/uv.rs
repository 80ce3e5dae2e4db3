//! uv's own settings: a line's flags, `UV_*` variables, and the user's and the system's `uv.toml`.
//!
//! Those that mecha must know, such as indexes, go into a [`Layer`]. uv gets the rest as they are.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use mecha_env::HostEnv;
use mecha_sandbox::host::Caller;
use toml::{Table, Value};

use super::layer::{self, LISTS, Layer, SWITCHES, TEXTS};
use super::{Read, absolute, system_dirs};
use crate::Result;
use crate::context::failure;

/// In the order in which uv queries them.
const INDEXES: [&str; 4] = ["index", "default-index", "extra-index-url", "index-url"];
const ALIASES: [&str; 4] = ["native-tls", "managed-python", "no-managed-python", layer::PYTHON];
/// Each names files of requirements.
pub(super) const REQUIREMENT_FILES: [&str; 3] =
    ["UV_CONSTRAINT", "UV_OVERRIDE", "UV_BUILD_CONSTRAINT"];

fn known_keys() -> Vec<&'static str> {
    [&INDEXES[..], &SWITCHES, &TEXTS, &LISTS, &ALIASES].concat()
}

fn variable_of(key: &str) -> String {
    format!("UV_{}", key.trim_start_matches("allow-").to_ascii_uppercase().replace('-', "_"))
}

pub(super) fn flags(options: &[(String, String)]) -> Layer {
    let mut layer = Layer::default();
    for (flag, value) in options {
        layer.set(flag.trim_start_matches('-'), value);
    }
    layer
}

pub(super) fn variables(env: &HostEnv) -> Layer {
    let mut layer = Layer::default();
    for key in known_keys() {
        if let Some(value) = env.text(&variable_of(key)).filter(|value| !value.is_empty()) {
            layer.set(key, value);
        }
    }
    layer
}

/// The other `UV_*` variables, and over them the line's other flags. Packages can read a variable,
/// so none with an address in it is among them.
pub(super) fn other_variables(
    env: &HostEnv,
    options: &[(String, String)],
) -> BTreeMap<String, String> {
    let known: Vec<String> = known_keys().into_iter().map(variable_of).collect();
    let users = env.iter().map(|(name, value)| (name.to_owned(), value.to_owned()));
    let flags = options.iter().filter_map(|(flag, value)| match flag.strip_prefix("--")? {
        "system-certs" => Some((variable_of("tls-ca-store"), "system".into())),
        key => Some((variable_of(key), value.clone())),
    });
    let is_other = |(name, value): &(String, String)| {
        let key = name.strip_prefix("UV_").map(|key| key.to_ascii_lowercase().replace('_', "-"));
        key.is_some_and(|key| !layer::is_left_out(&key))
            && !(known.contains(name) || REQUIREMENT_FILES.contains(&name.as_str()))
            && !(value.is_empty() || value.contains("://"))
    };
    users.chain(flags).filter(is_other).collect()
}

/// The Python that `uv python pin --global` chose.
pub(super) fn global_python(caller: &Caller, read: Read<'_>) -> Result<Layer> {
    let path = caller.dirs.config_home.as_ref().map(|dir| dir.join("uv/.python-version"));
    let text = path.map(|path| read(&path)).transpose()?.flatten().unwrap_or_default();
    let mut layer = Layer::default();
    let mut lines = text.lines().map(str::trim);
    if let Some(request) = lines.find(|line| !line.is_empty() && !line.starts_with('#')) {
        layer.set(layer::PYTHON, request);
    }
    Ok(layer)
}

/// uv's config files, highest precedence first.
pub(super) fn files(env: &HostEnv, caller: &Caller, read: Read<'_>) -> Result<Vec<Layer>> {
    let in_dir = |dir: PathBuf| dir.join("uv/uv.toml");
    let system =
        system_dirs(env).into_iter().chain(["/etc".into()]).map(in_dir).find(|path| path.is_file());
    let paths = match absolute(env, "UV_CONFIG_FILE") {
        Some(path) => [Some(path), None],
        None => [caller.dirs.config_home.clone().map(in_dir), system],
    };
    let texts =
        paths.into_iter().flatten().filter_map(|path| Some((read(&path).transpose()?, path)));
    texts.map(|(text, path)| file(&text?, &path)).collect()
}

fn file(text: &str, path: &Path) -> Result<Layer> {
    // The parser's error quotes the line, which may hold a password.
    let table: Table = text.parse().map_err(|_| failure(format!("{path:?} is not valid TOML")))?;
    let (mut layer, base) = (Layer::default(), path.parent());
    let items = |key| match table.get(key) {
        Some(Value::Array(items)) => items.iter().collect(),
        other => Vec::from_iter(other),
    };
    for index in items("index").into_iter().filter_map(Value::as_table) {
        layer.add_index(index.clone(), base);
    }
    for key in ["extra-index-url", "index-url", "find-links"] {
        let locations =
            items(key).into_iter().filter_map(|item| layer::location(item.as_str()?, base));
        locations.for_each(|location| layer.set(key, &location));
    }
    for (key, value) in &table {
        let is_done = INDEXES.contains(&key.as_str()) || key == "find-links";
        let is_ours = [layer::PYTHON, layer::CA_CERT].contains(&key.as_str());
        if !(is_done || is_ours || layer::is_left_out(key)) {
            layer.put(if key == "native-tls" { "system-certs" } else { key }, value.clone());
        }
    }
    Ok(layer)
}
