//! Progress in both directions. Neither side ever sees a token that the other chose.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use mecha::mcp::Object;
use mecha::tool::{Progress, ProgressCallback, ToolCtx};
use mecha_proto::RequestId;
use serde_json::value::RawValue;

use super::Features;
use crate::lock;
use crate::outbox::Need;

pub(super) const PROGRESS: &str = "notifications/progress";
const TOKEN: &str = "progressToken";

/// For each of our tokens, the server that waits for the client's progress, and its own token.
#[derive(Default)]
pub(crate) struct Reports(Mutex<HashMap<String, (String, Box<RawValue>)>>);

/// The client's reports are relayed until this is dropped.
pub(crate) struct Expected<'a>(&'a Reports, String);

impl Reports {
    /// Swaps the token of a server's request, if it has one, for one of ours.
    pub(crate) fn expect(&self, server: &str, params: &mut Object) -> Option<Expected<'_>> {
        let mut meta = params.object("_meta")?;
        let theirs = meta.remove(TOKEN)?;
        let ours = RequestId::random().ok().map(|token| token.to_string());
        ours.iter().for_each(|ours| meta.set(TOKEN, ours));
        params.set("_meta", &meta);
        lock(&self.0).insert(ours.clone()?, (server.to_owned(), theirs));
        Some(Expected(self, ours?))
    }
}

impl Drop for Expected<'_> {
    fn drop(&mut self) {
        lock(&self.0.0).remove(&self.1);
    }
}

impl Features {
    /// The setting in which a request's progress reaches the client, if it asked for that.
    pub(super) fn reporting(&self, params: &Object) -> ToolCtx {
        let token = params.object("_meta").and_then(|mut meta| meta.remove(TOKEN));
        let progress = token.filter(|token| token.get() != "null").map(|token| {
            let client = self.client.clone();
            Arc::new(move |report: Progress| {
                if let Ok(mut report) = serde_json::from_str::<Object>(&report.raw) {
                    report.set(TOKEN, &token);
                    client.tell(Need::Chatter, PROGRESS, Some(&report.to_raw()));
                }
            }) as ProgressCallback
        });
        ToolCtx { progress, ..Default::default() }
    }

    /// Passes the client's progress to the one server whose request it is working on.
    pub(super) fn relay_report(&self, params: Option<&RawValue>) {
        let mut report = params.and_then(Object::parse).unwrap_or_default();
        let asker = report.text(TOKEN).and_then(|ours| lock(&self.reports.0).get(&ours).cloned());
        if let Some((server, token)) = asker {
            report.set(TOKEN, &token);
            self.registry.notify_one(&server, PROGRESS, Some(&report.to_raw()));
        }
    }
}
