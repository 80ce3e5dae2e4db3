//! What comes back for one posted body.

use std::sync::{Arc, Mutex, Weak};

use futures_util::future::AbortHandle;
use tokio::sync::oneshot;

use crate::lock;
use crate::outbox::Outbox;

/// One message for the client.
pub(crate) struct Outgoing {
    /// One line of JSON.
    pub(crate) text: String,
    /// It is the reply, or the array of a batch.
    pub(crate) last: bool,
    /// The code of a reply that is an error.
    pub(crate) code: Option<i64>,
    /// The request was refused for its envelope or its `_meta`.
    pub(crate) malformed: bool,
}

impl Outgoing {
    pub(super) fn reply(text: String) -> Self {
        Self { text, last: true, code: None, malformed: false }
    }
}

/// The messages that belong to a request, and then its reply.
pub(crate) struct Exchange {
    pub(super) outbox: Arc<Outbox>,
    /// Sent before the outbox closes.
    pub(super) reply: oneshot::Receiver<Outgoing>,
    /// The request, if it is cancelled when this is dropped.
    pub(super) work: Option<AbortHandle>,
}

impl Exchange {
    /// `None` after the last, and in its place if the request was cancelled. Safe to cancel.
    pub(crate) async fn next(&mut self) -> Option<Outgoing> {
        match self.outbox.next().await {
            Some(text) => Some(Outgoing { text, last: false, code: None, malformed: false }),
            None => {
                self.outbox.abandon();
                self.reply.try_recv().ok()
            }
        }
    }
}

/// The outboxes of one session's exchanges.
#[derive(Default)]
pub(super) struct Open(Mutex<Vec<Weak<Outbox>>>);

impl Open {
    pub(super) fn add(&self, outbox: &Arc<Outbox>) {
        let mut all = lock(&self.0);
        if all.len() == all.capacity() {
            all.retain(|outbox| outbox.strong_count() > 0);
        }
        all.push(Arc::downgrade(outbox));
    }

    pub(super) fn bytes(&self) -> usize {
        lock(&self.0).iter().filter_map(Weak::upgrade).map(|outbox| outbox.bytes()).sum()
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.outbox.abandon();
        self.work.iter().for_each(AbortHandle::abort);
    }
}
