//! Which server a URI belongs to: the first that lists it, else one with a template that fits it,
//! else the first whose result mentioned it. So a mention never takes a URI from another server.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, LazyLock};

use mecha::mcp::Object;
use mecha::registry::Served;
use mecha_proto::JsonText;
use memchr::memmem::Finder;
use serde_json::value::RawValue;

use super::Features;
use super::lists::Gathered;
use crate::{lock, wire};

/// How many mentions are kept. The oldest give way.
const MENTIONS: usize = 4_096;
/// A longer URI, such as one that holds its data, is not kept.
pub(super) const URI_BYTES: usize = 4_096;

#[derive(Default)]
pub(super) struct Routes {
    listed: Option<HashMap<String, Arc<Served>>>,
    templates: Option<Vec<(String, Arc<Served>)>>,
    mentions: HashMap<String, Arc<Served>>,
    mentions_by_age: VecDeque<String>,
}

impl Routes {
    pub(super) fn set_listed(&mut self, gathered: &Gathered) {
        // Backwards, so that the first server's claim is the one that stays.
        self.listed = Some(claims(gathered).rev().collect());
    }

    pub(super) fn set_templates(&mut self, gathered: &Gathered) {
        self.templates = Some(claims(gathered).collect());
    }

    pub(super) fn forget_lists(&mut self) {
        (self.listed, self.templates) = (None, None);
    }

    /// `None` also where a list that could settle it is not at hand.
    pub(super) fn owner(&self, uri: &str) -> Option<Arc<Served>> {
        if let Some(server) = self.listed.as_ref()?.get(uri) {
            return Some(server.clone());
        }
        let templates = self.templates.as_ref()?;
        // A completion names the template itself.
        if let Some((_, server)) = templates.iter().find(|(template, _)| template == uri) {
            return Some(server.clone());
        }
        let mention = self.mentions.get(uri);
        let fitting = templates.iter().filter(|(template, _)| fits(template, uri));
        let mut fitting = fitting.map(|(_, server)| server);
        let both = fitting.clone().find(|it| mention.is_some_and(|other| other.name == it.name));
        both.or_else(|| fitting.next()).or(mention).cloned()
    }

    fn mention(&mut self, uri: String, server: &Arc<Served>) {
        if uri.len() > URI_BYTES || self.mentions.contains_key(&uri) {
            return;
        }
        if self.mentions.len() == MENTIONS
            && let Some(oldest) = self.mentions_by_age.pop_front()
        {
            self.mentions.remove(&oldest);
        }
        self.mentions.insert(uri.clone(), server.clone());
        self.mentions_by_age.push_back(uri);
    }
}

impl Features {
    pub(super) fn remember_mentions(&self, server: &Served, uris: Vec<String>) {
        if !uris.is_empty() && server.info.declares("resources") {
            let (server, mut routes) = (Arc::new(server.clone()), lock(&self.routes));
            uris.into_iter().for_each(|uri| routes.mention(uri, &server));
        }
    }
}

fn claims(gathered: &Gathered) -> impl DoubleEndedIterator<Item = (String, Arc<Served>)> {
    let lists = gathered.lists.iter();
    lists.flat_map(|(server, entries)| entries.iter().map(|(uri, _)| (uri.clone(), server.clone())))
}

/// The URIs that a result links to or embeds, in its `content` blocks or its `messages`.
pub(super) fn mentioned(result: &JsonText, member: &str) -> Vec<String> {
    static URI: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new(br#""uri""#));
    // Most results have none, and are not parsed.
    if URI.find(result.abridged().as_bytes()).is_none() {
        return Vec::new();
    }
    let result = wire::Members::of(result.get());
    let blocks = result.get(member).and_then(|blocks| wire::elements(blocks.get(), MENTIONS).ok());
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
