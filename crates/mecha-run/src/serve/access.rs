//! Who may call `serve --http`: by the flags, by the config, or else with the stored token.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};

use mecha::config::Callers;
use mecha_auth::MIN_TOKEN_CHARS;
use mecha_gateway::{Access, AccessTable, Token};

use crate::args::HttpFlags;
use crate::failure::Failure;
use crate::token;

/// The gateway's table of callers, and what goes into it beside the config's.
pub(super) struct Admission {
    /// `None` with `--no-auth`.
    table: Option<AccessTable>,
    /// Those of `--token-env`.
    given: Vec<Token>,
    stored: Option<Token>,
    /// The stored token then never counts again, so removing the last credential lets nobody in.
    has_had_callers: AtomicBool,
}

impl Admission {
    pub(super) fn new(flags: &HttpFlags, callers: &Callers) -> Result<Self, Failure> {
        let given = flags.token_env.iter().map(|name| from_env(name)).collect::<Result<_, _>>()?;
        refuse_duplicates(&flags.token_env)?;
        let mut stored = None;
        if !flags.no_auth && flags.token_env.is_empty() && callers.is_empty() {
            let path = token::path()?;
            stored = Token::new(&token::stored(&path)?);
            tracing::warn!(
                "the bearer token is in {}; `mecha-run token` prints it",
                path.display()
            );
        }
        let table = (!flags.no_auth).then(AccessTable::default);
        let admission = Self { table, given, stored, has_had_callers: false.into() };
        admission.admit(callers).map(|()| admission)
    }

    pub(super) fn access(&self) -> Access {
        self.table.clone().map_or(Access::Open, Access::Table)
    }

    /// Leaves out a credential whose token is unusable, so that it holds up no revocation.
    pub(super) fn reload(&self, callers: &Callers) -> Result<(), Failure> {
        let mut callers = callers.clone();
        for why in AccessTable::remove_unusable(&self.given, &mut callers) {
            tracing::warn!("{why}; it lets nobody in");
        }
        self.admit(&callers)
    }

    /// Lets in these `callers` in place of the last. After an error, nothing has changed.
    fn admit(&self, callers: &Callers) -> Result<(), Failure> {
        let Some(table) = &self.table else {
            if !callers.is_empty() {
                tracing::warn!(
                    "`--no-auth` lets anyone use everything, whatever the config permits"
                );
            }
            return Ok(());
        };
        let has_callers = !callers.is_empty() || self.has_had_callers.load(Ordering::Relaxed);
        let stored = self.stored.iter().filter(|_| !has_callers);
        let tokens = Vec::from_iter(stored.chain(&self.given).cloned());
        table.replace(&tokens, callers).map_err(|error| Failure::usage(error.to_string()))?;
        if has_callers {
            self.has_had_callers.store(true, Ordering::Relaxed);
            let issuer = callers.oidc.as_ref().map(|it| format!(", and people of {}", it.issuer));
            let (count, issuer) = (callers.credentials.len(), issuer.unwrap_or_default());
            tracing::warn!("the config lets in {count} named credential(s){issuer}");
        }
        Ok(())
    }
}

/// Clients with one token are one client: each could use the other's sessions.
fn refuse_duplicates(names: &[String]) -> Result<(), Failure> {
    let mut seen = HashMap::new();
    for name in names {
        if let Some(first) = seen.insert(std::env::var_os(name), name) {
            let (first, second) = (shown(first), shown(name));
            let cause = format!("`--token-env`: {first} and {second} hold the same token");
            return Err(Failure::usage(cause)
                .with_help("give each client a token of its own, or name the variable once"));
        }
    }
    Ok(())
}

/// Text that does not look like a variable's name may be the token itself, so it is not shown.
fn shown(name: &str) -> &str {
    let is_name =
        name.bytes().all(|it| it.is_ascii_uppercase() || it.is_ascii_digit() || it == b'_');
    if is_name { name } else { "the variable" }
}

fn from_env(name: &str) -> Result<Token, Failure> {
    let shown = shown(name);
    let refuse = |why| {
        Failure::usage(format!("`--token-env`: {shown} {why}")).with_help(
            "name a variable that holds the token, or leave the flag out to have one made",
        )
    };
    let secret = std::env::var_os(name).filter(|it| !it.is_empty());
    let secret = secret.ok_or_else(|| refuse("is not set, or is empty"))?;
    if secret.len() < MIN_TOKEN_CHARS {
        tracing::warn!("the token in {shown} has fewer than {MIN_TOKEN_CHARS} characters");
    }
    // Private homes are keyed by the variable's name, so they survive a change of the secret.
    let token = secret.to_str().and_then(Token::new).map(|token| token.named(name));
    token.ok_or_else(|| refuse("holds a space, or something other than visible ASCII"))
}
