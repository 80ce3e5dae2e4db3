//! uv's own settings: a line's flags, `UV_*` variables, and the user's and the system's `uv.toml`.

use std::path::{Path, PathBuf};

use mecha_env::HostEnv;
use mecha_sandbox::host::Caller;
use toml::{Table, Value};

use super::layer::{self, LISTS, Layer, OTHERS, SWITCHES, TEXTS};
use super::{Read, absolute, system_dirs};
use crate::Result;
use crate::context::failure;

/// In the order in which uv queries them.
const INDEXES: [&str; 4] = ["index", "default-index", "extra-index-url", "index-url"];
const ALIASES: [&str; 4] = ["native-tls", "managed-python", "no-managed-python", layer::PYTHON];

pub(super) fn flags(options: &[(String, String)]) -> Layer {
    let mut layer = Layer::default();
    for (flag, value) in options {
        layer.set(flag.trim_start_matches('-'), value);
    }
    layer
}

pub(super) fn variables(env: &HostEnv) -> Layer {
    let mut layer = Layer::default();
    for key in [&INDEXES[..], &SWITCHES, &TEXTS, &LISTS, &ALIASES].concat() {
        let name = key.trim_start_matches("allow-").to_ascii_uppercase().replace('-', "_");
        if let Some(value) = env.text(&format!("UV_{name}")).filter(|value| !value.is_empty()) {
            layer.set(key, value);
        }
    }
    layer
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
    for key in [&SWITCHES[..], &TEXTS, &LISTS, &OTHERS].concat() {
        if let Some(value) = table.get(key).filter(|_| key != "find-links") {
            layer.put(key, value.clone());
        }
    }
    if let Some(value) = table.get("native-tls") {
        layer.put("system-certs", value.clone());
    }
    Ok(layer)
}
