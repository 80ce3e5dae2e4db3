//! Holds back what a server asks and tells, other than `roots/list` and logs, until it has passed
//! the drift check.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use mecha_mcp::tool::async_trait;
use mecha_mcp::{Host, Object, RpcError};
use mecha_sandbox::host::Roots;
use mecha_state::lock;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::sync::watch;

/// How many notifications are held back, and how large each may be. Others are dropped.
const MAX_HELD_BACK: usize = 64;
const MAX_HELD_BACK_BYTES: usize = 64 << 10;

/// The host as one run of a server sees it.
pub(super) struct GatedHost {
    host: Arc<dyn Host>,
    /// Whether the server has passed the check at its start.
    is_open: watch::Sender<bool>,
    held_back: Mutex<Vec<(String, Option<Box<RawValue>>)>>,
    /// Each request that the host has yet to answer holds a clone.
    pending: Arc<()>,
    /// The server did not survive `server/discover` as its first message.
    needs_initialize: bool,
    roots: Roots,
}

impl GatedHost {
    pub(super) fn new(host: Arc<dyn Host>, needs_initialize: bool, roots: Roots) -> Arc<Self> {
        let (is_open, held_back, pending) = Default::default();
        Arc::new(Self { host, is_open, held_back, pending, needs_initialize, roots })
    }

    pub(super) fn open(&self, server: &str) {
        let mut held_back = lock(&self.held_back);
        for (method, params) in held_back.drain(..) {
            self.host.notification(server, &method, params.as_deref());
        }
        self.is_open.send_replace(true);
    }

    /// Whether the server waits for an answer of the host's.
    pub(super) fn has_pending_request(&self) -> bool {
        Arc::strong_count(&self.pending) > 1
    }

    /// Whether the server is asked for the stateless revision first.
    pub(super) fn prefers_stateless(&self) -> bool {
        self.handshake().is_some_and(|it| mecha_proto::revision::is_stateless(&it))
    }
}

#[async_trait]
impl Host for GatedHost {
    fn capabilities(&self) -> Object {
        self.host.capabilities()
    }

    fn handshake(&self) -> Option<Object> {
        let mut handshake = self.host.handshake()?;
        if self.needs_initialize && mecha_proto::revision::is_stateless(&handshake) {
            handshake.remove("protocolVersion");
        }
        Some(handshake)
    }

    async fn request(
        &self,
        server: &str,
        method: &str,
        params: Option<&RawValue>,
    ) -> Result<Box<RawValue>, RpcError> {
        // Some servers ask for the roots before they will list their tools.
        if method != "roots/list" {
            drop(self.is_open.subscribe().wait_for(|is_open| *is_open).await);
        }
        let _pending = self.pending.clone();
        let answer = self.host.request(server, method, params).await?;
        if method == "roots/list" {
            root_paths(&answer).iter().for_each(|path| self.roots.add(path));
        }
        Ok(answer)
    }

    fn notification(&self, server: &str, method: &str, params: Option<&RawValue>) {
        let mut held_back = lock(&self.held_back);
        let bytes = method.len() + params.map_or(0, |params| params.get().len());
        if *self.is_open.borrow() || method == "notifications/message" {
            self.host.notification(server, method, params);
        } else if held_back.len() < MAX_HELD_BACK && bytes <= MAX_HELD_BACK_BYTES {
            held_back.push((method.to_owned(), params.map(RawValue::to_owned)));
        }
    }
}

fn root_paths(answer: &RawValue) -> Vec<PathBuf> {
    let answer: Value = serde_json::from_str(answer.get()).unwrap_or_default();
    let roots = answer["roots"].as_array().into_iter().flatten();
    let paths = roots.filter_map(|root| root["uri"].as_str()?.strip_prefix("file://"));
    let decoded = paths.map(|path| percent_encoding::percent_decode_str(path).collect());
    decoded.map(|path| OsString::from_vec(path).into()).collect()
}
