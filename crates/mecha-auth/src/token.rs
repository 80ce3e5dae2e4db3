//! A static bearer token.

use std::fmt;

use sha2::{Digest as _, Sha256};

/// A shorter token could be guessed, even at a limited rate.
pub const MIN_TOKEN_CHARS: usize = 16;

/// Tokens are kept and looked up only as this. So the time that a lookup takes tells nothing of a
/// token's content or length.
pub(crate) type Digest = [u8; 32];

pub(crate) fn digest(secret: &str) -> Digest {
    Sha256::digest(secret).into()
}

/// A bearer token that lets a client in. Only its digest is kept.
#[derive(Clone)]
pub struct Token {
    pub(crate) digest: Digest,
    pub(crate) name: Option<String>,
}

impl Token {
    /// `None` unless `secret` is one or more visible ASCII characters, which any client can send.
    pub fn new(secret: &str) -> Option<Self> {
        let fits = !secret.is_empty() && secret.bytes().all(|byte| byte.is_ascii_graphic());
        fits.then(|| Self { digest: digest(secret), name: None })
    }

    /// Names its credential. Events name the caller by it. Servers' private homes follow the name,
    /// so they are still there after the secret has changed.
    ///
    /// Without a name, a gateway's only token has the homes that the servers have on stdio, and one
    /// of several has homes that follow its secret.
    #[must_use]
    pub fn named(self, name: &str) -> Self {
        Self { name: Some(name.to_owned()), ..self }
    }

    /// Users' data is found by this, so a change to it needs a migration.
    pub(crate) fn home_scope(&self) -> String {
        match &self.name {
            Some(name) => format!("token:{name}"),
            None => format!("token-hash:{}", hex::encode(&Sha256::digest(self.digest)[..16])),
        }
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
