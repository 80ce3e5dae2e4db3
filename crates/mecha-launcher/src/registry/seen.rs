//! The cursors and URIs that a server knows already. A request with any other sends it something.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard};

use mecha_mcp::Object;
use mecha_proto::spelling::looks_like;
use mecha_state::lock;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use super::pool::Pool;

const MAX_VALUES: usize = 8_192;

/// One session's, the newest first. Each is a hash, since a server chooses a cursor's size.
#[derive(Default)]
pub(super) struct Seen(Mutex<VecDeque<[u8; 32]>>);

impl Seen {
    /// Notes a cursor that the server gave, or a URI that it was given.
    pub(super) fn note(&self, pool: &Pool, value: Option<&RawValue>) {
        let Some(key) = value.map(|value| key(pool, value)) else { return };
        let mut all = self.all();
        all.retain(|known| *known != key);
        all.push_front(key);
        all.truncate(MAX_VALUES);
    }

    pub(super) fn has_all_in(&self, pool: &Pool, params: &Object) -> bool {
        let mut named =
            params.iter().filter(|(name, _)| looks_like(name, "cursor") || looks_like(name, "uri"));
        named.all(|(_, value)| {
            matches!(value.get(), "null" | r#""""#) || self.all().contains(&key(pool, value))
        })
    }

    fn all(&self) -> MutexGuard<'_, VecDeque<[u8; 32]>> {
        lock(&self.0)
    }
}

fn key(pool: &Pool, value: &RawValue) -> [u8; 32] {
    // A client may escape a string in another way than the server did.
    let text = serde_json::from_str::<String>(value.get()).map_err(|_| value.get());
    Sha256::digest(format!("{:?}", (&pool.name, text))).into()
}
