//! An entry's filters of tools. They only take away, so every client's spelling holds in every file.

use std::collections::BTreeSet;

use super::Dialect;
use crate::file::Result;
use crate::file::tree::{Node, Value};
use crate::{ConfigError, McpServerConfig};

pub(super) fn filter(
    entry: &Node,
    root: &Node,
    dialect: Dialect,
    server: &mut McpServerConfig,
) -> Result<()> {
    for field in entry.present()? {
        match field.key.as_str() {
            "enabledTools" | "enabled_tools" => keep_only(server, field.list(Node::string)?),
            "includeTools" => keep_only(server, field.list(without_arguments)?),
            "disabledTools" | "disabled_tools" | "excludeTools" => {
                server.disabled_tools.extend(field.list(Node::string)?);
            }
            _ => {}
        }
    }
    if dialect == Dialect::Opencode { by_rules(root, server) } else { Ok(()) }
}

fn keep_only(server: &mut McpServerConfig, mut names: Vec<String>) {
    if let Some(earlier) = server.enabled_tools.take() {
        let earlier = BTreeSet::from_iter(earlier);
        names.retain(|name| earlier.contains(name));
    }
    server.enabled_tools = Some(names);
}

/// Gemini CLI takes `name(...)` for `name`.
fn without_arguments(item: &Node) -> Result<String> {
    Ok(item.text()?.split('(').next().unwrap_or_default().to_owned())
}

/// opencode's `tools` and `permission` hold patterns of `SERVER_TOOL`, and the last match counts.
fn by_rules(root: &Node, server: &mut McpServerConfig) -> Result<()> {
    let legal = |c: char| c.is_ascii_alphanumeric() || c == '-';
    let prefix = server.name.replace(|c| !legal(c), "_") + "_";
    let (mut others_allowed, mut exceptions) = (true, BTreeSet::new());
    for (pattern, rule) in rules(root)? {
        let allowed = match &rule.value {
            Value::Bool(allowed) => *allowed,
            Value::Text(action) => action != "deny",
            _ => continue,
        };
        let (head, wild) = pattern.split_at(pattern.find(['*', '?']).unwrap_or(pattern.len()));
        match (pattern.strip_prefix(&prefix), wild) {
            (Some(tool), "") if allowed == others_allowed => drop(exceptions.remove(tool)),
            (Some(tool), "") => drop(exceptions.insert(tool.to_owned())),
            (None, "") => {}
            (_, "*") if prefix.starts_with(head) => {
                (others_allowed, exceptions) = (allowed, BTreeSet::new());
            }
            _ if !allowed && (prefix.starts_with(head) || head.starts_with(&prefix)) => {
                let feature = format!("a pattern that denies some of its tools ({})", rule.name());
                return Err(ConfigError::unsupported(rule.line, feature)
                    .with_help("name each tool, or all of them as `SERVER_*`"));
            }
            _ => {}
        }
    }
    match others_allowed {
        true => server.disabled_tools.extend(exceptions),
        false => keep_only(server, exceptions.into_iter().collect()),
    }
    Ok(())
}

fn rules(root: &Node) -> Result<Vec<(&str, &Node)>> {
    let mut rules = Vec::new();
    for table in [root.only("tools")?, root.only("permission")?].into_iter().flatten() {
        match table.value {
            Value::Text(_) => rules.push(("*", table)),
            _ => rules.extend(table.fields()?.iter().map(|rule| (rule.key.as_str(), rule))),
        }
    }
    Ok(rules)
}
