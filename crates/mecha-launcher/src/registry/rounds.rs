//! Which member of a group gave out a `requestState` or a task, since only that one knows it.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard};

use mecha_mcp::Object;
use mecha_proto::pick_members;
use mecha_state::lock;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use super::pool::Pool;

const STATE: &str = "requestState";
const TASK_ID: &str = "taskId";

/// How many states a session remembers. The retry of an older one goes to any member.
const MAX_STATES: usize = 1024;

/// A hash, since a server chooses the state's size.
#[derive(PartialEq)]
struct Key([u8; 32]);

/// One session's open rounds, the newest first, each with its member's name.
#[derive(Default)]
pub(super) struct Rounds(Mutex<VecDeque<(Key, String)>>);

impl Rounds {
    /// Notes any state or task in `result`, which `member` gave for the tool or method `what`.
    pub(super) fn note(&self, pool: &Pool, what: &str, member: &str, result: &RawValue) {
        let result = pick_members(Some(result), [STATE, TASK_ID, "task"]);
        if let Some(key) = Key::of(pool, what, &result.object("task").unwrap_or(result)) {
            let mut open = self.open();
            open.retain(|(known, _)| *known != key);
            open.push_front((key, member.to_owned()));
            open.truncate(MAX_STATES);
        }
    }

    /// The member that a request with these `params` must go to.
    pub(super) fn issuer(
        &self,
        pool: &Pool,
        what: &str,
        params: Option<&Object>,
    ) -> Option<String> {
        let wanted = Key::of(pool, what, params?)?;
        self.open().iter().find(|(key, _)| *key == wanted).map(|(_, member)| member.clone())
    }

    fn open(&self) -> MutexGuard<'_, VecDeque<(Key, String)>> {
        lock(&self.0)
    }
}

impl Key {
    fn of(pool: &Pool, what: &str, object: &Object) -> Option<Self> {
        let state = object.text(STATE).map(|state| (Some(what), state));
        let issued = state.or_else(|| Some((None, object.text(TASK_ID)?)))?;
        Some(Self(Sha256::digest(format!("{:?}", (&pool.name, issued))).into()))
    }
}
