//! The way back to a client: its queue of messages, and our requests to it.

mod caller;
mod inputs;
mod outbox;
mod peer;

pub(crate) use self::caller::{CURRENT, Caller, LOG, PROGRESS, PROGRESS_TOKEN};
pub(crate) use self::outbox::{Outbox, Outgoing, Priority};
pub(crate) use self::peer::Client;
