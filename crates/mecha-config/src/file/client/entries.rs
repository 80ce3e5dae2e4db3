//! Where a client's file keeps its entries, and which of them are enabled.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::{Dialect, detect};
use crate::ConfigError;
use crate::file::Result;
use crate::file::tree::{Node, Value};

/// One name in a table of servers.
pub(super) struct EntryNode<'a> {
    pub(super) node: &'a Node,
    /// The keys that lead to its table of servers.
    pub(super) table: Vec<&'a str>,
    /// The project that it belongs to, in Claude Code's user file.
    pub(super) project: Option<&'a Path>,
    /// An error, such as a duplicate name, means that the entry must not be read.
    pub(super) enabled: Result<bool>,
}

/// Every entry, whichever project it is for.
pub(super) fn all(root: &Node, dialect: Dialect) -> Result<Vec<EntryNode<'_>>> {
    let mut found = shared(root, dialect)?.unwrap_or_default();
    for project in projects(root, dialect)? {
        let own = of_project(project)?;
        found.extend(disable_in(project, own)?);
    }
    Ok(found)
}

/// The entries that the client uses in the directory `here`.
pub(super) fn used<'a>(
    root: &'a Node,
    dialect: Dialect,
    here: Option<&Path>,
) -> Result<Vec<EntryNode<'a>>> {
    let projects = projects(root, dialect)?;
    let mut found = match shared(root, dialect)? {
        Some(found) => found,
        None if projects.is_empty() => return Err(no_servers(root, dialect)),
        None => Vec::new(),
    };
    let holds_here = |project: &&Node| {
        let directory = Path::new(&project.key);
        directory.is_absolute() && here.is_some_and(|here| here.starts_with(directory))
    };
    let Some(project) = projects.iter().filter(holds_here).max_by_key(|it| it.key.len()) else {
        return Ok(found);
    };
    let own = of_project(project)?;
    let replaced: BTreeSet<_> = own.iter().map(|own| &own.node.key).collect();
    found.retain(|user| !replaced.contains(&user.node.key));
    found.extend(own);
    disable_in(project, found)
}

/// The entries outside any project, unless the file has no table for them.
fn shared(root: &Node, dialect: Dialect) -> Result<Option<Vec<EntryNode<'_>>>> {
    let (servers, path) = match (root.only(dialect.container())?, root.only("mcp")?) {
        (Some(servers), _) => (Some(servers), vec![dialect.container()]),
        (None, Some(mcp)) if dialect == Dialect::VsCode => {
            (mcp.only("servers")?, vec!["mcp", "servers"])
        }
        _ => (None, Vec::new()),
    };
    let Some(servers) = servers else { return Ok(None) };
    let mut found = table(servers, &path, None)?;
    if dialect.container() == "mcpServers" {
        // Gemini CLI's lists only ever take servers away, so they hold in a file of any client.
        let mcp = |key| root.get("mcp").map_or(Ok(None), |mcp| mcp.only(key));
        disable(&mut found, mcp("allowed")?.or(root.only("allowMCPServers")?), false)?;
        disable(&mut found, mcp("excluded")?.or(root.only("excludeMCPServers")?), true)?;
    }
    Ok(Some(found))
}

fn projects(root: &Node, dialect: Dialect) -> Result<&[Node]> {
    match dialect {
        Dialect::ClaudeCode => root.only("projects")?.map_or(Ok(&[]), Node::fields),
        _ => Ok(&[]),
    }
}

fn of_project(project: &Node) -> Result<Vec<EntryNode<'_>>> {
    let Some(servers) = project.only("mcpServers")? else { return Ok(Vec::new()) };
    table(servers, &["projects", &project.key, "mcpServers"], Some(Path::new(&project.key)))
}

fn disable_in<'a>(project: &Node, mut found: Vec<EntryNode<'a>>) -> Result<Vec<EntryNode<'a>>> {
    disable(&mut found, project.only("disabledMcpServers")?, true)?;
    Ok(found)
}

/// Disables the entries that are `listed` in `list`, or those that are not.
fn disable(found: &mut [EntryNode<'_>], list: Option<&Node>, listed: bool) -> Result<()> {
    let Some(list) = list else { return Ok(()) };
    let names: BTreeSet<_> = list.list(Node::string)?.into_iter().collect();
    for entry in found.iter_mut().filter(|entry| names.contains(&entry.node.key) == listed) {
        entry.enabled = entry.enabled.clone().map(|_| false);
    }
    Ok(())
}

fn table<'a>(
    servers: &'a Node,
    path: &[&'a str],
    project: Option<&'a Path>,
) -> Result<Vec<EntryNode<'a>>> {
    let mut found: Vec<EntryNode<'a>> = Vec::new();
    let mut seen = BTreeMap::new();
    for node in servers.fields_with_repeats()?.iter().filter(|node| !is_comment(node)) {
        let index = *seen.entry(&node.key).or_insert(found.len());
        match found.get_mut(index) {
            Some(first) => first.enabled = Err(node.repeated(first.node.line)),
            None => found.push(EntryNode {
                node,
                table: path.to_vec(),
                project,
                enabled: is_enabled(node),
            }),
        }
    }
    Ok(found)
}

/// Strict JSON has no comments, so people write `"//": "..."` or `"_comment": "..."`.
fn is_comment(node: &Node) -> bool {
    matches!(node.value, Value::Text(_)) && node.key.starts_with(['/', '_', '#', '$'])
}

fn is_enabled(entry: &Node) -> Result<bool> {
    entry.fields()?;
    let is_enabled = |key| entry.get(key).map(Node::boolean).transpose();
    Ok(is_enabled("disabled")? != Some(true) && is_enabled("enabled")? != Some(false))
}

fn no_servers(root: &Node, dialect: Dialect) -> ConfigError {
    let key = dialect.container();
    let error = ConfigError::invalid(1, format!("there is no `{key}` table at the top level"));
    match detect::json(root).filter(|other| !dialect.is_toml() && other.container() != key) {
        Some(other) => error.with_help(format!(
            "it was read as {dialect}'s; it looks like {other}'s, which `--dialect {}` reads",
            other.id()
        )),
        None if key == "mcpServers" => error
            .with_help(r#"the form is {"mcpServers": {"NAME": {"command": "...", "args": []}}}"#),
        None => error.with_help(format!("{dialect} keeps its servers there")),
    }
}
