//! The messages that wait for the client, and what gives way when it reads slowly.

use std::collections::{HashSet, VecDeque};
use std::pin::pin;
use std::sync::Mutex;

use tokio::sync::Notify;

use crate::lock;

/// Logs and progress are dropped while this many bytes of them wait.
const CHATTER_BYTES: usize = 1 << 20;
/// Notices are dropped while this many bytes of them wait.
const NOTICE_BYTES: usize = 4 << 20;
/// While this many bytes wait, nothing new is taken on.
const BUSY_BYTES: usize = 16 << 20;
/// While this many bytes wait, a result gives way to a short error.
pub(crate) const FULL_BYTES: usize = 128 << 20;

/// How much the client needs a message.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Need {
    /// A log or progress.
    Chatter,
    /// That something has changed. One that still waits stands for its like.
    Notice,
    /// A reply or a request, which is never dropped.
    Essential,
}

/// Messages for one client, in order.
#[derive(Default)]
pub(crate) struct Outbox {
    queue: Mutex<Queue>,
    filled: Notify,
    drained: Notify,
}

#[derive(Default)]
struct Queue {
    messages: VecDeque<(Need, String)>,
    /// By [`Need`].
    bytes: [usize; 3],
    notices: HashSet<String>,
    closed: bool,
}

impl Outbox {
    pub(crate) fn push(&self, need: Need, message: String) {
        let mut queue = lock(&self.queue);
        let waiting = queue.bytes[need as usize];
        let is_kept = match need {
            Need::Chatter => waiting < CHATTER_BYTES,
            Need::Notice => waiting < NOTICE_BYTES && queue.notices.insert(message.clone()),
            Need::Essential => true,
        };
        if is_kept && !queue.closed {
            queue.bytes[need as usize] += message.len();
            queue.messages.push_back((need, message));
            self.filled.notify_one();
        }
    }

    /// The next message, or `None` once it is closed and empty. It has one reader.
    pub(crate) async fn next(&self) -> Option<String> {
        loop {
            {
                let mut queue = lock(&self.queue);
                if let Some((need, message)) = queue.messages.pop_front() {
                    queue.bytes[need as usize] -= message.len();
                    if need == Need::Notice {
                        queue.notices.remove(&message);
                    }
                    self.drained.notify_waiters();
                    return Some(message);
                }
                if queue.closed {
                    return None;
                }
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

    /// Counts an exchange's last message, which waits beside it.
    pub(crate) fn count(&self, bytes: usize) {
        lock(&self.queue).bytes[Need::Essential as usize] += bytes;
    }

    /// Closes it for a reader that has gone.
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

    /// Waits until it is not busy, or is closed: then nobody may ever read it.
    pub(crate) async fn room(&self) {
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
        std::iter::from_fn(|| outbox.next().now_or_never().flatten()).collect()
    }

    #[test]
    fn a_notice_is_merged_only_with_one_that_still_waits() {
        let outbox = Outbox::default();
        ["a", "b", "a"].into_iter().for_each(|notice| outbox.push(Need::Notice, notice.into()));
        assert_eq!(take_all(&outbox), ["a", "b"]);
        outbox.push(Need::Notice, "a".into());
        assert_eq!(take_all(&outbox), ["a"]);
    }

    #[test]
    fn there_is_no_room_until_the_backlog_is_read() {
        let outbox = Outbox::default();
        outbox.push(Need::Essential, "x".repeat(BUSY_BYTES));
        let mut room = pin!(outbox.room());
        assert!(room.as_mut().now_or_never().is_none());
        take_all(&outbox);
        assert!(room.now_or_never().is_some());
    }

    #[test]
    fn nobody_waits_for_room_once_it_is_closed() {
        let outbox = Outbox::default();
        outbox.push(Need::Essential, "x".repeat(BUSY_BYTES));
        let mut room = pin!(outbox.room());
        assert!(room.as_mut().now_or_never().is_none());
        outbox.close();
        assert!(room.now_or_never().is_some());
    }
}
