//! Logging in to one server, and out.

use std::fmt;
use std::sync::Arc;

use mecha_config::{McpServerConfig, OAuth};
use mecha_env::{HostEnv, inert_line};
use mecha_mcp::{McpError, McpErrorKind};
use url::Url;

use crate::bearer::{Bearer, Scopes};
use crate::callback::Callback;
use crate::consent::{self, OFFLINE_ACCESS, UserAgent};
use crate::discovery::{self, Discovered, is_same, lists};
use crate::fetch::Fetcher;
use crate::record::{Issuer, Record};
use crate::store::{Kept, Slot, Store};
use crate::{registration, ssrf, tokens};

/// The login for one server's URL. As an [`Authorizer`](mecha_mcp::remote::Authorizer) it gives out the
/// stored token and refreshes it; with a [`UserAgent`] it also logs in when the server asks.
#[derive(Clone)]
pub struct Login {
    name: String,
    /// The command that logs in to this server.
    command: String,
    url: Url,
    config: OAuth,
    env: Arc<HostEnv>,
    pub(crate) slot: Slot,
    pub(crate) agent: Option<Arc<dyn UserAgent>>,
    /// Held while the user is being asked, so that they are asked one thing at a time.
    pub(crate) asking: Arc<tokio::sync::Mutex<()>>,
}

/// What [`Login::log_out`] did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LoggedOut {
    /// There was no login.
    Already,
    /// The tokens are forgotten. Their issuer may honour them until they expire.
    Forgotten,
    /// The tokens are forgotten, and their issuer has revoked them.
    Revoked,
}

impl Login {
    /// The login for `server.remote`, kept in `store`. Nothing is read or sent yet.
    pub fn new(server: &McpServerConfig, env: &HostEnv, store: Store) -> Result<Self, McpError> {
        let name = inert_line(server.label());
        let wrong = |why: &str| {
            McpError::new(McpErrorKind::Policy, format!("server {name:?} has no login: {why}"))
        };
        let remote = server.remote.as_ref().ok_or_else(|| {
            wrong("it runs on this machine, and takes its credentials from its `env`")
        })?;
        let mut url = Url::parse(&remote.url).map_err(|_| wrong("its `url` is not a URL"))?;
        url.set_fragment(None);
        if !ssrf::is_secure(&url) {
            return Err(wrong("OAuth needs an https URL, except on loopback"));
        }
        let is_bare = server.name.is_empty() || server.name_is_prefix_only;
        Ok(Self {
            command: format!("mecha-run login {}", if is_bare { "--url URL" } else { &name }),
            name,
            url,
            config: remote.oauth.clone().unwrap_or_default(),
            env: Arc::new(env.clone()),
            slot: store.slot(&remote.url),
            agent: None,
            asking: Arc::default(),
        })
    }

    /// Lets it ask the user, through `agent`, for a login or for more scopes. The time that they
    /// take counts against the timeout of the request that was refused.
    #[must_use]
    pub fn with_user_agent(self, agent: Arc<dyn UserAgent>) -> Self {
        Self { agent: Some(agent), ..self }
    }

    /// Logs in through the user agent, in place of any earlier login, whose scopes are kept.
    pub async fn log_in(&self) -> Result<Kept, McpError> {
        let agent = self.agent.as_deref().ok_or_else(|| self.needs_login("needs a login"))?;
        let _one_at_a_time = self.asking.lock().await;
        self.authorize(agent, None).await
    }

    /// Forgets the login, and then asks its issuer to revoke it. If that fails, a warning is logged.
    pub async fn log_out(&self) -> Result<LoggedOut, McpError> {
        let failed = |error| self.failed("could not be logged out", &error);
        let guard = self.slot.lock().await.map_err(failed)?;
        let record = guard.read().await;
        guard.remove().await.map_err(failed)?;
        let revoked = async {
            let Some(Record { issuer, tokens, .. }) = record? else {
                return Ok(LoggedOut::Already);
            };
            let is_revoked = tokens::revoke(&self.fetcher().await?, &issuer, &tokens).await?;
            Ok(if is_revoked { LoggedOut::Revoked } else { LoggedOut::Forgotten })
        };
        Ok(revoked.await.unwrap_or_else(|error| {
            tracing::warn!("{}", self.failed("could not have its tokens revoked", &error));
            LoggedOut::Forgotten
        }))
    }

    pub(crate) async fn authorize(
        &self,
        agent: &dyn UserAgent,
        challenge: Option<Bearer>,
    ) -> Result<Kept, McpError> {
        let stored = async {
            let record = self.grant(agent, challenge).await?;
            self.slot.lock().await?.replace(record).await
        };
        stored.await.map_err(|error| self.failed("could not be logged in to", &error))
    }

    async fn grant(
        &self,
        agent: &dyn UserAgent,
        challenge: Option<Bearer>,
    ) -> Result<Record, McpError> {
        // Taking the lock shows that the store can be written, before the user is asked.
        let earlier = self.slot.lock().await?.read().await?;
        let known = earlier.as_ref().map(|record| &record.issuer);
        let fetcher = self.fetcher().await?;
        let challenge = match challenge {
            Some(challenge) => challenge,
            None => discovery::fetch_challenge(&fetcher, &self.url).await?,
        };
        let (expected, last) = (self.config.issuer.as_deref(), known.map(|it| &*it.id));
        let found = discovery::discover(&fetcher, &self.url, &challenge, expected, last).await?;
        let metadata = &found.metadata;
        consent::page(&fetcher, metadata).await?;
        fetcher.check_url(&metadata.token_endpoint).await?;

        let same = earlier.as_ref().filter(|record| is_same(&record.issuer.id, &metadata.issuer));
        let asked = self.scopes(&challenge, &found, same);
        let callback = Callback::listen(&self.config).await?;
        let client = match registration::configured(&self.config, &self.env, metadata, known)? {
            Some(client) => client,
            None => registration::register(&fetcher, metadata, &callback.uri, &asked).await?,
        };
        let other_proof = registration::other_proof(metadata, &client.proof);
        let mut issuer = Issuer {
            id: metadata.issuer.clone(),
            token_endpoint: metadata.token_endpoint.clone(),
            revocation_endpoint: metadata.revocation_endpoint.clone(),
            resource: found.resource.clone(),
            client,
        };
        let mut needs_consent = same.is_some_and(|record| record.needs_consent);
        let code =
            consent::ask(agent, &fetcher, metadata, &issuer, &asked, needs_consent, callback)
                .await?;
        let tokens = tokens::redeem(&fetcher, &mut issuer, other_proof, &code, &asked).await?;
        // OpenID Connect lets an issuer ignore that scope without `prompt=consent`.
        if !needs_consent && asked.contains(OFFLINE_ACCESS) && tokens.refresh.is_none() {
            needs_consent = true;
            tracing::warn!(
                "server {:?}: its issuer gave no refresh token. Run `{}` again, which then asks \
                 for consent to offline access",
                self.name,
                self.command
            );
        }
        let wanted = same.map(|record| record.wanted.clone()).unwrap_or_default();
        Ok(Record { url: self.slot.url().into(), issuer, tokens, asked, wanted, needs_consent })
    }

    fn scopes(&self, challenge: &Bearer, found: &Discovered, earlier: Option<&Record>) -> Scopes {
        let mut scopes: Scopes = self.config.scopes.iter().cloned().collect();
        if scopes.is_empty() {
            scopes.clone_from(match challenge.scopes.is_empty() {
                true => &found.scopes,
                false => &challenge.scopes,
            });
            scopes.extend(earlier.iter().flat_map(|record| record.asked.clone()));
        }
        scopes.extend(earlier.iter().flat_map(|record| record.wanted.clone()));
        if challenge.lacks_scope {
            scopes.extend(challenge.scopes.clone());
        }
        // By itself, it would take the place of the issuer's default scopes.
        if !scopes.is_empty() && lists(&found.metadata.scopes_supported, OFFLINE_ACCESS) {
            scopes.insert(OFFLINE_ACCESS.into());
        }
        scopes
    }

    pub(crate) async fn fetcher(&self) -> Result<Fetcher, McpError> {
        Fetcher::for_server(&self.url, &self.env).await
    }

    pub(crate) fn failed(&self, outcome: &str, cause: &McpError) -> McpError {
        McpError::new(cause.kind(), format!("server {:?} {outcome}: {cause}", self.name))
    }

    pub(crate) fn refuses(&self, what: &str) -> McpError {
        crate::refusal(format!("server {:?} {what}", self.name))
    }

    pub(crate) fn needs_login(&self, why: &str) -> McpError {
        self.refuses(&format!("{why}\n help: run `{}`", self.command))
    }
}

impl fmt::Debug for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Login").field("server", &self.name).finish_non_exhaustive()
    }
}
