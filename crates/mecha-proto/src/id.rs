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
        getrandom::fill(&mut bytes).map_err(|error| io::Error::other(error.to_string()))?;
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
