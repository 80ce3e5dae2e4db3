//! A bearer token, and the only comparison that is made with one.

use std::fmt;

use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

/// A bearer token that lets a client in. Only its digest is kept.
#[derive(Clone)]
pub struct Token([u8; 32]);

impl Token {
    /// `None` unless `secret` is one or more visible ASCII characters, which any client can send.
    pub fn new(secret: &str) -> Option<Self> {
        let fits = !secret.is_empty() && secret.bytes().all(|byte| byte.is_ascii_graphic());
        fits.then(|| Self(Sha256::digest(secret).into()))
    }

    /// Which of `tokens` was shown. Digests are compared, each one whole, so the time that it takes
    /// tells nothing of a token's content or length.
    pub(super) fn find(tokens: &[Self], shown: &[u8]) -> Option<usize> {
        let shown: [u8; 32] = Sha256::digest(shown).into();
        let equal = tokens.iter().map(|token| bool::from(token.0.ct_eq(&shown)));
        equal.enumerate().fold(None, |found, (index, is_equal)| found.or(is_equal.then_some(index)))
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Token(..)")
    }
}
