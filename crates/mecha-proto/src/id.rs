//! Ids that a peer cannot guess, and so cannot answer ahead.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::{fmt, io};

use serde::Serialize;
use serde_json::value::RawValue;

use crate::json;

const HALF_BITS: u32 = 15;
const HALF: u32 = (1 << HALF_BITS) - 1;
const SMALLEST: u32 = 1 << (2 * HALF_BITS);

/// The id of one of our requests, and its progress token: a random integer from 2^30 to below 2^31.
/// Many servers take only ids that fit a signed 32-bit integer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct RequestId(u32);

impl RequestId {
    /// An id that differs from this process's last 2^30.
    ///
    /// Independent draws would repeat within some 40,000 requests, and a late reply could then
    /// reach the wrong caller. So it is a counter, permuted by a Feistel network with a random key.
    pub fn fresh() -> Self {
        static KEY: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let count = COUNT.fetch_add(1, Ordering::Relaxed);
        let (mut left, mut right) = (count >> HALF_BITS & HALF, count & HALF);
        for round in 0..4 {
            let mask = KEY.hash_one(round << HALF_BITS | right) as u32 & HALF;
            (left, right) = (right, left ^ mask);
        }
        Self(SMALLEST | left << HALF_BITS | right)
    }

    /// The id that `raw` spells, if it is one of our kind. It may come back quoted, or as a float.
    pub fn parse(raw: &RawValue) -> Option<Self> {
        let number = u32::try_from(json::integer(Some(raw))?).ok()?;
        (SMALLEST..2 * SMALLEST).contains(&number).then_some(Self(number))
    }
}

/// The id as JSON.
impl fmt::Display for RequestId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// 128 bits from the system's random source, for what must stay secret, such as a session's id.
/// The letter in front keeps a peer from reading it as a number.
pub fn random_token() -> io::Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(format!("m{:032x}", u128::from_ne_bytes(bytes)))
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn ids_fit_31_bits_do_not_repeat_and_follow_no_step() {
        // As many independent draws would hold about ten repeats.
        let ids: Vec<_> = (0..150_000).map(|_| RequestId::fresh().0).collect();
        assert!(ids.iter().all(|id| (1 << 30..1 << 31).contains(id)));
        assert_eq!(HashSet::<_>::from_iter(&ids).len(), ids.len());
        let steps: HashSet<_> = ids.windows(2).map(|pair| pair[1].wrapping_sub(pair[0])).collect();
        assert!(steps.len() > 149_000);
    }

    #[test]
    fn an_id_is_known_as_a_string_or_a_float_and_a_near_one_is_not() {
        let parse = |text| RequestId::parse(&json::raw(text));
        for same in ["1234567890", r#""1234567890""#, "1234567890.0", "1.23456789E9"] {
            assert_eq!(parse(same), Some(RequestId(1_234_567_890)), "{same}");
        }
        for other in ["1234567890.5", "5529535186", "-1234567890", "7", "[1234567890]", "null"] {
            assert_eq!(parse(other), None, "{other}");
        }
    }
}
