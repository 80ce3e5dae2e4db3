//! Where a client's file keeps its entries, and which of them are enabled.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use mecha_state::untrusted;

use super::{Context, Dialect, detect};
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
    /// Whether no key of any client's disables it. An error, such as a duplicate name, means that
    /// the entry must not be read.
    pub(super) enabled: Result<bool>,
    /// Whether its own client starts it, which heeds only some of those keys.
    pub(super) is_started: bool,
}

/// Every entry, whichever project it is for.
pub(super) fn all<'a>(root: &'a Node, context: &Context) -> Result<Vec<EntryNode<'a>>> {
    let mut found = shared(root, context)?.unwrap_or_default();
    for project in projects(root, context.dialect)? {
        let own = of_project(project)?;
        found.extend(disable_in(project, own)?);
    }
    Ok(found)
}

/// The entries that the client uses in the directory `here`.
pub(super) fn used<'a>(
    root: &'a Node,
    context: &Context,
    here: Option<&Path>,
) -> Result<Vec<EntryNode<'a>>> {
    let projects = projects(root, context.dialect)?;
    let mut found = match shared(root, context)? {
        Some(found) => found,
        None if projects.is_empty() => return Err(no_servers(root, context.dialect)),
        None => Vec::new(),
    };
    let key = here.filter(|_| !projects.is_empty()).map(project_key);
    let Some(project) = projects.iter().find(|it| key.as_deref() == Some(it.key.as_ref())) else {
        return Ok(found);
    };
    let own = of_project(project)?;
    let replaced: BTreeSet<_> = own.iter().map(|own| &own.node.key).collect();
    found.retain(|user| !replaced.contains(&user.node.key));
    found.extend(own);
    disable_in(project, found)
}

/// Claude Code's key for `here`: its repository's main work tree, or outside one, itself.
fn project_key(here: &Path) -> PathBuf {
    let Some(root) = here.ancestors().find(|it| it.join(".git").exists()) else {
        return here.to_owned();
    };
    let named_in = |file: &Path, prefix: &str| {
        let text = untrusted::text(file)?;
        file.parent()?.join(text.strip_prefix(prefix)?.trim()).canonicalize().ok()
    };
    let main = || {
        let own = named_in(&root.join(".git"), "gitdir:")?;
        // Any directory can claim to be a linked work tree. The repository knows its own.
        named_in(&own.join("gitdir"), "").filter(|it| *it == root.join(".git"))?;
        Some(own.ancestors().nth(2).filter(|it| it.ends_with(".git"))?.parent()?.to_owned())
    };
    main().unwrap_or_else(|| root.to_owned())
}

/// The entries outside any project, unless the file has no table for them.
fn shared<'a>(root: &'a Node, context: &Context) -> Result<Option<Vec<EntryNode<'a>>>> {
    let dialect = context.dialect;
    if context.plugin.is_some() {
        return of_plugin(root, dialect).map(Some);
    }
    let (servers, path) = match (root.only(dialect.container())?, root.only("mcp")?) {
        (Some(mcp), _) if dialect == Dialect::Opencode => return of_opencode(mcp).map(Some),
        (Some(servers), _) => (Some(servers), vec![dialect.container()]),
        (None, Some(mcp)) if dialect == Dialect::VsCode => {
            (mcp.only("servers")?, vec!["mcp", "servers"])
        }
        _ => (None, Vec::new()),
    };
    let Some(servers) = servers else { return Ok(None) };
    let mut found = table(servers.fields_with_repeats()?, &path, dialect);
    if dialect.container() == "mcpServers" {
        // Gemini CLI's lists only ever take servers away, so they hold in a file of any client.
        let is_heeded = matches!(dialect, Dialect::Gemini | Dialect::Plain);
        let mcp = |key| root.get("mcp").map_or(Ok(None), |mcp| mcp.only(key));
        let allowed = mcp("allowed")?.or(root.only("allowMCPServers")?);
        disable(&mut found, allowed, false, is_heeded)?;
        disable(&mut found, mcp("excluded")?.or(root.only("excludeMCPServers")?), true, is_heeded)?;
    }
    Ok(Some(found))
}

/// A plugin's file may be a bare table of servers. Its manifest may name files instead.
fn of_plugin(root: &Node, dialect: Dialect) -> Result<Vec<EntryNode<'_>>> {
    Ok(match root.only("mcpServers")? {
        Some(Node { value: Value::Table(servers), .. }) => table(servers, &["mcpServers"], dialect),
        Some(_) => Vec::new(),
        None => table(root.fields_with_repeats()?, &[], dialect),
    })
}

/// Version 1 has its servers in `mcp`, and version 2 in `mcp.servers`. Each reads both.
fn of_opencode(mcp: &Node) -> Result<Vec<EntryNode<'_>>> {
    let is_setting = |node: &&Node| {
        let own = node.first_of(&["type", "command", "url", "enabled"]);
        ["servers", "timeout"].contains(&node.key.as_str())
            && own.is_none_or(|it| matches!(it.value, Value::Table(_)))
    };
    let older = mcp.fields_with_repeats()?.iter().filter(|node| !is_setting(node));
    let mut found = table(older, &["mcp"], Dialect::Opencode);
    if let Some(servers) = mcp.only("servers")?.filter(is_setting) {
        found.extend(table(servers.fields_with_repeats()?, &["mcp", "servers"], Dialect::Opencode));
    }
    Ok(found)
}

fn projects(root: &Node, dialect: Dialect) -> Result<&[Node]> {
    match dialect {
        Dialect::ClaudeCode => root.only("projects")?.map_or(Ok(&[]), Node::fields),
        _ => Ok(&[]),
    }
}

fn of_project(project: &Node) -> Result<Vec<EntryNode<'_>>> {
    let Some(servers) = project.only("mcpServers")? else { return Ok(Vec::new()) };
    let path = ["projects", &project.key, "mcpServers"];
    let found = table(servers.fields_with_repeats()?, &path, Dialect::ClaudeCode);
    let project = Some(Path::new(&project.key));
    Ok(found.into_iter().map(|entry| EntryNode { project, ..entry }).collect())
}

fn disable_in<'a>(project: &Node, mut found: Vec<EntryNode<'a>>) -> Result<Vec<EntryNode<'a>>> {
    disable(&mut found, project.only("disabledMcpServers")?, true, true)?;
    Ok(found)
}

/// Disables the entries that are `listed` in `list`, or those that are not.
fn disable(
    found: &mut [EntryNode<'_>],
    list: Option<&Node>,
    listed: bool,
    is_heeded: bool,
) -> Result<()> {
    let Some(list) = list else { return Ok(()) };
    let names: BTreeSet<_> = list.list(Node::string)?.into_iter().collect();
    for entry in found.iter_mut().filter(|entry| names.contains(&entry.node.key) == listed) {
        entry.enabled = entry.enabled.clone().map(|_| false);
        entry.is_started &= !is_heeded;
    }
    Ok(())
}

fn table<'a>(
    servers: impl IntoIterator<Item = &'a Node>,
    path: &[&'a str],
    dialect: Dialect,
) -> Vec<EntryNode<'a>> {
    let mut found: Vec<EntryNode<'a>> = Vec::new();
    let mut seen = BTreeMap::new();
    for node in servers.into_iter().filter(|node| !is_comment(node)) {
        let index = *seen.entry(&node.key).or_insert(found.len());
        match found.get_mut(index) {
            Some(first) => {
                (first.enabled, first.is_started) = (Err(node.repeated(first.node.line)), true);
            }
            None => found.push(EntryNode {
                node,
                table: path.to_vec(),
                project: None,
                enabled: is_enabled(node, SWITCHES),
                is_started: is_enabled(node, heeded_switches(dialect, path)) != Ok(false),
            }),
        }
    }
    found
}

/// Strict JSON has no comments, so people write `"//": "..."` or `"_comment": "..."`.
fn is_comment(node: &Node) -> bool {
    matches!(node.value, Value::Text(_)) && node.key.starts_with(['/', '_', '#', '$'])
}

/// A key, and the value with which it disables an entry.
type Switch = (&'static str, bool);

const DISABLED: Switch = ("disabled", true);
const NOT_ENABLED: Switch = ("enabled", false);
const SWITCHES: &[Switch] = &[DISABLED, NOT_ENABLED];

/// Only what a client is known to heed is listed: any other entry may be running.
fn heeded_switches(dialect: Dialect, table: &[&str]) -> &'static [Switch] {
    match dialect {
        Dialect::Plain => SWITCHES,
        Dialect::Opencode if table == ["mcp", "servers"] => &[DISABLED],
        Dialect::Cline | Dialect::Copilot | Dialect::Windsurf => &[DISABLED],
        Dialect::Codex | Dialect::Opencode | Dialect::Zed => &[NOT_ENABLED],
        _ => &[],
    }
}

fn is_enabled(entry: &Node, switches: &[Switch]) -> Result<bool> {
    entry.fields()?;
    switches.iter().try_fold(true, |enabled, &(key, off)| {
        Ok(entry.get(key).map(Node::boolean).transpose()? != Some(off) && enabled)
    })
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
