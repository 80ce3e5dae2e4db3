//! Gathering a list from every server, and saying whose part is missing.

use std::collections::HashSet;
use std::sync::Arc;

use futures_util::future::join_all;
use mecha::env::inert_line;
use mecha::mcp::Object;
use mecha::registry::{Catalog, Served};
use mecha_proto::{Cursors, Fault, elements};
use mecha_state::lock;
use serde::Serialize;
use serde_json::json;

use super::context::{Context, InFlight};
use crate::protocol::errors::{self, METHOD_NOT_FOUND};
use crate::protocol::{Answer, Result};

/// One of the lists that servers may have.
pub(crate) struct List {
    /// What a server declares if it has this list.
    pub(crate) capability: &'static str,
    pub(crate) method: &'static str,
    /// The result's member that holds the entries.
    pub(crate) member: &'static str,
    /// The member that names an entry. An entry without it is left out.
    pub(crate) key: &'static str,
}

/// A server's entries, each with its name.
type Entries = Vec<(String, Object)>;

pub(crate) struct Gathered {
    /// In the config's order.
    pub(crate) lists: Vec<(Arc<Served>, Entries)>,
    /// The name of each server that could not be listed, and why.
    failures: Vec<(String, String)>,
    /// How many servers did not fail.
    healthy: usize,
}

impl List {
    /// Asks each server in `catalog` that declares this list, and is `wanted`, for all of it.
    pub(crate) async fn gather(
        &self,
        cx: Context<'_>,
        catalog: &Catalog,
        wanted: impl Fn(&Served) -> bool,
    ) -> Gathered {
        let has_list = |it: &&Served| it.info.declares(self.capability) && wanted(it);
        let servers: Vec<_> = catalog.servers.iter().filter(has_list).collect();
        let fetches: Vec<_> = servers.iter().map(|server| self.fetch(cx, server)).collect();
        let mut gathered = Gathered::new(catalog);
        for (server, outcome) in servers.into_iter().zip(join_all(fetches).await) {
            match outcome {
                Ok(entries) => gathered.lists.push((Arc::new(server.clone()), entries)),
                Err(why) => {
                    gathered.failures.push((server.label.clone(), why));
                    gathered.healthy -= 1;
                }
            }
        }
        gathered
    }

    /// Every page of one server's list.
    async fn fetch(&self, cx: Context<'_>, server: &Served) -> Result<Entries, String> {
        let Self { method, member, key, .. } = *self;
        let failed = |why: &str| {
            format!("server {:?} failed at '{method}': {why}", inert_line(&server.label))
        };
        let over = |limit: usize, of: &str| failed(&format!("it passed the limit of {limit} {of}"));
        let (registry, limits) = (&cx.servers.registry, &cx.servers.limits);
        let (mut entries, mut params, mut bytes) = (Entries::new(), Object::default(), 0);
        let mut cursors = Cursors::default();
        for number in 0..limits.pages {
            let mut request = InFlight::new(cx);
            let page = registry.request(&server.name, method, params.clone(), &request.ctx).await;
            request.finish(&page);
            let page = match page {
                Ok(page) => page,
                // Many servers have resources and no templates, or the reverse.
                Err(error) if error.code() == Some(METHOD_NOT_FOUND) && number == 0 => {
                    return Ok(entries);
                }
                Err(error) if error.code().is_some() && cursors.may_have_ended() => {
                    return Ok(entries);
                }
                Err(error) => return Err(error.to_string()),
            };
            bytes += page.get().len();
            if bytes > limits.message_bytes {
                return Err(over(limits.message_bytes, "bytes in a list (message_bytes)"));
            }
            let page = Object::parse(&page).unwrap_or_default();
            let array = page.get(member).filter(|array| array.get().starts_with('['));
            let array =
                array.ok_or_else(|| failed(&format!("a reply with no '{member}' array")))?;
            let found = elements(array, limits.tools - entries.len())
                .ok_or_else(|| over(limits.tools, "entries (tools)"))?;
            let found = found.into_iter().filter_map(Object::parse);
            entries.extend(found.filter_map(|entry| Some((entry.text(key)?, entry))));
            if cursors.may_have_ended() {
                let mut names = HashSet::new();
                entries.retain(|(name, _)| names.insert(name.clone()));
            }
            match cursors.follow(page.get("nextCursor"), limits.pages) {
                Ok(Some(cursor)) => params.set("cursor", cursor),
                Ok(None) => return Ok(entries),
                Err(Fault::Malformed(why)) => return Err(failed(&format!("a reply with {why}"))),
                Err(_) => break,
            }
        }
        Err(over(limits.pages, "pages (pages)"))
    }

    /// Logs that `count` of a server's entries were left out for those of an earlier one.
    pub(crate) fn warn_of_duplicates(&self, server: &Served, count: usize) {
        let (Self { member, key, .. }, server) = (self, inert_line(&server.label));
        if count > 0 {
            tracing::warn!(
                "server {server:?}: {count} of its {member} are left out, since an earlier entry \
                 has that {key}"
            );
        }
    }
}

impl Gathered {
    /// No entries yet, and the failures of the servers that could not be started.
    pub(crate) fn new(catalog: &Catalog) -> Self {
        let failures = catalog.failures.iter().map(|(name, why)| (name.clone(), why.to_string()));
        Self { lists: Vec::new(), failures: failures.collect(), healthy: catalog.servers.len() }
    }

    /// Why servers are missing, a line for each, to append to an error.
    pub(crate) fn reasons(&self) -> String {
        self.failures.iter().flat_map(|(_, why)| ["\n", why]).collect()
    }

    /// The result with these entries, which names the servers that failed. An error if all did.
    pub(crate) fn answer(
        &self,
        cx: Context<'_>,
        member: &str,
        entries: &impl Serialize,
    ) -> Result<Answer> {
        for (server, why) in &self.failures {
            let last = lock(&cx.servers.cache.failures).insert(server.clone(), why.clone());
            if last.as_ref() != Some(why) {
                tracing::warn!("{why}");
                cx.caller.log_error(why);
            }
        }
        let mut result = Object::default();
        result.set(member, entries);
        if !self.failures.is_empty() {
            if self.healthy == 0 {
                let why = format!("no server could be listed. Tell the user:{}", self.reasons());
                return Err(errors::internal(&why));
            }
            let failures = self.failures.iter();
            let failures = failures.map(|(server, why)| json!({"server": server, "error": why}));
            result.set("_meta", &json!({"mecha/failures": failures.collect::<Vec<_>>()}));
        }
        Ok(Answer::complete(result.to_raw()))
    }
}
