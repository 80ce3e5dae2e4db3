//! A bearer token, and the only comparison that is made with one.

use std::fmt;

use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

/// The index of the token that a client sent. Where none is needed, all clients have the same.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Credential(pub(super) usize);

/// A bearer token that lets a client in. Only its digest is kept.
#[derive(Clone)]
pub struct Token {
    digest: [u8; 32],
    name: Option<String>,
}

impl Token {
    /// `None` unless `secret` is one or more visible ASCII characters, which any client can send.
    pub fn new(secret: &str) -> Option<Self> {
        let fits = !secret.is_empty() && secret.bytes().all(|byte| byte.is_ascii_graphic());
        fits.then(|| Self { digest: Sha256::digest(secret).into(), name: None })
    }

    /// Names its credential. Servers' private homes follow the name, so they are still there after
    /// the secret has changed.
    ///
    /// Without a name, a gateway's only token has the homes that the servers have on stdio, and one
    /// of several has homes that follow its secret.
    #[must_use]
    pub fn named(self, name: &str) -> Self {
        Self { name: Some(name.to_owned()), ..self }
    }

    pub(super) fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// Users' data is found by this, so a change to it needs a migration.
    pub(super) fn home_scope(&self) -> String {
        match &self.name {
            Some(name) => format!("token:{name}"),
            None => format!("token-hash:{}", hex::encode(&Sha256::digest(self.digest)[..16])),
        }
    }

    /// Which of `tokens` was sent. Digests are compared, each one whole, so the time that it takes
    /// tells nothing of a token's content or length.
    pub(super) fn find(tokens: &[Self], sent: &[u8]) -> Option<usize> {
        let sent: [u8; 32] = Sha256::digest(sent).into();
        let equal = tokens.iter().map(|token| bool::from(token.digest.ct_eq(&sent)));
        equal.enumerate().fold(None, |found, (index, is_equal)| found.or(is_equal.then_some(index)))
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Token(..)")
    }
}

#[cfg(test)]
#[test]
fn homes_follow_the_name_and_without_one_the_secret() {
    let [old, new] = ["old", "new"].map(|secret| Token::new(secret).unwrap());
    assert_ne!(old.home_scope(), new.home_scope());
    assert_eq!([old, new].map(|it| it.named("A").home_scope()), ["token:A", "token:A"]);
}
