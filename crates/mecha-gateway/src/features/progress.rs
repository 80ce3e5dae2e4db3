//! The client's progress on a server's request. It never sees the token that the server chose.

use std::collections::HashMap;
use std::sync::Mutex;

use mecha::mcp::Object;
use mecha_proto::RequestId;
use serde_json::value::RawValue;

use super::Features;
use crate::caller::{PROGRESS, PROGRESS_TOKEN as TOKEN};
use crate::lock;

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
    /// Passes the client's progress to the one server whose request it is working on.
    pub(super) fn relay_report(&self, params: Option<&RawValue>) {
        let mut report = params.and_then(Object::parse).unwrap_or_default();
        let asker = report.text(TOKEN).and_then(|ours| lock(&self.reports.0).get(&ours).cloned());
        if let Some((server, token)) = asker {
            report.set(TOKEN, &token);
            self.servers.notify_one(&server, PROGRESS, Some(&report.to_raw()));
        }
    }
}
