//! People whom an OIDC issuer vouches for, and the cache of its keys.

mod fetch;
mod jwt;

use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use mecha_config::Oidc;
use mecha_env::HostEnv;
use mecha_mcp::remote::web;
use mecha_state::lock;
use tokio::time::Instant;

use self::jwt::KeySet;
use crate::identity::{Expected, Identity, Refusal};
use crate::token::Digest;

/// The keys are fetched at least this often, so a key that the issuer removes stops counting.
const MAX_REFRESH_INTERVAL: Duration = Duration::from_secs(5 * 60);
/// An issuer's `Cache-Control` can shorten that, down to this.
const MIN_REFRESH_INTERVAL: Duration = Duration::from_secs(5);
/// Anyone can send a token that names a new key. Those cause one fetch in this time, as failures do.
const RETRY_INTERVAL: Duration = Duration::from_secs(5);
/// While the issuer is down, its last keys count for so long.
const MAX_KEY_AGE: Duration = Duration::from_secs(60 * 60);

pub(crate) struct Issuer {
    pub(crate) expected: Arc<Expected>,
    client: reqwest::Client,
    cache: Mutex<Cache>,
    /// Held during each fetch. It has when the last one ended that a token caused.
    fetching: Arc<tokio::sync::Mutex<Option<Instant>>>,
}

#[derive(Default)]
struct Cache {
    /// The last keys, and when they came.
    keys: Option<(Arc<KeySet>, Instant)>,
    /// Why the last fetch failed.
    failure: Option<String>,
}

impl Issuer {
    /// The issuer of `oidc`, which is `last` if that fits. A new one starts fetching its keys.
    pub(crate) fn of(
        oidc: &Oidc,
        last: Option<&Arc<Self>>,
        env: &HostEnv,
    ) -> Result<Arc<Self>, String> {
        let Oidc { issuer, audience, groups_claim, .. } = oidc.clone();
        let expected = Arc::new(Expected { issuer, audience, groups_claim });
        if let Some(last) = last.filter(|last| last.expected == expected) {
            return Ok(last.clone());
        }
        let runtime = tokio::runtime::Handle::try_current().map_err(|it| it.to_string())?;
        let client = web::builder(env).and_then(web::finish).map_err(|it| it.to_string())?;
        let (cache, fetching) = Default::default();
        let issuer = Arc::new(Self { expected, client, cache, fetching });
        runtime.spawn(Self::keep_fresh(Arc::downgrade(&issuer)));
        Ok(issuer)
    }

    pub(crate) async fn verify(
        self: &Arc<Self>,
        token: &str,
        digest: Digest,
    ) -> Result<Arc<Identity>, Refusal> {
        if let Some(identity) = self.keys().and_then(|keys| keys.verified_before(&digest)) {
            return Ok(identity);
        }
        let header = jwt::header(token)?;
        let with_its_key = || self.keys().filter(|keys| keys.has_key_for(&header));
        if with_its_key().is_none() {
            let mut last = self.fetching.clone().lock_owned().await;
            if with_its_key().is_none() && last.is_none_or(|it| it.elapsed() >= RETRY_INTERVAL) {
                // In a task, or a caller who hangs up could keep every fetch from ending.
                let this = self.clone();
                let _ended = tokio::spawn(async move {
                    this.refresh().await;
                    *last = Some(Instant::now());
                })
                .await;
            }
        }
        match with_its_key() {
            Some(keys) => keys.verify(token, &header, digest, &self.expected),
            None if lock(&self.cache).failure.is_some() => Err(Refusal::NoKeys),
            None => {
                Err(Refusal::Wrong("the token is signed with a key that the issuer does not list"))
            }
        }
    }

    fn keys(&self) -> Option<Arc<KeySet>> {
        let (keys, fetched) = lock(&self.cache).keys.clone()?;
        (fetched.elapsed() < MAX_KEY_AGE).then_some(keys)
    }

    /// Ends once no table has the issuer.
    async fn keep_fresh(issuer: Weak<Self>) {
        while let Some(this) = issuer.upgrade() {
            let fetching = this.fetching.clone().lock_owned().await;
            let next = this.refresh().await;
            drop((fetching, this));
            tokio::time::sleep(next).await;
        }
    }

    /// Fetches the keys, and gives the time until that is due again.
    async fn refresh(&self) -> Duration {
        let issuer = &self.expected.issuer;
        let fetched = fetch::keys(&self.client, issuer).await;
        let mut cache = lock(&self.cache);
        match fetched {
            Ok((document, max_age)) => {
                let keys = KeySet::new(&document);
                if keys.is_empty() && cache.keys.as_ref().is_none_or(|(last, _)| !last.is_empty()) {
                    tracing::warn!(
                        "{issuer} lists no RSA, P-256, P-384 or Ed25519 key for signatures"
                    );
                }
                *cache = Cache { keys: Some((Arc::new(keys), Instant::now())), failure: None };
                max_age.unwrap_or(Duration::MAX).clamp(MIN_REFRESH_INTERVAL, MAX_REFRESH_INTERVAL)
            }
            Err(why) => {
                if cache.failure.replace(why.clone()).as_ref() != Some(&why) {
                    tracing::warn!("cannot fetch the keys of the OIDC issuer {issuer}: {why}");
                }
                RETRY_INTERVAL
            }
        }
    }
}
