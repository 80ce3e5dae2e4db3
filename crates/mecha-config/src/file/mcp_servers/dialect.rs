//! Marks of a client's own dialect. Read as plain `mcpServers`, such a file would lose a filter, a
//! variable or its servers without a word, so it is refused.

use crate::ConfigError;
use crate::file::Result;
use crate::file::tree::Node;

/// Where other clients keep their servers.
const CONTAINERS: [(&str, &str); 4] = [
    ("servers", "VS Code's format"),
    ("context_servers", "Zed's format"),
    ("mcp", "opencode's or VS Code's settings format"),
    ("projects", "Claude Code's per-project format"),
];

/// Keys of an entry that would be unsafe to ignore, and what to write in their place.
const REPLACED: [(&str, &str); 8] = [
    ("httpUrl", "url"),
    ("serverUrl", "url"),
    ("headersHelper", "headers"),
    ("includeTools", "enabledTools"),
    ("enabled_tools", "enabledTools"),
    ("excludeTools", "disabledTools"),
    ("disabled_tools", "disabledTools"),
    ("envFile", "env"),
];

pub(super) fn check_file(root: &Node) -> Result<()> {
    if root.get("mcpServers").is_some() {
        let filter = root.get("mcp").and_then(|mcp| mcp.get("allowed").or(mcp.get("excluded")));
        return filter.map_or(Ok(()), |filter| {
            let feature = format!("Gemini CLI's filter of servers ({} in `mcp`)", filter.name());
            Err(ConfigError::unsupported(filter.line, feature)
                .with_help("mark the servers to leave out with `\"disabled\": true`"))
        });
    }
    match CONTAINERS.iter().find_map(|(key, format)| Some((root.get(key)?, format))) {
        Some((node, format)) => {
            Err(ConfigError::unsupported(node.line, format!("{format} ({})", node.name()))
                .with_help("list the servers in a mecha.toml, or under a top-level `mcpServers`"))
        }
        None => Ok(()),
    }
}

pub(super) fn check_entry(entry: &Node) -> Result<()> {
    match REPLACED.iter().find_map(|(key, ours)| Some((entry.get(key)?, ours))) {
        Some((node, ours)) => Err(ConfigError::unsupported(node.line, node.name())
            .with_help(format!("use `{ours}` in its place"))),
        None => Ok(()),
    }
}

/// The name of the placeholder that `inside`, the text between `${` and `}`, is to an editor.
pub(super) fn editor_placeholder(inside: &str) -> Option<&'static str> {
    let whole = ["workspaceFolder", "workspaceFolderBasename", "userHome", "pathSeparator", "/"];
    let prefixes = ["input:", "config:", "command:", "file:", "workspaceFolder:"];
    let prefix = || prefixes.into_iter().find(|prefix| inside.starts_with(prefix));
    whole.into_iter().find(|name| inside == *name).or_else(prefix)
}
