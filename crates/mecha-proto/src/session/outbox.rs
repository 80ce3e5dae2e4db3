//! The lines that wait to be written, in order.

use std::collections::BTreeMap;

use crate::RequestId;

/// While this many bytes of answers and notifications wait, further ones are dropped: a server
/// that sends requests and reads nothing must not fill our memory.
const MOST_NOTICE_BYTES: usize = 4 << 20;

/// A place in the queue, by which a request can be withdrawn before it is written.
pub(super) type Place = u64;

#[derive(Default)]
pub(super) struct Outbox {
    lines: BTreeMap<Place, (String, Option<RequestId>)>,
    next: Place,
    notice_bytes: usize,
}

impl Outbox {
    pub(super) fn push_request(&mut self, id: RequestId, line: String) -> Place {
        self.push(line, Some(id))
    }

    pub(super) fn push_notice(&mut self, line: String) {
        if self.has_room_for(0) {
            self.notice_bytes += line.len();
            self.push(line, None);
        }
    }

    /// Whether a notice would be taken after `bytes` more of them.
    pub(super) fn has_room_for(&self, bytes: usize) -> bool {
        self.notice_bytes + bytes < MOST_NOTICE_BYTES
    }

    /// Says whether the line was still there.
    pub(super) fn withdraw(&mut self, place: Place) -> bool {
        self.lines.remove(&place).is_some()
    }

    /// The next line, with its id if it is a request.
    pub(super) fn pop(&mut self) -> Option<(String, Option<RequestId>)> {
        let (_, (line, id)) = self.lines.pop_first()?;
        if id.is_none() {
            self.notice_bytes -= line.len();
        }
        Some((line, id))
    }

    fn push(&mut self, line: String, id: Option<RequestId>) -> Place {
        self.next += 1;
        self.lines.insert(self.next, (line, id));
        self.next
    }
}
