//! What a server is told of its client: mecha's own name, or the handshake of a proxy's client.

use std::sync::Arc;

use mecha_proto::meta::TASKS_EXTENSION;
use mecha_proto::{Envelope, Object, Request, Revision, revision};
use serde_json::json;
use serde_json::value::{RawValue, to_raw_value};

use crate::Host;

#[derive(Default)]
pub(crate) struct Offer {
    capabilities: Object,
    handshake: Option<Object>,
}

impl Offer {
    pub(crate) fn of(host: Option<&Arc<dyn Host>>) -> Self {
        let of = |host: &Arc<dyn Host>| Self {
            capabilities: host.capabilities(),
            handshake: host.handshake(),
        };
        host.map(of).unwrap_or_default()
    }

    /// Whether the proxy's client is stateless, if there is one.
    pub(crate) fn is_stateless(&self) -> Option<bool> {
        self.handshake.as_ref().map(revision::is_stateless)
    }

    pub(crate) fn initialize(&self) -> Request {
        let has_session =
            |it: &&Object| it.get("protocolVersion").is_some() && !revision::is_stateless(it);
        if let Some(handshake) = self.handshake.as_ref().filter(has_session) {
            return Request::initialize(handshake.clone());
        }
        let mut params = Object::default();
        params.set("capabilities", &self.capabilities);
        params.set("clientInfo", &self.client());
        Request::initialize(params)
    }

    /// What a stateless server is offered. `tasks` says whether that includes their extension, whose
    /// results someone must follow up; without it, the host's word holds.
    pub(crate) fn stateless_capabilities(&self, tasks: Option<bool>) -> Object {
        let theirs = self.handshake.as_ref().and_then(|handshake| handshake.object("capabilities"));
        let mut capabilities = theirs.unwrap_or_else(|| self.capabilities.clone());
        if tasks.is_some_and(|tasks| tasks != has_tasks(&capabilities)) {
            let mut extensions = capabilities.object("extensions").unwrap_or_default();
            if extensions.remove(TASKS_EXTENSION).is_none() {
                extensions.set(TASKS_EXTENSION, &Object::default());
            }
            capabilities.set("extensions", &extensions);
        }
        capabilities
    }

    pub(crate) fn envelope(&self, revision: Revision, capabilities: &Object) -> Envelope {
        Envelope::new(revision, &self.client(), capabilities)
    }

    /// That of the requests which open a connection.
    pub(crate) fn opening_envelope(&self, revision: Revision) -> Envelope {
        let tasks = (self.is_stateless() != Some(true)).then_some(false);
        self.envelope(revision, &self.stateless_capabilities(tasks))
    }

    fn client(&self) -> Box<RawValue> {
        let theirs = self.handshake.as_ref().and_then(|handshake| handshake.get("clientInfo"));
        let ours = || json!({"name": "mecha", "version": env!("CARGO_PKG_VERSION")});
        theirs.map_or_else(|| to_raw_value(&ours()).unwrap_or_default(), RawValue::to_owned)
    }
}

pub(crate) fn has_tasks(capabilities: &Object) -> bool {
    capabilities.object("extensions").is_some_and(|all| all.get(TASKS_EXTENSION).is_some())
}
