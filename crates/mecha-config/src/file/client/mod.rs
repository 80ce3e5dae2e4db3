//! The clients' own config files. Such a file is another program's, so its keys are ignored where
//! that is safe, none of them touches the sandbox, and a bad entry fails alone.

mod detect;
mod dialect;
mod entries;
mod expand;
mod host_file;
mod known;
mod login;
mod misplaced;
mod outline;
mod pattern;
mod plugin;
mod reference;
mod remote;
mod server;
mod shape;
mod timeouts;
mod tools;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

pub use self::dialect::Dialect;
pub use self::known::ClientFile;
use self::known::Owner;
pub use self::outline::{Outline, RawCommand, RawEntry, RawServer};
use self::plugin::Plugin;
use self::reference::Syntax;
pub use self::shape::CommandShape;
use super::location::Location;
use super::tree::Node;
use super::{ConfigFile, Loader, Result, Snapshot, decode, mecha_toml, syntax};
use crate::ConfigError;

/// What the strings of a file mean.
#[derive(Clone)]
struct Context {
    dialect: Dialect,
    syntax: Syntax,
    location: Location,
    /// An editor's `${workspaceFolder}`.
    workspace: Option<PathBuf>,
    /// The ids of VS Code's `inputs`.
    inputs: Arc<BTreeSet<String>>,
    variables: Arc<BTreeMap<String, String>>,
    /// The plugin that the file belongs to.
    plugin: Option<Plugin>,
}

impl Context {
    fn of_entry(&self, entry: &entries::EntryNode<'_>) -> Self {
        if shape::transport_table(entry.node, self.dialect).is_some() {
            // That form is the Cline CLI's, which expands nothing.
            return Self { syntax: Syntax::default(), ..self.clone() };
        }
        let Some(project) = entry.project.filter(|it| it.is_absolute()) else {
            return self.clone();
        };
        let location = self.location.clone().based_at(project);
        Self { location, workspace: Some(project.to_owned()), ..self.clone() }
    }
}

/// A parsed file, and whose it is.
pub(super) struct Document {
    root: Node,
    context: Context,
    here: Option<PathBuf>,
}

impl Document {
    /// The format is the loader's, else that of the file's path, else that of its content.
    pub(super) fn parse(loader: &Loader, file: &Snapshot) -> Result<Self> {
        let here = loader.working_directory.clone();
        // Try the path as it was given first: a client's directory is often a symbolic link.
        let named = here.as_ref().map_or_else(|| file.named.clone(), |it| it.join(&file.named));
        let same = super::location::origin(&named).is_ok_and(|it| it == file.origin);
        let known = same.then(|| loader.by_path(&named)).flatten();
        let (by_path, owner) = known.or_else(|| loader.by_path(&file.origin)).unzip();
        let declared = loader.dialect.or(by_path);
        let plugin = match &owner {
            Some(Owner::Plugin(plugin)) if declared == by_path => Some(plugin.clone()),
            _ => None,
        };

        let text = decode::text(&file.config)?;
        let is_toml = plugin.is_none()
            && declared.map_or(!syntax::is_json(&file.named, &text), Dialect::is_toml);
        let root = match is_toml {
            true => syntax::toml(&text)?,
            false => syntax::client_json(&text, loader.max_depth, declared.is_some())?,
        };
        let guess = || match is_toml {
            true => detect::toml(&root),
            false => detect::json(&root).unwrap_or(Dialect::Plain),
        };
        let dialect = declared.unwrap_or_else(guess);

        let base = match owner {
            _ if dialect == Dialect::Mecha => None,
            Some(Owner::Project(root)) => Some(root),
            Some(Owner::Plugin(plugin)) if plugin.starts_in_root() => Some(plugin.root),
            Some(Owner::User | Owner::Plugin(_)) => here.clone(),
            Some(Owner::Unknown) | None => None,
        };
        let location = Location::new(file, loader.directory("HOME"));
        let inputs = root.get("inputs").or_else(|| root.get("mcp")?.get("inputs"));
        let inputs = inputs.into_iter().flat_map(Node::children);
        let context = Context {
            dialect,
            syntax: Syntax::of(dialect, declared.is_none()).in_plugin(plugin.as_ref()),
            location: base.iter().fold(location, |location, base| location.based_at(base)),
            workspace: base.filter(|_| plugin.is_none()).or_else(|| here.clone()),
            inputs: Arc::new(inputs.filter_map(|it| it.get("id")?.string().ok()).collect()),
            variables: Arc::clone(&loader.variables),
            plugin,
        };
        Ok(Self { root, context, here })
    }

    pub(super) fn servers(&self) -> Result<ConfigFile> {
        let Self { root, context, here } = self;
        if context.dialect == Dialect::Mecha {
            return mecha_toml::read(root, &context.location);
        }
        let timeout = timeouts::shared(root, context.dialect);
        let rules = tools::Rules::of(root, context.dialect);
        let entry = |found: entries::EntryNode<'_>| {
            let enabled = found.enabled != Ok(false);
            let own = context.of_entry(&found);
            let read = |_| server::read(found.node, timeout, &rules, &own);
            context.location.entry(&found.node.key, enabled, found.enabled.and_then(read))
        };
        let found = entries::used(root, context, here.as_deref())?;
        Ok(ConfigFile { entries: found.into_iter().map(entry).collect(), ..Default::default() })
    }
}

impl Outline {
    /// The entries of `file`. A file without servers has none, nor has `mecha.toml`.
    pub fn of(loader: &Loader, file: &Snapshot) -> Result<Self> {
        let in_file = |error: ConfigError| error.in_file(&file.named);
        let Document { root, context, .. } = Document::parse(loader, file).map_err(in_file)?;
        let (dialect, plugin) =
            (context.dialect, context.plugin.as_ref().map(|it| it.root.clone()));
        if dialect == Dialect::Mecha {
            return Ok(Self { dialect, plugin, entries: Vec::new(), misplaced: Vec::new() });
        }
        let found = entries::all(&root, &context).map_err(in_file)?;
        let misplaced = misplaced::find(&root, dialect, &found).into_iter().map(in_file).collect();
        let entries = found.into_iter().map(|found| RawEntry::new(found, &context)).collect();
        Ok(Self { dialect, plugin, entries, misplaced })
    }
}
