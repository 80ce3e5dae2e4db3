//! mise: `ROOT/installs/TOOL/VERSION/bin/NAME`. Every shim is a link to mise itself.

use std::collections::BTreeSet;
use std::path::PathBuf;

use toml::Value;

use super::{Choice, MAX_SELECTED, Shim, from_variable, installed, tool_versions};
use crate::read;
use crate::trace::Trace;

/// In each directory, the first wins.
const FILES: &[&str] = &[
    ".mise.local.toml",
    "mise.local.toml",
    ".mise.toml",
    "mise.toml",
    ".mise/config.toml",
    "mise/config.toml",
    ".config/mise.toml",
    ".config/mise/config.toml",
    ".tool-versions",
];

pub(super) fn choose(trace: &mut Trace<'_>, shim: &Shim<'_>) -> Choice {
    let mut decided = BTreeSet::new();
    files(trace).into_iter().find_map(|file| {
        let (text, origin) = trace.settings(&file)?;
        let is_toml = read::name(&file).ends_with(".toml");
        let tools = if is_toml { toml_tools(&text) } else { tool_versions(&text) };
        let target = tools.into_iter().find_map(|(tool, versions)| {
            let tool = directory_name(&tool);
            let versions = from_variable(trace, "MISE", &tool).unwrap_or(versions);
            let installs = shim.root.join("installs").join(&tool);
            decided.insert(tool).then_some(())?;
            let find = |version: &String| {
                installed(&installs, version.trim_start_matches("prefix:"), shim.name)
            };
            versions.iter().find_map(find)
        })?;
        Some((target, origin))
    })
}

/// The nearest first, and the user's global ones last.
fn files(trace: &Trace<'_>) -> Vec<PathBuf> {
    let query = trace.query;
    let variable = |name| query.host.get(name).map(PathBuf::from).filter(|p| p.is_absolute());
    let global = [
        variable("MISE_GLOBAL_CONFIG_FILE"),
        variable("MISE_CONFIG_DIR").map(|dir| dir.join("config.toml")),
        variable("XDG_CONFIG_HOME").map(|dir| dir.join("mise/config.toml")),
        query.home.map(|home| home.join(".config/mise/config.toml")),
        query.home.map(|home| home.join(".tool-versions")),
    ];
    let local = query.cwd.ancestors().flat_map(|dir| FILES.iter().map(|file| dir.join(file)));
    local.chain(global.into_iter().flatten()).collect()
}

fn toml_tools(text: &str) -> Vec<(String, Vec<String>)> {
    let version = |value: &Value| value.get("version").unwrap_or(value).as_str().map(str::to_owned);
    let versions = |value: &Value| match value.as_array() {
        Some(list) => list.iter().take(MAX_SELECTED).filter_map(version).collect(),
        None => version(value).into_iter().collect(),
    };
    let config: toml::Table = text.parse().unwrap_or_default();
    let tools = config.get("tools").and_then(Value::as_table).into_iter().flatten();
    tools.take(MAX_SELECTED).map(|(tool, value)| (tool.clone(), versions(value))).collect()
}

/// `npm:@scope/name` is installed as `npm-scope-name`.
fn directory_name(tool: &str) -> String {
    let tool = match tool.trim_start_matches("core:") {
        "nodejs" => "node",
        "golang" => "go",
        other => other,
    };
    let words = tool.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("-").to_lowercase()
}
