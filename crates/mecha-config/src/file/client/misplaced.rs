//! Servers in a place of a file that is not read. Some program may start them all the same.

use std::collections::BTreeSet;

use super::entries::EntryNode;
use super::{Dialect, shape};
use crate::ConfigError;
use crate::file::tree::{Node, Value};

/// An error for the first server of each such place, other than those that were `found`.
pub(super) fn find(root: &Node, dialect: Dialect, found: &[EntryNode<'_>]) -> Vec<ConfigError> {
    let mut places = vec![];
    if is_server(root) {
        places.push((std::slice::from_ref(root), "at the top level".to_owned()));
    } else if is_bare_map(root) && root.get(dialect.container()).is_none() {
        places.push((root.children(), "at the top level".to_owned()));
    }
    let mut pending: Vec<_> = root.children().iter().map(|node| (node, true)).collect();
    while let Some((node, is_top)) = pending.pop() {
        if holds_servers(&node.key, is_top) {
            // A plugin's manifest may have a list of tables of servers.
            let items = node.children().iter().filter(|item| item.key.is_empty());
            let tables = items.filter(|item| !is_server(item)).chain([node]);
            places.extend(tables.map(|it| (it.children(), format!("under {}", node.name()))));
        }
        let is_top = is_top && node.key == "mcp";
        pending.extend(node.children().iter().map(|child| (child, is_top)));
    }
    let read: BTreeSet<_> = found.iter().map(|entry| entry.node.key_start).collect();
    let mut errors = Vec::new();
    for (nodes, place) in places {
        if let Some(node) = nodes.iter().find(|it| is_server(it) && !read.contains(&it.key_start)) {
            let cause = format!("there is a server {place}, where mecha reads none for {dialect}");
            let error = ConfigError::invalid(node.line, cause).with_help(format!(
                "move it under `{}` in a file of your own, or name the format with `--dialect`",
                dialect.container()
            ));
            errors.push(error);
        }
    }
    errors.sort_by_key(ConfigError::line);
    errors
}

/// Whether the file is itself a table of servers.
fn is_bare_map(root: &Node) -> bool {
    root.children().iter().filter(|node| matches!(node.value, Value::Table(_))).all(is_server)
}

fn is_server(node: &Node) -> bool {
    let command = node.get("command").or_else(|| node.get("transport")?.get("command"));
    let command = command.map(|it| it.get("path").unwrap_or(it));
    let target = command.or_else(|| node.first_of(shape::URL_KEYS));
    target.is_some_and(|it| matches!(it.value, Value::Text(_) | Value::List(_)))
}

/// Below the top, a plain `servers` is some other setting of an editor's.
fn holds_servers(key: &str, is_top: bool) -> bool {
    let letters = key.replace(|c: char| !c.is_ascii_alphabetic(), "").to_ascii_lowercase();
    ["mcpservers", "mcpserver", "contextservers"].iter().any(|end| letters.ends_with(end))
        || (is_top && ["servers", "mcp"].contains(&letters.as_str()))
}
