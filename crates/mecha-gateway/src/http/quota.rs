//! A limit of which no credential can take all.
//!
//! Half of it is reserved for the credentials in equal parts, at least one slot for each. The rest
//! goes to whoever asks first.

use std::sync::{Arc, Mutex};

use super::token::Credential;
use crate::sync::lock;

pub(super) struct Quota {
    limit: usize,
    /// How many slots each credential can always have.
    reserved: usize,
    /// How many each has.
    used: Mutex<Vec<usize>>,
}

/// One slot, which is free again when this is dropped.
pub(super) struct Permit {
    quota: Arc<Quota>,
    pub(super) holder: Credential,
}

impl Quota {
    pub(super) fn new(limit: usize, credentials: usize) -> Arc<Self> {
        let reserved = (limit / 2 / credentials).max(1);
        let used = Mutex::new(vec![0; credentials]);
        Arc::new(Self { limit: limit.max(credentials), reserved, used })
    }

    pub(super) fn limit(&self) -> usize {
        self.limit
    }

    /// The error is the end of a sentence about the limit called `name`.
    pub(super) fn take(self: &Arc<Self>, holder: Credential, name: &str) -> Result<Permit, String> {
        let mut used = lock(&self.used);
        let committed: usize = used.iter().map(|count| self.reserved.max(*count)).sum();
        let own = used[holder.0];
        if own >= self.reserved && committed >= self.limit {
            let others = match own < self.limit {
                true => format!(", of which this credential has {own} and the rest is for others"),
                false => String::new(),
            };
            return Err(format!("the limit is {} ({name}){others}", self.limit));
        }
        used[holder.0] += 1;
        Ok(Permit { quota: self.clone(), holder })
    }

    /// How many slots are in use.
    pub(super) fn used(&self) -> usize {
        lock(&self.used).iter().sum()
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        lock(&self.quota.used)[self.holder.0] -= 1;
    }
}

#[cfg(test)]
#[test]
fn each_credential_gets_its_reserve_after_another_has_taken_all_it_can() {
    let cases: [(usize, &[usize]); 5] =
        [(8, &[8]), (8, &[6, 2]), (13, &[9, 2, 2]), (2, &[1, 1]), (1, &[1, 1])];
    for (limit, expected) in cases {
        let quota = Quota::new(limit, expected.len());
        let all = |who| Vec::from_iter(std::iter::from_fn(|| quota.take(Credential(who), "").ok()));
        for _again_once_all_are_free in 0..2 {
            let taken: Vec<_> = (0..expected.len()).map(all).collect();
            assert_eq!(taken.iter().map(Vec::len).collect::<Vec<_>>(), expected, "{limit}");
        }
    }
}
