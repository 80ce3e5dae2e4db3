//! Who may call, and what each may use.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::{fmt, io};

use mecha_config::{Callers, NamedToken, Oidc, Permissions, TokenSource};
use mecha_env::HostEnv;
use tokio::sync::watch;

use crate::identity::{Identity, Proof};
use crate::oidc::Issuer;
use crate::token::{Digest, MIN_TOKEN_CHARS, Token};

/// Who may call a gateway, which can change while it runs. Clones are the same table, and at first it
/// lets nobody in.
#[derive(Clone, Default)]
pub struct AccessTable(pub(crate) watch::Sender<Arc<Table>>);

#[derive(Default)]
pub(crate) struct Table {
    /// How many came before it.
    pub(crate) generation: u64,
    pub(crate) tokens: HashMap<Digest, Arc<Identity>>,
    /// By the [`Identity::key`] of each of those.
    pub(crate) permissions: HashMap<Arc<str>, Permissions>,
    pub(crate) oidc: Option<(Oidc, Arc<Issuer>)>,
}

impl AccessTable {
    /// From now on it lets in `tokens`, which may use everything, and a config's `callers`. Open
    /// sessions follow at once. After an error, which names the cause, the table is as it was.
    ///
    /// With an OIDC issuer this needs a tokio runtime, in which the issuer's keys are fetched.
    pub fn replace(&self, tokens: &[Token], callers: &Callers) -> io::Result<()> {
        let old = self.0.borrow().clone();
        let mut new = Table::new(tokens, callers, &old)
            .map_err(|why| io::Error::new(io::ErrorKind::InvalidInput, why))?;
        self.0.send_modify(|table| {
            new.generation = table.generation + 1;
            *table = Arc::new(new);
        });
        Ok(())
    }

    /// Takes each credential out of `callers` for which [`replace`](Self::replace) would fail, and
    /// says why. Two with one token both go, since neither could be told from the other.
    pub fn remove_unusable(tokens: &[Token], callers: &mut Callers) -> Vec<String> {
        let (env, mut reasons) = (HostEnv::current(), Vec::new());
        let of_config = callers.credentials.iter().filter_map(|it| read(it, &env).ok());
        let all = Vec::from_iter(tokens.iter().cloned().chain(of_config));
        callers.credentials.retain(|credential| {
            let why = match read(credential, &env) {
                Err(why) => why,
                Ok(own) => {
                    let clashes = |it: &&Token| it.digest == own.digest || it.name == own.name;
                    if all.iter().filter(clashes).count() == 1 {
                        return true;
                    }
                    "another has the same token or name".to_owned()
                }
            };
            reasons.push(format!("credential {:?}: {why}", credential.name));
            false
        });
        reasons
    }
}

impl Table {
    fn new(tokens: &[Token], callers: &Callers, old: &Self) -> Result<Self, String> {
        let (mut table, env) = (Self::default(), HostEnv::current());
        let mut names = HashSet::new();
        let mut all = (tokens.iter().filter_map(|token| token.name.as_ref()))
            .chain(callers.credentials.iter().map(|credential| &credential.name));
        if let Some(name) = all.find(|name| !names.insert(*name)) {
            return Err(format!("two tokens are named {name:?}, and could not be told apart"));
        }
        let is_owners = matches!(tokens, [only] if only.name.is_none()) && callers.is_empty();
        for token in tokens {
            let key = if is_owners { String::new() } else { token.home_scope() };
            table.add(token, &key, Permissions::all(), old);
        }
        for credential @ NamedToken { name, permissions, .. } in &callers.credentials {
            let token =
                read(credential, &env).map_err(|why| format!("credential {name:?}: {why}"))?;
            if let Some(other) = table.tokens.get(&token.digest) {
                let other = other.name.as_deref().unwrap_or_default();
                return Err(format!("credential {name:?} has the same token as {other:?}"));
            }
            // Users' data is found by this key, so a change to it needs a migration.
            table.add(&token, &format!("credential:{name}"), permissions.clone(), old);
        }
        if let Some(oidc) = &callers.oidc {
            let last = old.oidc.as_ref().map(|(_, issuer)| issuer);
            table.oidc = Some((oidc.clone(), Issuer::of(oidc, last, &env)?));
        }
        Ok(table)
    }

    fn add(&mut self, token: &Token, key: &str, permissions: Permissions, old: &Self) {
        // An unchanged token keeps its known addresses.
        let kept = old.tokens.get(&token.digest).filter(|identity| *identity.key == *key);
        let identity = kept.cloned().unwrap_or_else(|| {
            let proof = Proof::Static(token.digest, Default::default());
            Arc::new(Identity { key: key.into(), name: token.name.clone(), proof })
        });
        self.permissions.insert(identity.key.clone(), permissions);
        self.tokens.entry(token.digest).or_insert(identity);
    }
}

/// No error shows any of the token.
fn read(credential: &NamedToken, env: &HostEnv) -> Result<Token, String> {
    let secret = match &credential.token {
        TokenSource::Variable(name) => {
            env.text(name).ok_or_else(|| format!("the variable {name:?} is not set"))?.to_owned()
        }
        TokenSource::File(file) => file.error.clone().map_or(Ok(file.values.concat()), Err)?,
    };
    if secret.len() < MIN_TOKEN_CHARS {
        return Err(format!(
            "its token has fewer than {MIN_TOKEN_CHARS} characters, and could be guessed; \
             `openssl rand -hex 32` makes one"
        ));
    }
    let token = Token::new(&secret).map(|token| token.named(&credential.name));
    token.ok_or_else(|| "its token holds a space, or something other than visible ASCII".into())
}

impl fmt::Debug for AccessTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("AccessTable(..)")
    }
}
