//! pip's index settings: `PIP_*` variables and `pip.conf`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use mecha_env::HostEnv;
use mecha_sandbox::host::Caller;

use super::layer::{CA_CERT, Layer};
use super::{Read, absolute, system_dirs};
use crate::Result;

/// pip's name for each, and uv's.
const KEYS: [(&str, &str); 8] = [
    ("index-url", "index-url"),
    ("extra-index-url", "extra-index-url"),
    ("find-links", "find-links"),
    ("no-index", "no-index"),
    ("trusted-host", "allow-insecure-host"),
    ("proxy", "http-proxy"),
    ("proxy", "https-proxy"),
    ("cert", CA_CERT),
];

pub(super) fn settings(env: &HostEnv, caller: &Caller, read: Read<'_>) -> Result<Layer> {
    let mut values = BTreeMap::new();
    for path in files(env, caller) {
        values.extend(entries(&read(&path)?.unwrap_or_default()));
    }
    let mut layer = Layer::default();
    for (pips, uvs) in KEYS {
        let variable = env.text(&format!("PIP_{}", pips.to_ascii_uppercase().replace('-', "_")));
        let in_section =
            |section: &str| values.get(&(section.into(), pips.into())).map(|v| v.trim());
        let value = variable.or_else(|| in_section("install")).or_else(|| in_section("global"));
        if let Some(value) = value.filter(|value| !value.is_empty()) {
            layer.set(uvs, value);
        }
    }
    Ok(layer)
}

/// pip's config files, highest precedence last.
fn files(env: &HostEnv, caller: &Caller) -> Vec<PathBuf> {
    let named = absolute(env, "PIP_CONFIG_FILE");
    if named.as_ref().is_some_and(|path| path.as_os_str() == "/dev/null") {
        return Vec::new();
    }
    let mut files: Vec<_> = system_dirs(env).iter().map(|dir| dir.join("pip/pip.conf")).collect();
    files.push("/etc/pip.conf".into());
    match named.filter(|path| path.exists()) {
        Some(path) => files.push(path),
        None => {
            files.extend(caller.home.as_ref().map(|home| home.join(".pip/pip.conf")));
            files.extend(caller.dirs.config_home.as_ref().map(|dir| dir.join("pip/pip.conf")));
        }
    }
    files
}

/// Each value of an INI file, by section and key. An indented line continues a value.
fn entries(text: &str) -> Vec<((String, String), String)> {
    let (mut section, mut entries) = ("", Vec::<((String, String), String)>::new());
    for line in text.lines().filter(|line| !line.trim_start().starts_with(['#', ';'])) {
        if let Some((_, value)) =
            entries.last_mut().filter(|((of, _), _)| of == section && line.starts_with([' ', '\t']))
        {
            value.extend([" ", line.trim()]);
        } else if let Some(name) = line.trim().strip_prefix('[') {
            section = name.trim_end_matches(']');
        } else if let Some((key, value)) = line.split_once(['=', ':']) {
            let key = key.trim().to_ascii_lowercase().replace('_', "-");
            entries.push(((section.into(), key), value.trim().into()));
        }
    }
    entries
}

/// A `pip.conf` with the default index of `layer`.
pub(super) fn config(layer: &Layer) -> String {
    let joined = |key| layer.list(key).collect::<Vec<_>>().join(" ");
    let text = |key| layer.get(key).and_then(toml::Value::as_str).unwrap_or("").to_owned();
    let values = [
        ("index-url", layer.default_index().unwrap_or("").to_owned()),
        ("no-index", layer.get("no-index").map(ToString::to_string).unwrap_or_default()),
        ("find-links", joined("find-links")),
        ("trusted-host", joined("allow-insecure-host")),
        ("proxy", text("https-proxy")),
        ("cert", text(CA_CERT)),
    ];
    let lines = values.iter().filter(|(_, value)| !value.is_empty());
    lines.fold("[global]\n".into(), |all, (key, value)| format!("{all}{key} = {value}\n"))
}
