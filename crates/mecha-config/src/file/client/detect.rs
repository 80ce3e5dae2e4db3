//! Telling a file's format by its content.

use super::Dialect;
use crate::file::tree::{Node, Value};

/// Keys of an `mcpServers` entry that identify its client. It matters for these two clients only,
/// since `url`, `timeout` and `$` mean something else to them.
const GEMINI_KEYS: &[&str] = &["httpUrl", "includeTools", "excludeTools"];
const CLINE_KEYS: &[&str] = &["autoApprove", "transportType"];
const OTHER_KEYS: &[&str] = &["serverUrl", "envFile", "credentialSource"];

pub(super) fn toml(root: &Node) -> Dialect {
    match (root.get("mcp_servers"), root.get("servers")) {
        (Some(_), None) => Dialect::Codex,
        _ => Dialect::Mecha,
    }
}

/// `None` if the file holds servers under no known key.
pub(super) fn json(root: &Node) -> Option<Dialect> {
    let has = |key| root.get(key).is_some();
    let mut projects = root.get("projects").into_iter().flat_map(Node::children);
    if projects.any(|project| project.get("mcpServers").is_some()) {
        Some(Dialect::ClaudeCode)
    } else if let Some(servers) = root.get("mcpServers") {
        Some(of_mcp_servers(root, servers))
    } else if has("context_servers") {
        Some(Dialect::Zed)
    } else if has("servers") || is_editor_settings(root) {
        Some(Dialect::VsCode)
    } else {
        has("mcp").then_some(Dialect::Opencode)
    }
}

/// VS Code's `settings.json` has `mcp.servers`, as opencode 2 has, with entries of another shape.
fn is_editor_settings(root: &Node) -> bool {
    let is_its_entry = |entry: &Node| {
        let kind = entry.get("type").and_then(|it| it.text().ok());
        let is_list = entry.get("command").is_some_and(|it| matches!(it.value, Value::List(_)));
        matches!(entry.value, Value::Table(_)) && !is_list && kind != Some("remote")
    };
    let servers = root.get("mcp").and_then(|mcp| mcp.get("servers"));
    servers.is_some_and(|servers| servers.children().iter().all(is_its_entry))
}

/// A file with the keys of several clients is read as a plain one.
fn of_mcp_servers(root: &Node, servers: &Node) -> Dialect {
    let entries = || servers.children().iter();
    let has = |keys: &[&str]| entries().any(|entry| entry.first_of(keys).is_some());
    let filter = root.get("mcp").and_then(|mcp| mcp.first_of(&["allowed", "excluded"]));
    let mut types = entries().filter_map(|entry| entry.get("type")?.text().ok());
    let gemini = has(GEMINI_KEYS) || filter.is_some();
    let is_nested = |entry: &Node| entry.get("transport").and_then(|it| it.get("type")).is_some();
    let cline =
        has(CLINE_KEYS) || entries().any(is_nested) || types.any(|name| name == "streamableHttp");
    match (gemini, cline, has(OTHER_KEYS)) {
        (true, false, false) => Dialect::Gemini,
        (false, true, false) => Dialect::Cline,
        _ => Dialect::Plain,
    }
}
