//! Verifying a JWT against one set of keys.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jsonwebtoken::Algorithm::{
    self, ES256, ES384, EdDSA, PS256, PS384, PS512, RS256, RS384, RS512,
};
use jsonwebtoken::crypto::{CryptoProvider, aws_lc};
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{DecodingKey, Header, Validation};
use mecha_state::lock;
use serde_json::Value;

use crate::identity::{Claims, Expected, Identity, Proof, Refusal};
use crate::token::Digest;

/// How far the issuer's clock may be ahead of ours. It is no extension of `exp`.
const MAX_CLOCK_SKEW: Duration = Duration::from_secs(60);
/// OpenID Connect allows no longer `sub`.
const MAX_SUBJECT_BYTES: usize = 255;
/// A token that names no key is tried with each, so this bounds the work for one.
const MAX_KEYS_TRIED: usize = 8;
/// How much the tokens may add up to whose verdicts are kept.
const MAX_VERIFIED_BYTES: usize = 4 << 20;

pub(super) struct KeySet {
    keys: Vec<Key>,
    /// The tokens that these keys have verified, and their size. They go when the keys do.
    verified: Mutex<(HashMap<Digest, Arc<Identity>>, usize)>,
}

struct Key {
    id: Option<String>,
    /// The key says which it may be used with. None of them has a shared secret.
    algorithms: Vec<Algorithm>,
    public: DecodingKey,
}

/// The header of what looks like a JWT. Nothing in it is verified.
pub(super) fn header(token: &str) -> Result<Header, Refusal> {
    jsonwebtoken::decode_header(token).or(Err(Refusal::Wrong("the token is wrong")))
}

impl Key {
    /// `None` for a key that is not for signatures, or is of another kind.
    fn new(jwk: &Value) -> Option<Self> {
        let text = |name| jwk.get(name).and_then(Value::as_str);
        let curve = || DecodingKey::from_ec_components(text("x")?, text("y")?).ok();
        let (mut algorithms, public) = match (text("kty")?, text("crv")) {
            ("RSA", _) => (
                vec![RS256, RS384, RS512, PS256, PS384, PS512],
                DecodingKey::from_rsa_components(text("n")?, text("e")?).ok()?,
            ),
            ("EC", Some("P-256")) => (vec![ES256], curve()?),
            ("EC", Some("P-384")) => (vec![ES384], curve()?),
            ("OKP", Some("Ed25519")) => {
                (vec![EdDSA], DecodingKey::from_ed_components(text("x")?).ok()?)
            }
            _ => return None,
        };
        algorithms.retain(|own| text("alg").is_none_or(|only| only.parse().ok() == Some(*own)));
        let verifies = text("use").is_none_or(|purpose| purpose == "sig")
            && jwk["key_ops"].as_array().is_none_or(|all| all.iter().any(|it| it == "verify"));
        let id = text("kid").map(str::to_owned);
        (verifies && !algorithms.is_empty()).then_some(Self { id, algorithms, public })
    }
}

impl KeySet {
    pub(super) fn new(document: &Value) -> Self {
        // The crate would panic in a program that has compiled in both of its providers.
        if CryptoProvider::try_get_default().is_none() {
            let _another_came_first = aws_lc::DEFAULT_PROVIDER.install_default();
        }
        let keys = document["keys"].as_array().into_iter().flatten().filter_map(Key::new);
        Self { keys: keys.collect(), verified: Mutex::default() }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    pub(super) fn has_key_for(&self, header: &Header) -> bool {
        self.named_by(header).next().is_some()
    }

    fn named_by(&self, header: &Header) -> impl Iterator<Item = &Key> {
        self.keys.iter().filter(|key| header.kid.is_none() || key.id == header.kid)
    }

    /// It may have expired since.
    pub(super) fn verified_before(&self, digest: &Digest) -> Option<Arc<Identity>> {
        lock(&self.verified).0.get(digest).cloned()
    }

    /// Checks everything but the expiry, which the identity keeps.
    pub(super) fn verify(
        &self,
        token: &str,
        header: &Header,
        digest: Digest,
        expected: &Arc<Expected>,
    ) -> Result<Arc<Identity>, Refusal> {
        let mut validation = Validation::new(header.alg);
        validation.set_required_spec_claims(&["iss", "aud"]);
        validation.set_issuer(&[&expected.issuer]);
        validation.set_audience(&[&expected.audience]);
        (validation.validate_exp, validation.validate_nbf) = (false, true);
        validation.leeway = MAX_CLOCK_SKEW.as_secs();

        let keys = self.named_by(header).filter(|key| key.algorithms.contains(&header.alg));
        let decode = |key: &Key| jsonwebtoken::decode::<Value>(token, &key.public, &validation);
        let decoded = keys.take(MAX_KEYS_TRIED).map(decode).find(|decoded| {
            !decoded.as_ref().is_err_and(|it| matches!(it.kind(), ErrorKind::InvalidSignature))
        });
        let decoded = decoded.ok_or(Refusal::Wrong("the token's signature is wrong"))?;
        let claims = decoded.map_err(|error| Refusal::Wrong(in_words(error.kind())))?.claims;
        let identity = Arc::new(identity(&claims, expected).map_err(Refusal::Wrong)?);

        let (verified, bytes) = &mut *lock(&self.verified);
        if *bytes > MAX_VERIFIED_BYTES {
            (*verified, *bytes) = Default::default();
        }
        *bytes += token.len();
        verified.insert(digest, identity.clone());
        Ok(identity)
    }
}

fn in_words(error: &ErrorKind) -> &'static str {
    match error {
        ErrorKind::InvalidIssuer => "the token is from another issuer",
        ErrorKind::InvalidAudience => "the token is for another audience",
        ErrorKind::ImmatureSignature => "the token is not valid yet",
        ErrorKind::MissingRequiredClaim(_) => "the token names no issuer, or no audience",
        _ => "the token is malformed",
    }
}

fn identity(claims: &Value, expected: &Arc<Expected>) -> Result<Identity, &'static str> {
    let expires = claims["exp"].as_f64().and_then(|it| Duration::try_from_secs_f64(it).ok());
    let expires = expires.ok_or("the token has no expiry")?;
    let subject = claims["sub"].as_str().filter(|it| (1..=MAX_SUBJECT_BYTES).contains(&it.len()));
    // Escaped, it is safe in any log, and still differs from every other.
    let subject = subject.ok_or("the token has no `sub` of 1 to 255 bytes")?.escape_default();
    // The claim's own name may hold dots, as a URL does. Otherwise they lead into an object.
    let path = &expected.groups_claim;
    let groups =
        claims.get(path).or_else(|| path.split('.').try_fold(claims, |it, key| it.get(key)));
    let groups = match groups {
        Some(Value::Array(all)) => {
            all.iter().filter_map(Value::as_str).map(str::to_owned).collect()
        }
        Some(Value::String(one)) => vec![one.clone()],
        _ => Vec::new(),
    };
    Ok(Identity {
        // Users' data is found by this, so a change to it needs a migration. No issuer has a space.
        key: format!("oidc:{} {subject}", expected.issuer).into(),
        name: Some(format!("oidc:{subject}")),
        proof: Proof::Jwt(Claims { checked_against: expected.clone(), groups, expires }),
    })
}
