//! The keys of `_meta` by which a stateless revision does without a handshake.

use crate::Object;

/// The revision in which a request is written.
pub const PROTOCOL_VERSION: &str = "io.modelcontextprotocol/protocolVersion";
/// The name and version of a request's sender.
pub const CLIENT_INFO: &str = "io.modelcontextprotocol/clientInfo";
/// What a server may ask for in the course of a request.
pub const CLIENT_CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
/// The lowest level of the log messages that a request wants.
pub const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
/// The id of the `subscriptions/listen` request that a notification belongs to.
pub const SUBSCRIPTION_ID: &str = "io.modelcontextprotocol/subscriptionId";
/// The name and version of a result's sender.
pub const SERVER_INFO: &str = "io.modelcontextprotocol/serverInfo";

/// The name of the extension by which a stateless server may answer a call with a task.
pub const TASKS_EXTENSION: &str = "io.modelcontextprotocol/tasks";

const ALL: [&str; 6] =
    [PROTOCOL_VERSION, CLIENT_INFO, CLIENT_CAPABILITIES, LOG_LEVEL, SUBSCRIPTION_ID, SERVER_INFO];

/// Takes these keys out. They speak for one hop, and a server picks its era by them.
pub(crate) fn strip(meta: &mut Object) {
    ALL.into_iter().for_each(|key| drop(meta.remove(key)));
}

/// `params` without these keys, and without a `_meta` that held nothing else.
pub(crate) fn stripped(mut params: Object) -> Object {
    if let Some(mut meta) = params.object("_meta") {
        strip(&mut meta);
        match meta.iter().next() {
            Some(_) => params.set("_meta", &meta),
            None => drop(params.remove("_meta")),
        }
    }
    params
}
