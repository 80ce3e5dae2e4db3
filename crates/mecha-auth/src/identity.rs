//! What a bearer token turns out to be: someone's, or refused.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use crate::rate_limit::KnownAddresses;
use crate::token::Digest;

/// Who has shown a token. It does not hold the token.
pub struct Identity {
    /// Stands for the person, whichever of their tokens this is, and keys their private homes:
    /// `credential:NAME`, `token:NAME`, `token-hash:HASH` or `oidc:ISSUER SUB`. It is empty for
    /// the gateway's own user, who has the homes of stdio.
    pub key: Arc<str>,
    /// What events call them: a credential's or a token's name, or `oidc:SUB`.
    pub name: Option<String>,
    pub(crate) proof: Proof,
}

pub(crate) enum Proof {
    /// None is asked for.
    None,
    Static(Digest, KnownAddresses),
    Jwt(Claims),
}

/// What a JWT must fit, from the config.
#[derive(PartialEq, Eq)]
pub(crate) struct Expected {
    pub(crate) issuer: String,
    pub(crate) audience: String,
    pub(crate) groups_claim: String,
}

/// What is kept of a verified JWT.
pub(crate) struct Claims {
    pub(crate) checked_against: Arc<Expected>,
    pub(crate) groups: Vec<String>,
    /// Since the Unix epoch.
    pub(crate) expires: Duration,
}

impl Identity {
    /// Whether an issuer vouches for them. No config lists such people, so any number may come.
    pub fn is_of_oidc(&self) -> bool {
        matches!(self.proof, Proof::Jwt(_))
    }

    /// How long it is until `grace` after the token has expired. Only a JWT ever does.
    pub(crate) fn time_left(&self, grace: Duration) -> Duration {
        let Proof::Jwt(claims) = &self.proof else { return Duration::MAX };
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        claims.expires.saturating_add(grace).saturating_sub(now)
    }
}

/// Why a token lets nobody in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// None was sent.
    Missing,
    /// It is wrong, for this reason.
    Wrong(&'static str),
    /// It was right, and has expired.
    Expired,
    /// It is right, but is in none of the config's groups.
    NoGroup,
    /// Its address has sent too many wrong ones, and should wait so long.
    TooMany(Duration),
    /// The issuer's keys cannot be fetched, so nothing is known of it.
    NoKeys,
}
