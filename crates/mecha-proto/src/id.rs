//! Request ids that a server cannot guess, and so cannot answer ahead.

use std::{fmt, io};

use serde_json::value::RawValue;

use crate::json;

/// The id of one of our requests, and its progress token: 128 random bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RequestId(u128);

impl RequestId {
    /// A new id from the system's random source.
    pub fn random() -> io::Result<Self> {
        let mut bytes = [0; 16];
        fill(&mut bytes)?;
        Ok(Self(u128::from_ne_bytes(bytes)))
    }

    /// The id that `raw` spells, if it is one of our kind.
    pub fn parse(raw: &RawValue) -> Option<Self> {
        let text = json::text(raw)?;
        let digits = text.strip_prefix('m').filter(|digits| digits.len() == 32)?;
        u128::from_str_radix(digits, 16).ok().map(Self)
    }
}

/// The id as it is sent. The letter keeps a server from reading it as a number.
impl fmt::Display for RequestId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "m{:032x}", self.0)
    }
}

/// Ids from the system's random source, of which one system call fetches many.
#[derive(Default)]
pub struct RequestIds(Vec<[u8; 16]>);

impl RequestIds {
    const BATCH: usize = 32;

    /// A new id.
    pub fn take(&mut self) -> io::Result<RequestId> {
        loop {
            if let Some(bytes) = self.0.pop() {
                return Ok(RequestId(u128::from_ne_bytes(bytes)));
            }
            let mut fresh = vec![[0; 16]; Self::BATCH];
            fill(fresh.as_flattened_mut())?;
            self.0 = fresh;
        }
    }
}

fn fill(bytes: &mut [u8]) -> io::Result<()> {
    getrandom::fill(bytes).map_err(|error| io::Error::other(error.to_string()))
}

#[cfg(test)]
#[test]
fn no_id_comes_twice_across_refills() {
    let (mut ids, count) = (RequestIds::default(), 3 * RequestIds::BATCH + 1);
    let taken: std::collections::HashSet<_> = (0..count).map(|_| ids.take().unwrap()).collect();
    assert_eq!(taken.len(), count);
}
