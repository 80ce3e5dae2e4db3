//! The questions that a gateway asks. Each is answered by the table that is in force at that moment.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use mecha_config::{Oidc, Permissions};
use tokio::sync::watch;

use crate::identity::{Identity, Proof, Refusal};
use crate::rate_limit::RateLimit;
use crate::table::{AccessTable, Table};
use crate::token::digest;

/// A timer stands still while the machine sleeps, so the clock is read again this often.
const EXPIRY_INTERVAL: Duration = Duration::from_secs(60);

/// Checks tokens against an [`AccessTable`].
pub struct Authenticator {
    table: watch::Sender<Arc<Table>>,
    /// Whom every caller counts as, if no token is asked for.
    anyone: Option<Arc<Identity>>,
    rate_limit: RateLimit,
}

impl Authenticator {
    /// Lets in whom `table` does. Without one, it asks for no token.
    pub fn new(table: Option<AccessTable>) -> Self {
        let anyone = || Arc::new(Identity { key: "".into(), name: None, proof: Proof::None });
        Self {
            anyone: table.is_none().then(anyone),
            table: table.unwrap_or_default().0,
            rate_limit: RateLimit::default(),
        }
    }

    /// Whose `token` is, which came `from` that address.
    pub async fn verify(
        &self,
        token: Option<&str>,
        from: IpAddr,
    ) -> Result<Arc<Identity>, Refusal> {
        if let Some(anyone) = &self.anyone {
            return Ok(anyone.clone());
        }
        let token = token.ok_or(Refusal::Missing)?;
        let (digest, table) = (digest(token), self.table.borrow().clone());
        let found = match (table.tokens.get(&digest), &table.oidc) {
            (Some(identity), _) => Ok(identity.clone()),
            (None, Some((_, issuer))) => issuer.verify(token, digest).await,
            (None, None) => Err(Refusal::Wrong("the token is wrong")),
        };
        match found.as_ref().map(|identity| &identity.proof) {
            Ok(Proof::Static(_, known)) => self.rate_limit.right(from, known).await?,
            Err(Refusal::Wrong(_)) => self.rate_limit.wrong(from).await?,
            // A signature cannot be guessed, so a JWT that has one need not wait.
            _ => {}
        }
        let identity = found?;
        // The table may have been replaced during a wait.
        if !self.is_valid(&identity, Duration::ZERO) {
            return Err(Refusal::Expired);
        }
        match (&identity.proof, &table.oidc) {
            (Proof::Jwt(claims), Some((oidc, _)))
                if !claims.groups.iter().any(|group| oidc.groups.contains_key(group)) =>
            {
                Err(Refusal::NoGroup)
            }
            _ => Ok(identity),
        }
    }

    /// Whether their credential, or their issuer, is still in the table.
    pub fn knows(&self, identity: &Identity) -> bool {
        let table = self.table.borrow();
        match &identity.proof {
            Proof::None => true,
            Proof::Static(..) => table.permissions.contains_key(&identity.key),
            Proof::Jwt(claims) => table
                .oidc
                .as_ref()
                .is_some_and(|(it, _)| it.issuer == claims.checked_against.issuer),
        }
    }

    /// What they may use, which is nothing unless the table [`knows`](Self::knows) them.
    pub fn permissions(&self, identity: &Identity) -> Permissions {
        let table = self.table.borrow();
        match (&identity.proof, &table.oidc) {
            (Proof::None, _) => Permissions::all(),
            (Proof::Jwt(claims), Some((oidc, _)))
                if oidc.issuer == claims.checked_against.issuer =>
            {
                let granted = claims.groups.iter().filter_map(|group| oidc.groups.get(group));
                granted.fold(Permissions::default(), Permissions::union)
            }
            _ => table.permissions.get(&identity.key).cloned().unwrap_or_default(),
        }
    }

    /// Whether the token that they showed still lets them in, or expired less than `grace` ago.
    pub fn is_valid(&self, identity: &Identity, grace: Duration) -> bool {
        let table = self.table.borrow();
        match &identity.proof {
            Proof::None => true,
            Proof::Static(digest, _) => {
                table.tokens.get(digest).is_some_and(|now| now.key == identity.key)
            }
            Proof::Jwt(claims) => {
                table.oidc.as_ref().is_some_and(|(_, now)| now.expected == claims.checked_against)
                    && !identity.time_left(grace).is_zero()
            }
        }
    }

    /// Resolves once that token has expired, or has been removed or replaced.
    pub async fn lapsed(&self, identity: &Identity) {
        while let generation = self.generation()
            && self.is_valid(identity, Duration::ZERO)
        {
            let left = identity.time_left(Duration::ZERO).min(EXPIRY_INTERVAL);
            let _either = tokio::time::timeout(left, self.replaced(generation)).await;
        }
    }

    /// A number that grows whenever the table is replaced.
    pub fn generation(&self) -> u64 {
        self.table.borrow().generation
    }

    /// Resolves once the table is no longer that of `generation`.
    pub async fn replaced(&self, generation: u64) {
        drop(self.table.subscribe().wait_for(|table| table.generation != generation).await);
    }

    /// How many static credentials there are, and whether people of OIDC may come as well.
    pub fn population(&self) -> (usize, bool) {
        let table = self.table.borrow();
        (table.permissions.len(), table.oidc.is_some())
    }

    /// Reads the settings of OIDC, if there are any.
    pub(crate) fn oidc<T>(&self, read: impl FnOnce(&Oidc) -> T) -> Option<T> {
        self.table.borrow().oidc.as_ref().map(|(oidc, _)| read(oidc))
    }
}
