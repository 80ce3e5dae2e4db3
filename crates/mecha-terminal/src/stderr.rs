//! The only writer to standard error. A client may never read that stream, so no caller writes
//! to it: a thread does, and lines that find its queue full are dropped and counted.

use std::collections::VecDeque;
use std::io;
use std::sync::{Condvar, LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;

use crate::json_log;

/// How much may wait. Events have as much again, and so have notes, so that a server's lines crowd
/// out neither.
const MAX_RELAYED_BYTES: usize = 1 << 20;

/// What a line in the queue takes besides its text.
const LINE_OVERHEAD_BYTES: usize = 64;

/// How long one of our own lines is waited for, so that it keeps its place among the results.
const ORDER_TIMEOUT: Duration = Duration::from_millis(20);

static QUEUE: Mutex<Queue> = Mutex::new(Queue { lines: VecDeque::new(), bytes: 0, dropped: 0 });
static FILLED: Condvar = Condvar::new();
static DRAINED: Condvar = Condvar::new();

/// Started by the first line, since most runs write none.
static HAS_THREAD: LazyLock<bool> =
    LazyLock::new(|| std::thread::Builder::new().name("stderr".into()).spawn(drain).is_ok());

struct Queue {
    lines: VecDeque<String>,
    /// Of those, and of the one that is being written.
    bytes: usize,
    dropped: u64,
}

impl Queue {
    fn push(&mut self, text: String) {
        self.bytes += text.len() + LINE_OVERHEAD_BYTES;
        self.lines.push_back(text);
    }

    fn report_dropped(&mut self) {
        if let count @ 1.. = std::mem::take(&mut self.dropped) {
            let note = format!("lines dropped while standard error was not read: {count}");
            let as_json = json_log::is_on().then(|| json_log::line("note", &note, &[]));
            self.push(as_json.unwrap_or_else(|| format!("note: {note}\n")));
        }
    }
}

/// Writes text of our own.
pub fn write(text: String) {
    if enqueue(text, 3 * MAX_RELAYED_BYTES) {
        flush(ORDER_TIMEOUT);
    }
}

/// Writes an event.
pub fn event(line: String) {
    enqueue(line, 2 * MAX_RELAYED_BYTES);
}

/// Writes a line of a server's log.
pub fn relay(line: String) {
    enqueue(line, MAX_RELAYED_BYTES);
}

/// Waits up to `timeout` for all to be written, and says whether it is.
pub fn flush(timeout: Duration) -> bool {
    let waited = DRAINED.wait_timeout_while(queue(), timeout, |queue| queue.bytes > 0);
    !waited.unwrap_or_else(PoisonError::into_inner).1.timed_out()
}

/// Says whether nothing else was waiting.
fn enqueue(text: String, max_bytes: usize) -> bool {
    if !*HAS_THREAD {
        let mut stderr = [PollFd::from_borrowed_fd(rustix::stdio::stderr(), PollFlags::OUT)];
        if poll(&mut stderr, Some(&Default::default())) == Ok(1) {
            write_all(text.as_bytes());
        }
        return false;
    }
    let mut queue = queue();
    let was_idle = queue.bytes == 0;
    if queue.bytes >= max_bytes {
        queue.dropped += 1;
        return false;
    }
    // Not at each free place, or a slow reader would get a count for every other line.
    if queue.bytes < MAX_RELAYED_BYTES / 2 {
        queue.report_dropped();
    }
    queue.push(text);
    FILLED.notify_one();
    was_idle
}

fn drain() {
    loop {
        let filled = FILLED.wait_while(queue(), |queue| queue.lines.is_empty());
        let text = filled.unwrap_or_else(PoisonError::into_inner).lines.pop_front();
        let text = text.unwrap_or_default();
        write_all(text.as_bytes());
        let mut queue = queue();
        queue.bytes -= text.len() + LINE_OVERHEAD_BYTES;
        if queue.lines.is_empty() {
            queue.report_dropped();
            queue.lines.shrink_to(64);
            DRAINED.notify_all();
        }
    }
}

/// The stream may be non-blocking, if another process shares it. An error cannot be reported.
fn write_all(mut bytes: &[u8]) {
    let stderr = io::stderr();
    while !bytes.is_empty() {
        match rustix::io::write(&stderr, bytes) {
            Ok(count @ 1..) => bytes = &bytes[count..],
            Err(Errno::INTR) => {}
            Err(Errno::AGAIN) => _ = poll(&mut [PollFd::new(&stderr, PollFlags::OUT)], None),
            _ => return,
        }
    }
}

fn queue() -> MutexGuard<'static, Queue> {
    QUEUE.lock().unwrap_or_else(PoisonError::into_inner)
}
