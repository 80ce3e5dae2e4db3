//! Which member of a group gave out a `requestState`, since only that one can take it back.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

use mecha_mcp::Object;
use serde::Deserialize;
use sha2::{Digest, Sha256};

use super::pool::Pool;

/// How many states a session remembers. The retry of an older one goes to any member.
const MAX_STATES: usize = 1024;

/// A hash, since a server chooses the state's size.
type Key = [u8; 32];

/// One session's open rounds, the newest first, each with its member's name.
#[derive(Default)]
pub(super) struct Rounds(Mutex<VecDeque<(Key, String)>>);

#[derive(Deserialize)]
struct Issued {
    #[serde(rename = "requestState")]
    state: String,
}

impl Rounds {
    /// Notes any state in `result`, which `member` gave for the tool or method `what`.
    pub(super) fn note(&self, pool: &Pool, what: &str, member: &str, result: &str) {
        if pool.members.len() > 1
            && let Ok(Issued { state }) = serde_json::from_str(result)
        {
            let mut open = self.open();
            open.push_front((key(pool, what, &state), member.to_owned()));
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
        let wanted = key(pool, what, &params?.text("requestState")?);
        self.open().iter().find(|(key, _)| *key == wanted).map(|(_, member)| member.clone())
    }

    fn open(&self) -> MutexGuard<'_, VecDeque<(Key, String)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn key(pool: &Pool, what: &str, state: &str) -> Key {
    Sha256::digest(format!("{:?}", (&pool.name, what, state))).into()
}
