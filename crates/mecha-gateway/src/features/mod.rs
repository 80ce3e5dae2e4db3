//! What a client can ask for. Each feature owns its state, and knows nothing of the session.

pub(crate) mod changes;
pub(crate) mod completions;
pub(crate) mod handshake;
pub(crate) mod logging;
pub(crate) mod prompts;
pub(crate) mod resources;
pub(crate) mod subscriptions;
pub(crate) mod tasks;
pub(crate) mod tools;
mod uri_routes;
