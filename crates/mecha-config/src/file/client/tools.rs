//! An entry's filters of tools. They only take away, so every client's spelling holds in every file.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use super::Dialect;
use crate::file::Result;
use crate::file::tree::{Node, Value};
use crate::{ConfigError, McpServerConfig};

pub(super) fn filter(
    entry: &Node,
    rules: &Result<Rules<'_>>,
    dialect: Dialect,
    server: &mut McpServerConfig,
) -> Result<()> {
    for field in entry.present()? {
        match field.key.as_str() {
            "enabledTools" | "enabled_tools" => keep_only(server, field.list(Node::string)?),
            "includeTools" => keep_only(server, field.list(without_arguments)?),
            "tools" if dialect == Dialect::Copilot => {
                let names = field.list(Node::string)?;
                if !names.iter().any(|name| name == "*") {
                    keep_only(server, names);
                }
            }
            "disabledTools" | "disabled_tools" | "excludeTools" => {
                server.disabled_tools.extend(field.list(Node::string)?);
            }
            _ => {}
        }
    }
    by_rules(rules.as_ref().map_err(Clone::clone)?, server)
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

/// The last rule that matches counts.
fn by_rules(rules: &Rules<'_>, server: &mut McpServerConfig) -> Result<()> {
    let legal = |c: char| c.is_ascii_alphanumeric() || c == '-';
    let prefix = server.name.replace(|c| !legal(c), "_") + "_";
    let (mut others_allowed, mut exceptions) = (true, BTreeSet::new());
    for (pattern, rule) in rules.near(&prefix) {
        let allowed = match &rule.value {
            Value::Bool(allowed) => *allowed,
            Value::Text(action) => action != "deny",
            _ => continue,
        };
        let (head, wild) = split(pattern);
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

/// A pattern up to its first wildcard, and the rest.
fn split(pattern: &str) -> (&str, &str) {
    pattern.split_at(pattern.find(['*', '?']).unwrap_or(pattern.len()))
}

/// The patterns of `SERVER_TOOL` in opencode's `tools` and `permission`, by their text up to a
/// wildcard, so that no entry has to read them all.
#[derive(Default)]
pub(super) struct Rules<'a>(BTreeMap<&'a str, Vec<Rule<'a>>>);

/// Its place in the file, its pattern and its value.
type Rule<'a> = (usize, &'a str, &'a Node);

impl<'a> Rules<'a> {
    pub(super) fn of(root: &'a Node, dialect: Dialect) -> Result<Self> {
        let (mut all, mut rules) = (Vec::new(), Self::default());
        if dialect != Dialect::Opencode {
            return Ok(rules);
        }
        for table in [root.only("tools")?, root.only("permission")?].into_iter().flatten() {
            match table.value {
                Value::Text(_) => all.push(("*", table)),
                _ => all.extend(table.fields()?.iter().map(|rule| (rule.key.as_str(), rule))),
            }
        }
        // Version 2 has a list.
        for rule in root.only("permissions")?.into_iter().flat_map(Node::children) {
            if let (Some(action), Some(effect)) = (rule.get("action"), rule.get("effect")) {
                let is_for_all = rule.get("resource").is_none_or(|it| it.text() == Ok("*"));
                all.extend(is_for_all.then_some((action.text()?, effect)));
            }
        }
        for (place, (pattern, rule)) in all.into_iter().enumerate() {
            rules.0.entry(split(pattern).0).or_default().push((place, pattern, rule));
        }
        Ok(rules)
    }

    /// Those that could match a name which starts with `prefix`, in the file's order.
    fn near(&self, prefix: &str) -> impl Iterator<Item = (&'a str, &'a Node)> {
        let shorter = prefix.char_indices().filter_map(|(end, _)| self.0.get(&prefix[..end]));
        let from = (Bound::Included(prefix), Bound::Unbounded);
        let longer = self.0.range::<str, _>(from).take_while(|(head, _)| head.starts_with(prefix));
        let mut found: Vec<_> =
            shorter.chain(longer.map(|(_, it)| it)).flatten().copied().collect();
        found.sort_by_key(|&(place, ..)| place);
        found.into_iter().map(|(_, pattern, rule)| (pattern, rule))
    }
}
