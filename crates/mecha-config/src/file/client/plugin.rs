//! The plugins and extensions that a client has installed, and their files that define servers.

use std::path::{Path, PathBuf};

use mecha_state::untrusted;

use super::{Dialect, pattern};
use crate::Loader;
use crate::file::tree::{Node, Value};

/// A client, the variable that moves its directory, that directory in the home, and its plugins there.
const PLACES: &[(Dialect, &str, &str, &str)] = &[
    (Dialect::ClaudeCode, "CLAUDE_CONFIG_DIR", ".claude", "plugins/cache/*/*/*"),
    (Dialect::Codex, "CODEX_HOME", ".codex", "plugins/cache/*/*/*"),
    (Dialect::Copilot, "COPILOT_HOME", ".copilot", "installed-plugins/*/*"),
    (Dialect::Gemini, "GEMINI_CLI_HOME", "", ".gemini/extensions/*"),
];

/// Clients read each other's. In each, `mcpServers` holds servers, or names files that do.
const MANIFESTS: &[&str] = &[
    ".claude-plugin/plugin.json",
    ".codex-plugin/plugin.json",
    ".github/plugin/plugin.json",
    "plugin.json",
];

/// Claude Code's record of its plugins, with the servers that their marketplaces declare.
const RECORD: &str = "installed_plugins.json";

/// One installed plugin.
#[derive(Clone)]
pub(super) struct Plugin {
    pub(super) dialect: Dialect,
    pub(super) root: PathBuf,
    /// The directory that its client gives it to write in.
    pub(super) data: Option<PathBuf>,
}

impl Plugin {
    /// Those of every client.
    pub(super) fn all(loader: &Loader) -> Vec<Self> {
        let mut found = Vec::new();
        for &(dialect, variable, in_home, roots) in PLACES {
            let default = loader.directory("HOME").map(|home| home.join(in_home));
            for base in loader.directory(variable).map(Path::to_owned).into_iter().chain(default) {
                if dialect == Dialect::ClaudeCode {
                    found.extend(recorded(&base.join("plugins")));
                }
                let plugin = |root| Self { dialect, root: link_target(root), data: None };
                found.extend(pattern::paths(&base, roots).into_iter().map(plugin));
            }
        }
        found
    }

    /// Claude Code keeps a replaced version for a while, and starts nothing of it.
    pub(super) fn is_replaced(&self) -> bool {
        self.root.join(".orphaned_at").exists()
    }

    /// Whether a relative path in its entries starts at its root, and not at the working directory.
    pub(super) fn starts_in_root(&self) -> bool {
        matches!(self.dialect, Dialect::Codex | Dialect::Copilot)
    }

    /// The files that define its servers. A plugin does not get another file of the user's taken
    /// for its own.
    pub(super) fn files(&self) -> Vec<PathBuf> {
        self.declared().into_iter().filter(|file| self.holds(file)).collect()
    }

    /// Those that lead out of it, which its client may read all the same.
    pub(super) fn outside_files(&self) -> Vec<PathBuf> {
        self.declared().into_iter().filter(|file| file.exists() && !self.holds(file)).collect()
    }

    fn holds(&self, file: &Path) -> bool {
        let root = self.root.canonicalize().unwrap_or_default();
        file.canonicalize().is_ok_and(|it| it.starts_with(root))
    }

    fn declared(&self) -> Vec<PathBuf> {
        let (mut files, manifests) = match self.dialect {
            Dialect::Gemini => (Vec::new(), &["gemini-extension.json"][..]),
            _ => (vec![self.root.join(".mcp.json")], MANIFESTS),
        };
        for path in manifests.iter().map(|name| self.root.join(name)) {
            let manifest = json(&path);
            let Some(servers) = manifest.as_ref().and_then(|it| it.get("mcpServers")) else {
                continue;
            };
            let items = match &servers.value {
                Value::List(items) => items,
                _ => std::slice::from_ref(servers),
            };
            for item in items {
                files.push(item.text().map_or(path.clone(), |name| join(&self.root, name)));
            }
        }
        files
    }

    /// Claude Code's records, if they hold servers.
    pub(super) fn records(loader: &Loader) -> impl Iterator<Item = PathBuf> {
        let default = loader.directory("HOME").map(|home| home.join(".claude"));
        let bases = loader.directory("CLAUDE_CONFIG_DIR").map(Path::to_owned).into_iter();
        let records = bases.chain(default).map(|base| base.join("plugins").join(RECORD));
        records.filter(|path| untrusted::text(path).is_some_and(|it| it.contains("\"mcpServers\"")))
    }
}

/// Claude Code's plugins. One from a marketplace that is a local directory runs from there.
fn recorded(plugins: &Path) -> Vec<Plugin> {
    let (record, markets) = (plugins.join(RECORD), plugins.join("known_marketplaces.json"));
    let (record, markets) = (json(&record), json(&markets));
    let plugin = |id: &str, install: &Node| {
        let in_place = || {
            let market = markets.as_ref()?.get(id.rsplit_once('@')?.1)?;
            text(market, &["source", "source"]).filter(|kind| *kind == "directory")?;
            let source = text(install, &["entryDeclarations", "relativeSource"])?;
            Some(join(Path::new(text(market, &["installLocation"])?), source))
        };
        let root = in_place().or_else(|| text(install, &["installPath"]).map(PathBuf::from))?;
        let name = id.replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-");
        let data = Some(plugins.join("data").join(name));
        root.is_absolute().then_some(Plugin { dialect: Dialect::ClaudeCode, root, data })
    };
    let ids = record.iter().filter_map(|it| it.get("plugins")).flat_map(Node::children);
    ids.flat_map(|id| id.children().iter().filter_map(|install| plugin(&id.key, install))).collect()
}

/// `gemini extensions link` leaves only a note of where the extension is.
fn link_target(root: PathBuf) -> PathBuf {
    let note = json(&root.join(".gemini-extension-install.json"));
    let link = note.as_ref().filter(|note| text(note, &["type"]) == Some("link"));
    link.and_then(|note| text(note, &["source"])).map_or(root.clone(), |path| root.join(path))
}

fn join(base: &Path, relative: &str) -> PathBuf {
    base.join(relative).components().collect()
}

fn json(path: &Path) -> Option<Node> {
    Node::root(untrusted::text(path)?.trim_start_matches('\u{feff}'), true)
}

fn text<'a>(node: &'a Node, keys: &[&str]) -> Option<&'a str> {
    keys.iter().try_fold(node, |node, key| node.get(key))?.text().ok()
}
