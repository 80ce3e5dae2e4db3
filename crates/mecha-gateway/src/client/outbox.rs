//! The queue of messages for a client, and which are dropped when it reads slowly.

use std::collections::{HashSet, VecDeque};
use std::pin::pin;
use std::sync::Mutex;

use mecha_state::lock;
use tokio::sync::Notify;

/// Logs and progress are dropped while this many bytes of them are queued.
const MAX_LOW_BYTES: usize = 1 << 20;
/// Notifications of changes are dropped while this many bytes of them are queued.
const MAX_CHANGE_BYTES: usize = 4 << 20;
/// While this many bytes are queued, no new request is read or sent.
const BUSY_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Priority {
    /// A log or progress.
    Low,
    /// A notification that something has changed. It is dropped if an equal one is still queued.
    Change,
    /// A reply or a request, which is never dropped.
    #[default]
    Required,
}

/// One message for the client.
#[derive(Default)]
pub(crate) struct Outgoing {
    /// One line of JSON.
    pub(crate) text: String,
    pub(crate) priority: Priority,
    /// It is the reply that ends an exchange, and closes the outbox.
    pub(crate) is_last: bool,
    /// The code of a reply that is an error.
    pub(crate) error_code: Option<i64>,
    /// It rejects a request for its envelope or its `_meta`.
    pub(crate) is_bad_request: bool,
}

#[derive(Default)]
pub(crate) struct Outbox {
    queue: Mutex<Queue>,
    filled: Notify,
    drained: Notify,
}

#[derive(Default)]
struct Queue {
    messages: VecDeque<Outgoing>,
    /// By [`Priority`].
    bytes: [usize; 3],
    changes: HashSet<String>,
    closed: bool,
    /// Its reader has written all that it took, and waits for more.
    is_idle: bool,
    write_directly: Option<fn(&str) -> bool>,
}

impl Outbox {
    pub(crate) fn push(&self, priority: Priority, text: String) {
        self.send(Outgoing { text, priority, ..Outgoing::default() });
    }

    /// While the reader is idle, a message is first offered to `write`, which saves waking it.
    pub(crate) fn write_directly(&self, write: Option<fn(&str) -> bool>) {
        lock(&self.queue).write_directly = write;
    }

    pub(crate) fn send(&self, message: Outgoing) {
        let (mut queue, Outgoing { text, priority, .. }) = (lock(&self.queue), &message);
        if queue.is_idle && !queue.closed && queue.write_directly.is_some_and(|write| write(text)) {
            return;
        }
        let queued = queue.bytes[*priority as usize];
        let is_kept = match priority {
            Priority::Low => queued < MAX_LOW_BYTES,
            Priority::Change => queued < MAX_CHANGE_BYTES && queue.changes.insert(text.clone()),
            Priority::Required => true,
        };
        if is_kept && !queue.closed {
            queue.bytes[*priority as usize] += text.len();
            (queue.closed, queue.is_idle) = (message.is_last, false);
            queue.messages.push_back(message);
            self.filled.notify_one();
        }
    }

    /// The next message, or `None` once it is closed and empty. It has one reader. Safe to cancel.
    pub(crate) async fn next(&self) -> Option<Outgoing> {
        loop {
            {
                let mut queue = lock(&self.queue);
                if let Some(message) = queue.messages.pop_front() {
                    queue.bytes[message.priority as usize] -= message.text.len();
                    if message.priority == Priority::Change {
                        queue.changes.remove(&message.text);
                    }
                    self.drained.notify_waiters();
                    return Some(message);
                }
                if queue.closed {
                    return None;
                }
                queue.is_idle = true;
            }
            self.filled.notified().await;
        }
    }

    pub(crate) fn close(&self) {
        lock(&self.queue).closed = true;
        self.filled.notify_waiters();
        self.filled.notify_one();
        self.drained.notify_waiters();
    }

    /// Closes and empties it, because its reader has gone.
    pub(crate) fn abandon(&self) {
        *lock(&self.queue) = Queue { closed: true, ..Queue::default() };
    }

    pub(crate) fn is_closed(&self) -> bool {
        lock(&self.queue).closed
    }

    pub(crate) fn bytes(&self) -> usize {
        lock(&self.queue).bytes.iter().sum()
    }

    pub(crate) fn is_busy(&self) -> bool {
        self.bytes() >= BUSY_BYTES
    }

    /// Waits until it is not busy, or is closed, since it may then never be read.
    pub(crate) async fn writable(&self) {
        let must_wait = || self.is_busy() && !self.is_closed();
        while must_wait() {
            let drained = pin!(self.drained.notified());
            if must_wait() {
                drained.await;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    fn take_all(outbox: &Outbox) -> Vec<String> {
        std::iter::from_fn(|| outbox.next().now_or_never().flatten()).map(|it| it.text).collect()
    }

    #[test]
    fn a_notice_is_merged_only_with_one_that_still_waits() {
        let outbox = Outbox::default();
        ["a", "b", "a"].into_iter().for_each(|notice| outbox.push(Priority::Change, notice.into()));
        assert_eq!(take_all(&outbox), ["a", "b"]);
        outbox.push(Priority::Change, "a".into());
        assert_eq!(take_all(&outbox), ["a"]);
    }

    #[test]
    fn there_is_no_room_until_the_backlog_is_read() {
        let outbox = Outbox::default();
        outbox.push(Priority::Required, "x".repeat(BUSY_BYTES));
        let mut room = pin!(outbox.writable());
        assert!(room.as_mut().now_or_never().is_none());
        take_all(&outbox);
        assert!(room.now_or_never().is_some());
    }

    #[test]
    fn nobody_waits_for_room_once_it_is_closed() {
        let outbox = Outbox::default();
        outbox.push(Priority::Required, "x".repeat(BUSY_BYTES));
        let mut room = pin!(outbox.writable());
        assert!(room.as_mut().now_or_never().is_none());
        outbox.close();
        assert!(room.now_or_never().is_some());
    }
}
