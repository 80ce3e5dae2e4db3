//! The queue between those who record and the thread that writes. Recording makes no system call as
//! a rule, and never waits for the disk: a record that finds the queue full is dropped and counted.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, SystemTime};

use mecha_state::Event;
use mecha_state::lock;

use crate::events::Filter;
use crate::record::Activity;
use crate::segments;
use crate::writer::{Batch, Queued, Writer};

/// How long a record may wait to be written, and so what SIGKILL can lose.
const WRITE_INTERVAL: Duration = Duration::from_millis(500);
/// After so many intervals without a record, the thread sleeps until it is woken.
const MAX_IDLE_INTERVALS: u32 = 120;
/// So many records are written at once, without waiting for the interval.
const BATCH_RECORDS: usize = 512;
const MAX_QUEUED_RECORDS: usize = 16 * BATCH_RECORDS;

/// Writes the history of one process's servers.
pub struct Recorder {
    shared: Arc<Shared>,
    filter: Filter,
    /// Started by the first record.
    has_thread: OnceLock<bool>,
}

struct Shared {
    queue: Mutex<Queue>,
    writer: Mutex<Writer>,
    filled: Condvar,
    written: Condvar,
}

#[derive(Default)]
struct Queue {
    batch: Batch,
    is_asleep: bool,
    is_writing: bool,
    is_flushing: bool,
}

impl Recorder {
    /// For this state directory. Nothing is touched before the first record is written.
    pub fn new(state: &Path) -> Self {
        let writer = Mutex::new(Writer::new(segments::directory(state)));
        let (queue, filled, written) = Default::default();
        Self {
            shared: Arc::new(Shared { queue, writer, filled, written }),
            filter: Filter::default(),
            has_thread: OnceLock::new(),
        }
    }

    /// Says which config file the server of this name comes from, and where it is started.
    pub fn set_origin(&self, server: &str, origin: PathBuf, directory: PathBuf) {
        lock(&self.shared.queue).batch.origins.push((server.to_owned(), [origin, directory]));
    }

    /// Queues the record of an event, if it is of a kind that the history keeps.
    pub fn record_event(&self, Event { time, server, caller, kind, .. }: Event) {
        if let Some(activity) = self.filter.activity(&server, kind) {
            self.queue(time, server, caller, activity);
        }
    }

    /// Queues a record.
    pub fn record(&self, time: SystemTime, server: String, activity: Activity) {
        self.queue(time, server, None, activity);
    }

    fn queue(
        &self,
        time: SystemTime,
        server: String,
        caller: Option<String>,
        mut activity: Activity,
    ) {
        activity.clip();
        let mut queue = lock(&self.shared.queue);
        if queue.batch.records.len() >= MAX_QUEUED_RECORDS {
            *queue.batch.dropped.entry(server).or_default() += 1;
            return;
        }
        queue.batch.records.push(Queued { time, server, caller, activity });
        if std::mem::take(&mut queue.is_asleep) || queue.batch.records.len() == BATCH_RECORDS {
            self.shared.filled.notify_one();
        }
        drop(queue);
        self.has_thread.get_or_init(|| {
            let shared = self.shared.clone();
            std::thread::Builder::new().name("history".into()).spawn(move || shared.run()).is_ok()
        });
    }

    /// Waits up to `timeout` for every record so far to be written, and says whether they are.
    pub fn flush(&self, timeout: Duration) -> bool {
        let mut queue = lock(&self.shared.queue);
        if self.has_thread.get() != Some(&true) {
            drop(self.shared.write(queue));
            return true;
        }
        queue.is_flushing = true;
        self.shared.filled.notify_one();
        let is_busy = |queue: &mut Queue| queue.is_writing || !queue.batch.records.is_empty();
        let waited = self.shared.written.wait_timeout_while(queue, timeout, is_busy);
        !waited.unwrap_or_else(PoisonError::into_inner).1.timed_out()
    }
}

impl Shared {
    fn run(&self) {
        let (mut queue, mut idle_intervals) = (lock(&self.queue), 0);
        loop {
            let can_wait =
                |queue: &mut Queue| !queue.is_flushing && queue.batch.records.len() < BATCH_RECORDS;
            let waited = self.filled.wait_timeout_while(queue, WRITE_INTERVAL, can_wait);
            queue = waited.unwrap_or_else(PoisonError::into_inner).0;
            queue.is_flushing = false;
            if !queue.batch.records.is_empty() {
                (queue, idle_intervals) = (self.write(queue), 0);
            } else if idle_intervals < MAX_IDLE_INTERVALS {
                idle_intervals += 1;
            } else {
                queue.is_asleep = true;
                let woken = self.filled.wait_while(queue, |queue| queue.is_asleep);
                queue = woken.unwrap_or_else(PoisonError::into_inner);
            }
        }
    }

    /// Writes what is queued, with the queue unlocked meanwhile.
    fn write<'a>(&'a self, mut queue: MutexGuard<'a, Queue>) -> MutexGuard<'a, Queue> {
        let batch = std::mem::take(&mut queue.batch);
        queue.is_writing = true;
        drop(queue);
        lock(&self.writer).write(batch);
        let mut queue = lock(&self.queue);
        queue.is_writing = false;
        self.written.notify_all();
        queue
    }
}
