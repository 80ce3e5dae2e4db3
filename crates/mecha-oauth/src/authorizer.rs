//! Using a login: which token to send, and what to do when it is refused.

use std::time::Duration;

use async_trait::async_trait;
use mecha_mcp::remote::{Challenge, TokenSource};
use mecha_mcp::{McpError, McpErrorKind};
use secrecy::{ExposeSecret, SecretString};
use tokio::time::{Instant, sleep};

use crate::bearer::{self, Bearer, join_scopes};
use crate::fetch::MAX_REPLY_BYTES;
use crate::record::{Record, Secret, Tokens, now};
use crate::{Login, quote, tokens};

/// Enough for a refresh, a new login and a step-up in a row.
const MAX_RETRIES: usize = 3;

/// How often the store is read for another process's login. After an error it is read rarely,
/// since a locked keyring prompts each time.
const POLL_INTERVAL: Duration = Duration::from_secs(1);
const POLL_INTERVAL_AFTER_ERROR: Duration = Duration::from_secs(300);

/// How long a refreshed token waits to be tried where its predecessor was refused. A refusal causes
/// a refresh, so processes that share a login would otherwise keep waking each other.
const REFRESHED_DELAY: Duration = Duration::from_secs(15 * 60);

#[async_trait]
impl TokenSource for Login {
    async fn token(&self) -> Result<Option<SecretString>, McpError> {
        let Some(Record { tokens, .. }) = self.current().await? else { return Ok(None) };
        if tokens.refresh.is_some() && tokens.is_due(now()) {
            match self.refresh(tokens.access.clone()).await {
                Ok(Some(new)) => return Ok(Some(new.0)),
                Err(error) if error.kind() != McpErrorKind::Unauthorized => {
                    if tokens.has_expired(now()) {
                        return Err(error);
                    }
                    tracing::debug!("{error}");
                }
                // The old one is sent anyway. If the server refuses it, its challenge starts a new
                // login.
                Ok(None) | Err(_) => {}
            }
        }
        Ok(Some(tokens.access.0))
    }

    async fn refused(&self, challenge: &Challenge) -> Result<(), McpError> {
        let bearer = Bearer::find(&challenge.www_authenticate);
        if challenge.status != 401 && !bearer.lacks_scope {
            return Err(self.refuses("forbids the request (status 403)"));
        }
        if challenge.earlier >= MAX_RETRIES {
            return Err(self.needs_login("refuses every token"));
        }
        let need = match self.current().await? {
            None => "needs a login".into(),
            Some(record) if !was_sent(&record, challenge) => return Ok(()),
            Some(record) if bearer.lacks_scope => self.want(&record, &bearer).await?,
            // After an earlier refusal, the token is a new one.
            Some(record) if challenge.earlier > 0 && !record.tokens.refreshed => {
                return Err(self.refuses("refuses the token of a new login"));
            }
            Some(_) if challenge.earlier > 0 => "refuses its refreshed login".into(),
            Some(record) => match self.refresh(record.tokens.access).await {
                Ok(Some(_)) => return Ok(()),
                Ok(None) => "needs a new login, as the last one has ended".into(),
                Err(error) if error.kind() == McpErrorKind::Unauthorized => {
                    tracing::warn!("{error}");
                    "needs a new login".into()
                }
                Err(error) => return Err(error),
            },
        };
        let Some(agent) = &self.agent else { return Err(self.needs_login(&need)) };
        let _one_at_a_time = self.asking.lock().await;
        if self.current().await?.is_none_or(|record| was_sent(&record, challenge)) {
            self.authorize(&**agent, Some(bearer)).await?;
        }
        Ok(())
    }

    async fn replaced(&self, refused: Option<SecretString>) {
        let is_refused =
            |token: &Secret| refused.as_ref().is_some_and(|it| token.is(it.expose_secret()));
        let began = Instant::now();
        let is_worth_trying = |tokens: &Tokens| {
            !is_refused(&tokens.access) && (!tokens.refreshed || began.elapsed() >= REFRESHED_DELAY)
        };
        loop {
            match self.slot.peek().await {
                Ok(Some(record)) if is_worth_trying(&record.tokens) => return,
                Ok(_) => sleep(POLL_INTERVAL).await,
                Err(_) => sleep(POLL_INTERVAL_AFTER_ERROR).await,
            }
        }
    }
}

impl Login {
    async fn current(&self) -> Result<Option<Record>, McpError> {
        self.slot.peek().await.map_err(|error| self.failed("has no usable login", &error))
    }

    /// The token that follows `stale`, if one can be had without the user.
    async fn refresh(&self, stale: Secret) -> Result<Option<Secret>, McpError> {
        let this = self.clone();
        // The old refresh token is invalid once the issuer answers, so a caller that gives up must not
        // stop the new one from being stored.
        let task = tokio::spawn(async move {
            let mut guard = this.slot.lock().await?;
            let Some(mut record) = guard.read().await? else { return Ok(None) };
            if !record.tokens.access.is(stale.expose()) {
                return Ok(Some(record.tokens.access));
            }
            let Some(token) = record.tokens.refresh.take() else { return Ok(None) };
            // It is not spent unless the disk has room for whatever comes back.
            guard.reserve(record.clone(), MAX_REPLY_BYTES + token.expose().len()).await?;
            let (fetcher, granted) = (this.fetcher().await?, &record.tokens.scopes);
            let new = tokens::refresh(&fetcher, &record.issuer, &token, granted).await?;
            let access = new.as_ref().map(|tokens| tokens.access.clone());
            guard.update(Record { tokens: new.unwrap_or(record.tokens), ..record }).await?;
            Ok(access)
        });
        let outcome = task.await.unwrap_or_else(|_| Err(McpError::other("it was interrupted")));
        outcome.map_err(|error| self.failed("could not have its login refreshed", &error))
    }

    /// Notes the scopes that the next login must ask for, and says that they are needed.
    async fn want(&self, record: &Record, bearer: &Bearer) -> Result<String, McpError> {
        if bearer.scopes.is_empty() {
            return Err(self.refuses("wants more scope, and does not say which"));
        }
        let need = format!("wants the scope {}", quote(&join_scopes(&bearer.scopes)));
        if bearer.scopes.is_subset(&record.asked) {
            return Err(self.needs_login(&format!("{need}, which was asked for and not granted")));
        }
        let noted = async {
            let guard = self.slot.lock().await?;
            let Some(record) = guard.read().await? else { return Ok(()) };
            let wanted = bearer::scopes(bearer.scopes.iter().chain(&record.wanted));
            guard.update(Record { wanted, ..record }).await
        };
        noted.await.map_err(|error| self.failed(&need, &error))?;
        Ok(need)
    }
}

fn was_sent(record: &Record, challenge: &Challenge) -> bool {
    challenge.sent.as_ref().is_some_and(|sent| record.tokens.access.is(sent.expose_secret()))
}
