//! Gathering a list from every server, and saying whose part is missing.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use futures_util::future::join_all;
use mecha::env::inert_line;
use mecha::mcp::Object;
use mecha::registry::{Catalog, Served};
use serde::Serialize;
use serde_json::json;

use super::Features;
use crate::outbox::Need;
use crate::relay::Visit;
use crate::wire::{self, Outcome};
use crate::{lock, refusal};

/// One of the lists that servers may have.
pub(super) struct Kind {
    /// What a server declares if it has this list.
    pub(super) capability: &'static str,
    pub(super) method: &'static str,
    /// The result's member that holds the entries.
    pub(super) member: &'static str,
    /// The member that names an entry. An entry without it is left out.
    pub(super) key: &'static str,
}

/// A server's entries, each with its name.
pub(super) type Entries = Vec<(String, Object)>;

pub(super) struct Gathered {
    /// In the config's order.
    pub(super) lists: Vec<(Arc<Served>, Entries)>,
    pub(super) gaps: Gaps,
}

/// The servers that a list lacks.
pub(super) struct Gaps {
    /// Each one's name, and why.
    failures: Vec<(String, String)>,
    /// How many servers there are besides.
    sound: usize,
}

impl Gaps {
    pub(super) fn of(catalog: &Catalog) -> Self {
        let failures = catalog.failures.iter().map(|(name, why)| (name.clone(), why.to_string()));
        Self { failures: failures.collect(), sound: catalog.servers.len() }
    }

    /// Why they are missing, a line for each, to go after other words.
    pub(super) fn reasons(&self) -> String {
        self.failures.iter().flat_map(|(_, why)| ["\n", why]).collect()
    }
}

/// What the client has been told.
#[derive(Default)]
pub(super) struct Listed {
    pub(super) tools: Seen,
    pub(super) prompts: Seen,
    pub(super) resources: Seen,
    /// The last failure of each server.
    failures: Mutex<HashMap<String, String>>,
}

/// Whether the client has asked for a list. Until then a change of it is no news.
#[derive(Default)]
pub(super) struct Seen(AtomicBool);

impl Seen {
    pub(super) fn mark(&self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

impl Features {
    pub(super) fn announce_change(&self, seen: &Seen, method: &str) {
        if seen.0.load(Ordering::Relaxed) {
            self.client.tell(Need::Notice, method, None);
        }
        self.tell_listeners_of_list(method);
    }

    /// Asks every server that declares this list for all of it.
    pub(super) async fn gather(&self, kind: &Kind) -> Gathered {
        self.gather_from(&*self.catalog().await, kind, |_| true).await
    }

    /// The same, of the servers in `catalog` that are `wanted`.
    pub(super) async fn gather_from(
        &self,
        catalog: &Catalog,
        kind: &Kind,
        wanted: impl Fn(&Served) -> bool,
    ) -> Gathered {
        let servers: Vec<_> = catalog
            .servers
            .iter()
            .filter(|it| it.info.declares(kind.capability) && wanted(it))
            .collect();
        let asking: Vec<_> = servers.iter().map(|server| self.every_page(server, kind)).collect();
        let (mut lists, mut gaps) = (Vec::new(), Gaps::of(catalog));
        for (server, outcome) in servers.into_iter().zip(join_all(asking).await) {
            match outcome {
                Ok(entries) => lists.push((Arc::new(server.clone()), entries)),
                Err(why) => {
                    gaps.failures.push((server.label.clone(), why));
                    gaps.sound -= 1;
                }
            }
        }
        Gathered { lists, gaps }
    }

    async fn every_page(&self, server: &Served, kind: &Kind) -> Result<Entries, String> {
        let Kind { method, member, key, .. } = *kind;
        let failed = |why: &str| {
            format!("server {:?} failed at '{method}': {why}", inert_line(&server.label))
        };
        let over = |limit: usize, of: &str| failed(&format!("it passed the limit of {limit} {of}"));
        let limits = &self.limits;
        let (mut entries, mut params, mut bytes) = (Entries::new(), Object::default(), 0);
        for number in 0..limits.pages {
            let mut visit = Visit::new(self);
            let page = self.servers.request(&server.name, method, params.clone(), &visit.ctx).await;
            visit.end(&page);
            let page = match page {
                Ok(page) => page,
                // Many servers have resources and no templates, or the reverse.
                Err(error) if error.code() == Some(-32601) && number == 0 => return Ok(entries),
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
            let found = wire::elements(array.get(), limits.tools - entries.len())
                .map_err(|_| over(limits.tools, "entries (tools)"))?;
            let found = found.into_iter().filter_map(Object::parse);
            entries.extend(found.filter_map(|entry| Some((entry.text(key)?, entry))));
            match page.get("nextCursor").filter(|next| !matches!(next.get(), "null" | "\"\"")) {
                Some(cursor) => params.set("cursor", cursor),
                None => return Ok(entries),
            }
        }
        Err(over(limits.pages, "pages (pages)"))
    }

    /// A list's result, which names the servers that failed. It is an error if all did.
    pub(super) fn page(&self, member: &str, entries: &impl Serialize, gaps: &Gaps) -> Outcome {
        for (server, why) in &gaps.failures {
            let last = lock(&self.listed.failures).insert(server.clone(), why.clone());
            if last.as_ref() != Some(why) {
                tracing::warn!("{why}");
                self.log_error(why);
            }
        }
        let mut result = Object::default();
        result.set(member, entries);
        if !gaps.failures.is_empty() {
            if gaps.sound == 0 {
                let why = format!("no server could be listed. Tell the user:{}", gaps.reasons());
                return Err(refusal::internal(&why));
            }
            let failures = gaps.failures.iter();
            let failures = failures.map(|(server, why)| json!({"server": server, "error": why}));
            result.set("_meta", &json!({"mecha/failures": failures.collect::<Vec<_>>()}));
        }
        Ok(result.to_raw())
    }
}

/// Notes that a server's entries were left out for those of an earlier one.
pub(super) fn note_clashes(server: &Served, kind: &Kind, count: usize) {
    if count > 0 {
        tracing::warn!(
            "server {:?}: {count} of its {} are left out, since an earlier entry has that {}",
            inert_line(&server.label),
            kind.member,
            kind.key
        );
    }
}
