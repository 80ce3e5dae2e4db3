//! Which server a URI belongs to: the first that lists it or has a template that fits it, else the
//! first with a tool that names it as its app, else the first whose result mentioned it. So nothing
//! that a server says takes a URI that an earlier one serves.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::{Arc, LazyLock};

use mecha::mcp::Object;
use mecha::registry::{Catalog, Served};
use mecha::tool::Tool;
use mecha_proto::{JsonText, elements, pick_members};
use memchr::memmem::Finder;
use serde_json::value::RawValue;

use crate::protocol::json;
use crate::upstream::{Gathered, includes};

/// How many mentions are kept. The oldest are dropped.
const MAX_MENTIONS: usize = 4_096;
/// A longer URI, such as one that holds its data, is not kept.
pub(super) const MAX_URI_BYTES: usize = 4_096;

/// How the URI of an MCP App starts. Its server need not list it.
pub(super) const APP_SCHEME: &str = "ui://";

#[derive(Default)]
pub(super) struct UriRoutes {
    /// In the config's order.
    claims: Vec<Claims>,
    /// Whether no server has announced a change since they were listed.
    pub(super) is_current: bool,
    /// Why lists were missing last time.
    pub(super) reasons: String,
    mentions: HashMap<String, Arc<Served>>,
    mentions_by_age: VecDeque<String>,
}

/// What one server serves.
struct Claims {
    server: Arc<Served>,
    /// Each is `None` until the server has given that list.
    uris: Option<HashSet<String>>,
    templates: Option<HashSet<String>>,
    is_running: bool,
}

impl UriRoutes {
    /// Takes new lists. A server that could not be listed keeps what it had, so that its failure
    /// gives none of its resources to a later one.
    pub(super) fn update(&mut self, catalog: &Catalog, listed: &Gathered, templates: &Gathered) {
        let old = std::mem::take(&mut self.claims);
        for server in catalog.servers.iter().filter(|it| it.info.declares("resources")) {
            let last = old.iter().find(|it| it.server.name == server.name);
            let keys = |gathered: &Gathered| {
                let (_, entries) = gathered.lists.iter().find(|(it, _)| it.name == server.name)?;
                Some(entries.iter().map(|(key, _)| key.clone()).collect())
            };
            self.claims.push(Claims {
                server: Arc::new(server.clone()),
                uris: keys(listed).or_else(|| last?.uris.clone()),
                templates: keys(templates).or_else(|| last?.templates.clone()),
                is_running: true,
            });
        }
        for (index, last) in old.into_iter().enumerate() {
            let is_down = catalog.failures.iter().any(|(name, _)| includes(&last.server, name));
            if is_down && catalog.servers.iter().all(|it| it.name != last.server.name) {
                self.claims
                    .insert(index.min(self.claims.len()), Claims { is_running: false, ..last });
            }
        }
        self.reasons = listed.reasons() + &templates.reasons();
        self.is_current = true;
    }

    /// A running server before `server` that has not said what it serves, and so may own any URI.
    pub(super) fn unknown_before(&self, server: &Served) -> Option<&Served> {
        let mut earlier = self.claims.iter().take_while(|it| it.server.name != server.name);
        let unknown =
            earlier.find(|it| it.is_running && (it.uris.is_none() || it.templates.is_none()));
        unknown.map(|it| &*it.server)
    }

    pub(super) fn owner(&self, uri: &str) -> Option<&Arc<Served>> {
        let serves = |it: &&Claims| {
            it.uris.as_ref().is_some_and(|uris| uris.contains(uri))
                || it.templates.iter().flatten().any(|template| fits(template, uri))
        };
        self.claims.iter().find(serves).map(|it| &it.server).or_else(|| self.mentions.get(uri))
    }

    /// The owner of a template, by its text. A completion may name a resource in its place.
    pub(super) fn template_owner(&self, template: &str) -> Option<&Arc<Served>> {
        let has_it = |it: &&Claims| it.templates.as_ref().is_some_and(|all| all.contains(template));
        let declared = self.claims.iter().find(has_it).filter(|_| template.contains('{'));
        declared.map(|it| &it.server).or_else(|| self.owner(template))
    }

    /// Takes it as mentioned by this server, whichever did so before.
    pub(super) fn assign(&mut self, uri: &str, server: &Arc<Served>) {
        match self.mentions.get_mut(uri) {
            Some(earlier) => *earlier = server.clone(),
            None => self.mention(uri.to_owned(), server),
        }
    }

    pub(super) fn mention(&mut self, uri: String, server: &Arc<Served>) {
        if uri.len() > MAX_URI_BYTES || self.mentions.contains_key(&uri) {
            return;
        }
        if self.mentions.len() == MAX_MENTIONS
            && let Some(oldest) = self.mentions_by_age.pop_front()
        {
            self.mentions.remove(&oldest);
        }
        self.mentions.insert(uri.clone(), server.clone());
        self.mentions_by_age.push_back(uri);
    }
}

/// Whether the tool's `_meta` has this URI, at `ui.resourceUri` or under one of the older flat keys.
pub(super) fn names_app(tool: &dyn Tool, uri: &str) -> bool {
    let meta = pick_members(tool.definition(), ["_meta"]).object("_meta").unwrap_or_default();
    let flat = meta.iter().filter_map(|(_, value)| json::string(value));
    flat.chain(meta.object("ui").and_then(|ui| ui.text("resourceUri"))).any(|named| named == uri)
}

/// The URIs that a result links to or embeds, in its `content` blocks or its `messages`.
pub(super) fn mentioned(result: &JsonText, member: &str) -> Vec<String> {
    static URI: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new(br#""uri""#));
    // Most results have none, and are not parsed.
    if URI.find(result.abridged().as_bytes()).is_none() {
        return Vec::new();
    }
    let result = json::Members::of(result.get());
    let blocks = result.get(member).and_then(|blocks| elements(blocks, MAX_MENTIONS));
    let uri = |block: &RawValue| {
        let block = Object::parse(block)?;
        let block = block.object("content").unwrap_or(block);
        block.object("resource").unwrap_or(block).text("uri")
    };
    blocks.into_iter().flatten().filter_map(uri).collect()
}

/// Whether `uri` has the template's literal parts in order. An expression stands for any text.
fn fits(template: &str, uri: &str) -> bool {
    let mut pieces = template.split('{');
    let Some(mut rest) = uri.strip_prefix(pieces.next().unwrap_or_default()) else { return false };
    let mut literals = pieces.map(|piece| piece.split_once('}').map_or("", |(_, after)| after));
    let Some(last) = literals.next_back() else { return rest.is_empty() };
    for literal in literals {
        let Some((_, after)) = rest.split_once(literal) else { return false };
        rest = after;
    }
    rest.ends_with(last)
}

#[cfg(test)]
#[test]
fn a_template_fits_by_its_literal_parts() {
    assert!(fits("db://{table}/rows/{id}.json", "db://a/rows/7.json"));
    assert!(fits("file:///{+path}{?query}", "file:///a/b"));
    for other in ["db://a/rows/7", "db://a/7.json", "xdb://a/rows/7.json"] {
        assert!(!fits("db://{table}/rows/{id}.json", other), "{other}");
    }
    assert!(!fits("db://all", "db://all/more"));
    assert!(!fits("a{x}a", "a"));
}
