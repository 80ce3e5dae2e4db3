//! What is stored of a login.

use std::time::SystemTime;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use mecha_mcp::McpError;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize, Serializer};
use subtle::ConstantTimeEq;

use crate::bearer::Scopes;

/// One login, for one URL.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Record {
    /// As the config spelled it.
    pub(crate) url: String,
    pub(crate) issuer: Issuer,
    pub(crate) tokens: Tokens,
    /// The scopes that the user was asked for.
    pub(crate) asked: Scopes,
    /// The scopes that the server has since found lacking.
    pub(crate) wanted: Scopes,
    /// The issuer once gave no refresh token for `offline_access`, so logins ask for consent.
    #[serde(default)]
    pub(crate) needs_consent: bool,
}

/// Where the tokens came from. They and the client's secret go to no other endpoint, whatever the
/// server says later.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Issuer {
    pub(crate) id: String,
    pub(crate) token_endpoint: String,
    pub(crate) revocation_endpoint: Option<String>,
    pub(crate) resource: String,
    pub(crate) client: Client,
}

/// Our client id and credentials at an authorization server.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Client {
    pub(crate) id: String,
    pub(crate) proof: ClientAuth,
}

/// How a client authenticates at the token endpoint.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ClientAuth {
    None,
    Basic(Secret),
    Post(Secret),
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Tokens {
    pub(crate) access: Secret,
    pub(crate) refresh: Option<Secret>,
    /// In seconds since 1970.
    pub(crate) issued_at: u64,
    pub(crate) lifetime: Option<u64>,
    /// Whether they come from a refresh, and not straight from a login.
    pub(crate) refreshed: bool,
    /// The scopes that were granted, which a refresh names.
    #[serde(default)]
    pub(crate) scopes: Scopes,
}

impl Tokens {
    /// Whether the access token is in its last minute, or in the second half of a shorter life.
    pub(crate) fn is_due(&self, now: u64) -> bool {
        let age = now.saturating_sub(self.issued_at);
        self.lifetime.is_some_and(|lifetime| age >= lifetime - (lifetime / 2).min(60))
    }

    pub(crate) fn has_expired(&self, now: u64) -> bool {
        self.lifetime.is_some_and(|lifetime| now.saturating_sub(self.issued_at) >= lifetime)
    }
}

pub(crate) fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_secs())
}

/// A secret that can be stored, and cannot be printed.
#[derive(Clone, Deserialize)]
#[serde(from = "String")]
pub(crate) struct Secret(pub(crate) SecretString);

impl Secret {
    /// 256 random bits, fit for a URL.
    pub(crate) fn random() -> Result<Self, McpError> {
        let mut bytes = [0; 32];
        getrandom::fill(&mut bytes)
            .map_err(|error| McpError::other(format!("there is no randomness: {error}")))?;
        Ok(BASE64_URL_SAFE_NO_PAD.encode(bytes).into())
    }

    pub(crate) fn expose(&self) -> &str {
        self.0.expose_secret()
    }

    pub(crate) fn is(&self, other: &str) -> bool {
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
            let (access, scopes) = (String::new().into(), Scopes::new());
            let tokens =
                Tokens { access, refresh: None, issued_at: 9, lifetime, refreshed: false, scopes };
            (0..4000).find(|age| tokens.is_due(9 + age))
        };
        assert_eq!(first_due(Some(3600)), Some(3540));
        assert_eq!(first_due(Some(30)), Some(15));
        assert_eq!(first_due(Some(u64::MAX)), None);
        assert_eq!(first_due(None), None);
    }
}
