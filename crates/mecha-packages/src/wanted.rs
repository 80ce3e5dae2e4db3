//! Which installation of a line a request is to get.

use std::sync::Arc;

use mecha_config::{PinnedPackage, PinnedTree};
use mecha_sandbox::{Fetch, Request};
use mecha_state::{SandboxError, digest};

use crate::context::failure;
use crate::entry::{Entry, OpenInstall, Role};
use crate::{Recipe, Result};

pub(super) struct Wanted<'a> {
    fetch: Fetch,
    /// The main package's version, commit or hash, unless any will do.
    pub(super) revision: Option<String>,
    pub(super) tree: Option<&'a Arc<PinnedTree>>,
}

impl<'a> Wanted<'a> {
    /// What the server is pinned to, if that pin was taken of this same line.
    pub(super) fn of(Request { server, fetch, .. }: Request<'a>, recipe: &Recipe) -> Result<Self> {
        // Format 1 knew only the line's main package.
        let is_of_line = |pin: &&PinnedPackage| {
            pin.request == request_hash(recipe, recipe.specs.len())
                || (pin.tree.is_none() && pin.request == request_hash(recipe, 1))
        };
        let pin =
            server.pinned.package.as_ref().filter(is_of_line).filter(|_| !fetch.is_of_newest());
        let revision = pin.and_then(|pin| pin.revision.clone());
        let tree = pin.and_then(|pin| pin.tree.as_ref());
        // It goes into a specifier, where anything more could name another source. Only an
        // archive, whose name is an address, is pinned by a hash in Base64.
        let is_plain = |revision: &str| {
            let marks = if recipe.name.contains(':') { "-+._!/=" } else { "-+._!" };
            revision.starts_with(|c: char| c.is_ascii_alphanumeric())
                && revision.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
        };
        match revision.as_deref().map_or(tree.is_none(), is_plain) {
            true => Ok(Self { fetch, revision, tree }),
            false => Err(unusable_pin()),
        }
    }

    /// Where to look, given the line's own entry. A new pin keeps the version that is current there.
    pub(super) fn entry(&mut self, line: Entry) -> Entry {
        if self.fetch == Fetch::ToPin && self.revision.is_none() {
            self.revision = line.revision();
        }
        let is_by_tree = self.tree.is_some() || self.fetch == Fetch::ToPin;
        if is_by_tree { line } else { line.at(self.revision.as_deref()) }
    }

    /// An installation that is there already. The newest is always looked up.
    pub(super) fn open(&self, entry: &Entry, platform: &str) -> Option<OpenInstall> {
        let found = match self.tree {
            _ if self.fetch.is_of_newest() => return None,
            Some(tree) => entry.open_tree(platform, &tree_hash(tree))?,
            None => entry.open(platform)?,
        };
        let fits = self.revision.as_ref().is_none_or(|it| *it == found.installed.revision);
        (fits && (self.fetch != Fetch::ToPin || found.installed.tree.is_some())).then_some(found)
    }

    /// What a new installation is for. What a lock chose is never for every user of the line.
    pub(super) fn role(&self) -> Role {
        match self.fetch {
            Fetch::Candidate => Role::Candidate,
            Fetch::ToPin if self.revision.is_some() => Role::Pinned,
            _ if self.tree.is_some() => Role::Pinned,
            _ => Role::Current,
        }
    }
}

/// A hash of what the line's first `count` specifiers ask for. Credentials come before the last `/`.
pub(super) fn request_hash(recipe: &Recipe, count: usize) -> String {
    let asked = recipe.specs.iter().take(count).filter_map(|spec| spec.rsplit('/').next());
    digest(&[recipe.name.as_str()].into_iter().chain(asked).map(str::as_bytes).collect::<Vec<_>>())
}

pub(super) fn tree_hash(tree: &PinnedTree) -> String {
    digest(&[tree.to_string().as_bytes()])
}

pub(super) fn unusable_pin() -> SandboxError {
    failure("its pin names no version, commit or hash of this line's packages")
        .with_help("restore mecha.lock from version control")
}
