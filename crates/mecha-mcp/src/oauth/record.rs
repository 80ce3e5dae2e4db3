//! What is stored of a login.

use std::time::SystemTime;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize, Serializer};
use subtle::ConstantTimeEq;

use super::bearer::Scopes;
use crate::McpError;

/// One login, for one URL.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Record {
    /// As the config spelled it.
    pub(super) url: String,
    pub(super) issuer: Issuer,
    pub(super) tokens: Tokens,
    /// The scopes that the user was asked for.
    pub(super) asked: Scopes,
    /// The scopes that the server has since found lacking.
    pub(super) wanted: Scopes,
}

/// Where the tokens came from. They and the client's secret go to no other endpoint, whatever the
/// server says later.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Issuer {
    pub(super) id: String,
    pub(super) token_endpoint: String,
    pub(super) revocation_endpoint: Option<String>,
    pub(super) resource: String,
    pub(super) client: Client,
}

/// Our client id and credentials at an authorization server.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Client {
    pub(super) id: String,
    pub(super) proof: ClientAuth,
}

/// How a client authenticates at the token endpoint.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum ClientAuth {
    None,
    Basic(Secret),
    Post(Secret),
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Tokens {
    pub(super) access: Secret,
    pub(super) refresh: Option<Secret>,
    /// In seconds since 1970.
    pub(super) issued_at: u64,
    pub(super) lifetime: Option<u64>,
    /// Whether they come from a refresh, and not straight from a login.
    pub(super) refreshed: bool,
}

impl Tokens {
    /// Whether the access token is in its last minute, or in the second half of a shorter life.
    pub(super) fn is_due(&self, now: u64) -> bool {
        let age = now.saturating_sub(self.issued_at);
        self.lifetime.is_some_and(|lifetime| age >= lifetime - (lifetime / 2).min(60))
    }

    pub(super) fn has_expired(&self, now: u64) -> bool {
        self.lifetime.is_some_and(|lifetime| now.saturating_sub(self.issued_at) >= lifetime)
    }
}

pub(super) fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_secs())
}

/// A secret that can be stored, and cannot be printed.
#[derive(Clone, Deserialize)]
#[serde(from = "String")]
pub(super) struct Secret(pub(super) SecretString);

impl Secret {
    /// 256 random bits, fit for a URL.
    pub(super) fn random() -> Result<Self, McpError> {
        let mut bytes = [0; 32];
        getrandom::fill(&mut bytes)
            .map_err(|error| McpError::other(format!("there is no randomness: {error}")))?;
        Ok(BASE64_URL_SAFE_NO_PAD.encode(bytes).into())
    }

    pub(super) fn expose(&self) -> &str {
        self.0.expose_secret()
    }

    pub(super) fn is(&self, other: &str) -> bool {
        self.expose().as_bytes().ct_eq(other.as_bytes()).into()
    }
}

impl From<String> for Secret {
    fn from(text: String) -> Self {
        Self(text.into())
    }
}

impl Serialize for Secret {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.expose())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_due_before_it_expires_but_not_at_once() {
        let first_due = |lifetime| {
            let access = String::new().into();
            let tokens = Tokens { access, refresh: None, issued_at: 9, lifetime, refreshed: false };
            (0..4000).find(|age| tokens.is_due(9 + age))
        };
        assert_eq!(first_due(Some(3600)), Some(3540));
        assert_eq!(first_due(Some(30)), Some(15));
        assert_eq!(first_due(Some(u64::MAX)), None);
        assert_eq!(first_due(None), None);
    }
}
