//! A limit of which nobody can take all.
//!
//! Half of it is reserved for the static credentials in equal parts, at least one slot for each. The
//! rest goes to whoever asks first. With OIDC, any number of people may still come, so nobody gets
//! more of that rest than stays free.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use mecha_auth::Identity;
use mecha_state::lock;

/// People of OIDC together count as so many credentials, whose parts are not reserved.
const PARTS_FOR_OIDC: usize = 32;

pub(super) struct Quota {
    limit: usize,
    /// By [`Identity::key`], how many slots each has, and whether they have a reserve.
    used: Mutex<HashMap<Arc<str>, (usize, bool)>>,
}

/// One slot, which is free again when this is dropped.
pub(super) struct Permit {
    quota: Arc<Quota>,
    pub(super) holder: Arc<str>,
}

impl Quota {
    pub(super) fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, used: Mutex::default() })
    }

    pub(super) fn limit(&self) -> usize {
        self.limit
    }

    /// `population` is the authenticator's. The error is the end of a sentence about the limit
    /// called `name`.
    pub(super) fn take(
        self: &Arc<Self>,
        who: &Identity,
        population: (usize, bool),
        name: &str,
    ) -> Result<Permit, String> {
        self.take_for(&who.key, !who.is_of_oidc(), population).map_err(|own| {
            let others = match own < self.limit {
                true => format!(", of which this credential has {own} and the rest is for others"),
                false => String::new(),
            };
            format!("the limit is {} ({name}){others}", self.limit)
        })
    }

    /// The error is how many `holder` has.
    fn take_for(
        self: &Arc<Self>,
        holder: &Arc<str>,
        has_reserve: bool,
        (credentials, has_oidc): (usize, bool),
    ) -> Result<Permit, usize> {
        let parts = credentials + if has_oidc { PARTS_FOR_OIDC } else { 0 };
        let part = (self.limit / 2 / parts.max(1)).max(1);
        let reserve = |has_reserve| if has_reserve && credentials > 0 { part } else { 0 };
        let mut used = lock(&self.used);
        let own = used.get(holder).map_or(0, |(count, _)| *count);
        if let Some(own_beyond) = own.checked_sub(reserve(has_reserve)) {
            let beyond = used.values().map(|(count, has)| count.saturating_sub(reserve(*has)));
            let free = self.limit.saturating_sub(credentials * part + beyond.sum::<usize>());
            if free == 0 || (has_oidc && own_beyond >= free) {
                return Err(own);
            }
        }
        used.insert(holder.clone(), (own + 1, has_reserve));
        Ok(Permit { quota: self.clone(), holder: holder.clone() })
    }

    /// How many slots are in use.
    pub(super) fn used(&self) -> usize {
        lock(&self.used).values().map(|(count, _)| count).sum()
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let mut used = lock(&self.quota.used);
        match used.get_mut(&self.holder) {
            Some((count @ 2.., _)) => *count -= 1,
            _ => drop(used.remove(&self.holder)),
        }
    }
}

#[cfg(test)]
#[test]
fn each_gets_a_share_after_those_before_have_taken_all_they_can() {
    // The limit, how many of the first are of OIDC, and what each gets.
    let cases: [(usize, usize, &[usize]); 7] = [
        (8, 0, &[8]),
        (8, 0, &[6, 2]),
        (13, 0, &[9, 2, 2]),
        (2, 0, &[1, 1]),
        (1, 0, &[1, 1]),
        (16, 3, &[8, 4, 2]),
        (5, 4, &[2, 1, 1, 0, 1]),
    ];
    for (limit, of_oidc, expected) in cases {
        let (quota, population) = (Quota::new(limit), (expected.len() - of_oidc, of_oidc > 0));
        let take = |who: usize| quota.take_for(&who.to_string().into(), who >= of_oidc, population);
        let all = |who| Vec::from_iter(std::iter::from_fn(|| take(who).ok()));
        for _again_once_all_are_free in 0..2 {
            let taken: Vec<_> = (0..expected.len()).map(all).collect();
            assert_eq!(taken.iter().map(Vec::len).collect::<Vec<_>>(), expected, "{limit}");
        }
        assert!(lock(&quota.used).is_empty());
    }
}
