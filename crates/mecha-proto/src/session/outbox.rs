//! The lines that wait to be written, in order.

use std::collections::BTreeMap;

use crate::RequestId;

/// While this many bytes of answers and notifications wait, further ones are dropped: a server
/// that sends requests and reads nothing must not fill our memory.
const MAX_ONE_WAY_BYTES: usize = 4 << 20;

/// A place in the queue, by which a request can be withdrawn before it is written.
pub(super) type Position = u64;

#[derive(Default)]
pub(super) struct Outbox {
    lines: BTreeMap<Position, (String, Option<RequestId>)>,
    next: Position,
    one_way_bytes: usize,
}

impl Outbox {
    pub(super) fn push_request(&mut self, id: RequestId, line: String) -> Position {
        self.push(line, Some(id))
    }

    pub(super) fn push_one_way(&mut self, line: String) {
        if self.has_room_for(0) {
            self.one_way_bytes += line.len();
            self.push(line, None);
        }
    }

    /// Whether a one-way message would be accepted after `bytes` more of them.
    pub(super) fn has_room_for(&self, bytes: usize) -> bool {
        self.one_way_bytes + bytes < MAX_ONE_WAY_BYTES
    }

    /// Says whether the line was still there.
    pub(super) fn withdraw(&mut self, position: Position) -> bool {
        self.lines.remove(&position).is_some()
    }

    /// The next line, with its id if it is a request.
    pub(super) fn pop(&mut self) -> Option<(String, Option<RequestId>)> {
        let (_, (line, id)) = self.lines.pop_first()?;
        if id.is_none() {
            self.one_way_bytes -= line.len();
        }
        Some((line, id))
    }

    fn push(&mut self, line: String, id: Option<RequestId>) -> Position {
        self.next += 1;
        self.lines.insert(self.next, (line, id));
        self.next
    }
}
