//! What a server puts before a model beside its tools: its instructions, and the definitions of its
//! prompts and resource templates.

use mecha_config::{Json, Pin, ToolForm};
use mecha_mcp::tool::ToolCtx;
use mecha_mcp::{Client, Object, ServerInfo};
use mecha_proto::spelling::looks_like;
use mecha_proto::{Cursors, Fault, elements, pick_members};
use serde_json::value::RawValue;

use crate::{Drift, drift, form};

const INSTRUCTIONS: &str = "instructions";
const MAX_ENTRIES: usize = 100_000;

struct List {
    /// What an entry's key in a pin starts with. Its name follows.
    kind: &'static str,
    capability: &'static str,
    method: &'static str,
    member: &'static str,
}

const LISTS: [List; 2] = [
    List { kind: "prompt", capability: "prompts", method: "prompts/list", member: "prompts" },
    List {
        kind: "resource template",
        capability: "resources",
        method: "resources/templates/list",
        member: "resourceTemplates",
    },
];

/// All or part of a server's context.
#[derive(Default)]
pub struct Context {
    /// By their keys in a pin: `instructions`, `prompt NAME` and `resource template NAME`.
    pub(crate) entries: Vec<(String, ToolForm)>,
    /// The kinds of which `entries` has all, so that one which is missing has been removed.
    complete: Vec<&'static str>,
}

impl Context {
    /// The instructions, in any spelling that a client might accept.
    pub fn of_handshake(info: &ServerInfo) -> Self {
        let form = match Json::parse(info.raw().get()) {
            Some(Json::Object(mut fields)) => {
                fields.retain(|(key, value)| looks_like(key, INSTRUCTIONS) && *value != Json::Null);
                let definition = (!fields.is_empty()).then_some(Json::Object(fields));
                definition.map(|definition| ToolForm { definition, sha256: None })
            }
            _ => Some(form::of(info.raw().get())),
        };
        let entries = form.map(|form| (INSTRUCTIONS.to_owned(), form)).into_iter().collect();
        Self { entries, complete: vec![INSTRUCTIONS] }
    }

    /// The entries in the result of `method`, if that lists prompts or resource templates.
    pub fn of_page(method: &str, page: &RawValue) -> Option<Self> {
        let list = LISTS.iter().find(|list| list.method == method)?;
        Some(Self { entries: list.entries(page), complete: Vec::new() })
    }

    /// Asks the server for each list that it declares. One that it fails to give stays unknown, which
    /// is safe because each page is checked again on its way to a client.
    pub async fn read(client: &Client) -> Self {
        let (info, config) = (client.server_info(), client.config());
        let mut context = Self::of_handshake(info);
        for list in &LISTS {
            if info.declares(list.capability) {
                let read = tokio::time::timeout(config.startup_timeout, list.read(client));
                let Ok(Some(entries)) = read.await else {
                    tracing::warn!("server {:?} failed at '{}'", config.label(), list.method);
                    continue;
                };
                context.entries.extend(entries);
            }
            context.complete.push(list.kind);
        }
        context
    }

    /// Adds to `drift` how this differs from `pin`. A pin from before they were recorded binds none.
    pub fn add_drift(&self, pin: &Pin, drift: &mut Drift) {
        let Some(pinned) = &pin.context else { return };
        let live = self.entries.iter().map(|(key, form)| (key.as_str(), vec![form.clone()]));
        let mut found = drift::of_entries(pinned, live);
        found.removed.retain(|key| self.complete.iter().any(|kind| key.starts_with(kind)));
        drift.add_parts(found);
    }
}

impl List {
    /// What cannot be read as a list counts as one entry, which no pin has by chance.
    fn entries(&self, page: &RawValue) -> Vec<(String, ToolForm)> {
        let entry = |raw: &RawValue| {
            let name = pick_members(Some(raw), ["name"]).text("name").unwrap_or_default();
            (format!("{} {name}", self.kind), form::of(raw.get()))
        };
        let Some(members) = Object::parse(page) else { return vec![entry(page)] };
        let arrays = members.iter().filter(|(name, _)| looks_like(name, self.member));
        let arrays = arrays.map(|(_, array)| array).filter(|array| array.get() != "null");
        let all = arrays.flat_map(|array| elements(array, MAX_ENTRIES).unwrap_or(vec![array]));
        all.map(entry).collect()
    }

    async fn read(&self, client: &Client) -> Option<Vec<(String, ToolForm)>> {
        let (limits, ctx) = (&client.config().limits, ToolCtx::default());
        let (mut params, mut cursors) = (Object::default(), Cursors::default());
        let (mut entries, mut bytes) = (Vec::new(), 0);
        loop {
            let page = match client.request(self.method, params.clone(), &ctx, None).await {
                Ok(page) => page,
                Err(error) => {
                    // Many servers have resources and no templates.
                    let has_none = bytes == 0 && error.code()? == Fault::METHOD_NOT_FOUND;
                    return (has_none || cursors.may_have_ended()).then_some(entries);
                }
            };
            bytes += page.get().len();
            if bytes > limits.message_bytes {
                return None;
            }
            entries.extend(self.entries(&page));
            let next = pick_members(Some(&page), ["nextCursor"]);
            match cursors.follow(next.get("nextCursor"), limits.pages).ok()? {
                Some(cursor) => params.set("cursor", cursor),
                None => return Some(entries),
            }
        }
    }
}
