//! The tasks that clients follow up at a server, which is not idle between their polls.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use mecha_proto::pick_members;
use mecha_state::lock;
use serde_json::value::RawValue;
use tokio::time::Instant;

/// How long a task counts as running after the server last said so. Its client may have gone.
const TASK_TIMEOUT: Duration = Duration::from_secs(3_600);
const MAX_TASKS: usize = 1_024;
const MAX_ID_BYTES: usize = 1_024;

/// By id, until when each counts.
#[derive(Default)]
pub(super) struct RunningTasks(Mutex<BTreeMap<String, Instant>>);

impl RunningTasks {
    /// Takes the result of a call, or that of a request which is `about` a task.
    pub(super) fn note(&self, about: Option<String>, result: Option<&RawValue>) {
        let members = pick_members(result, ["task", "taskId", "status"]);
        let task = members.object("task").unwrap_or(members);
        let Some(id) = about.or_else(|| task.text("taskId")) else { return };
        let is_running =
            matches!(task.text("status").as_deref(), Some("working" | "input_required"));
        let (mut all, now) = (self.all(), Instant::now());
        all.retain(|own, until| *own != id && *until > now);
        if is_running && all.len() < MAX_TASKS && id.len() <= MAX_ID_BYTES {
            all.insert(id, now + TASK_TIMEOUT);
        }
    }

    pub(super) fn busy_until(&self) -> Option<Instant> {
        self.all().values().max().copied()
    }

    fn all(&self) -> MutexGuard<'_, BTreeMap<String, Instant>> {
        lock(&self.0)
    }
}
