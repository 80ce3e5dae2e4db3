//! Codex and opencode merge their files key by key, so one file can change an entry of another.

use std::collections::BTreeSet;

use mecha_config::{ClientFile, Dialect, Loader, Outline, RawCommand, RawEntry, RawServer};

use crate::status;

/// What the client's other files make of the entries of one.
pub(crate) struct Layers {
    /// The other files, each with whether it is the one that the rest are laid over.
    others: Vec<(bool, Outline)>,
}

impl Layers {
    pub(crate) fn read(loader: &Loader, own: &Outline, others: &[ClientFile]) -> Self {
        let merges = matches!(own.dialect, Dialect::Codex | Dialect::Opencode);
        let others = others.iter().filter(|it| merges && it.dialect == own.dialect);
        let read = |file: &ClientFile| {
            let outline = Outline::of(loader, &loader.read(&file.path).ok()?).ok()?;
            (outline.plugin.is_none() && own.plugin.is_none()).then_some((is_base(file), outline))
        };
        Self { others: others.filter_map(read).collect() }
    }

    /// Whether one of them enables this entry.
    pub(crate) fn enable(&self, entry: &RawEntry) -> bool {
        let mut others = self.namesakes(entry);
        others.any(|(_, other)| matches!(other, RawServer::Override { enables: true, .. }))
    }

    /// The entries that get their `command` from one file and their `args` from another, which a
    /// rewrite would mix up.
    pub(crate) fn split(&self, own: &Outline, own_is_base: bool) -> BTreeSet<String> {
        let is_split = |entry: &&RawEntry| {
            let Ok(server) = &entry.server else { return false };
            self.namesakes(entry).any(|(is_base, other)| match (own_is_base, is_base) {
                (true, false) => mixes(server, other),
                (false, true) => mixes(other, server),
                _ => false,
            })
        };
        own.entries.iter().filter(is_split).map(|entry| entry.name.clone()).collect()
    }

    fn namesakes(&self, entry: &RawEntry) -> impl Iterator<Item = (bool, &RawServer)> {
        self.others.iter().filter_map(|(is_base, outline)| {
            let other = outline.entries.iter().find(|other| other.name == entry.name)?;
            Some((*is_base, other.server.as_ref().ok()?))
        })
    }
}

/// Codex's own file, under its profiles and projects.
pub(crate) fn is_base(file: &ClientFile) -> bool {
    !file.is_project && file.path.ends_with("config.toml")
}

fn mixes(base: &RawServer, over: &RawServer) -> bool {
    match (base, over) {
        (RawServer::Local(_), RawServer::Override { has_args, .. }) => *has_args,
        (RawServer::Local(base), RawServer::Local(over)) => has_args(base) && !has_args(over),
        _ => false,
    }
}

/// Whether the server has arguments of its own, besides those of a rewrite.
fn has_args(command: &RawCommand) -> bool {
    let words = [&command.command].into_iter().chain(&command.args).map(String::as_str);
    let words: Vec<_> = words.collect();
    words.len() > status::added(&words).unwrap_or(0) + 1
}
