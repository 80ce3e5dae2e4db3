//! Who may call a gateway over HTTP, and what each may use.

use std::collections::{BTreeMap, BTreeSet};

use crate::HostFile;

/// A file's `[credentials]` and `[oidc]`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Callers {
    /// Those with a static token, in the file's order.
    pub credentials: Vec<NamedToken>,
    /// Those whom an issuer vouches for.
    pub oidc: Option<Oidc>,
}

impl Callers {
    /// Whether the file names nobody.
    pub fn is_empty(&self) -> bool {
        self.credentials.is_empty() && self.oidc.is_none()
    }
}

/// One `[credentials.NAME]`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct NamedToken {
    /// What events call them. Their private homes follow it.
    pub name: String,
    /// Where their token is.
    pub token: TokenSource,
    /// What they may use.
    pub permissions: Permissions,
}

/// Where a token is. It is never in the config itself.
#[derive(Clone, Debug)]
pub enum TokenSource {
    /// In the host variable of this name.
    Variable(String),
    /// In this file, which has been read.
    File(HostFile),
}

/// The `[oidc]` table.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Oidc {
    /// What a token's `iss` must be, and where the keys are found.
    pub issuer: String,
    /// What a token's `aud` must hold.
    pub audience: String,
    /// The claim that lists a person's groups.
    pub groups_claim: String,
    /// What clients are told to ask the issuer for.
    pub scopes: Vec<String>,
    /// What each group may use.
    pub groups: BTreeMap<String, Permissions>,
}

/// The servers and tools that someone may use, which by default are none. A group of servers counts
/// as one server.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Permissions {
    /// The servers of which they may use everything. `*` is every one.
    pub servers: BTreeSet<String>,
    /// By server, tools that they may use. A `*` in one stands for any text.
    pub tools: BTreeMap<String, BTreeSet<String>>,
}

impl Permissions {
    /// Everything of every server.
    pub fn all() -> Self {
        Self { servers: ["*".to_owned()].into(), ..Self::default() }
    }

    /// What either allows.
    #[must_use]
    pub fn union(mut self, other: &Self) -> Self {
        self.servers.extend(other.servers.iter().cloned());
        for (server, tools) in &other.tools {
            self.tools.entry(server.clone()).or_default().extend(tools.iter().cloned());
        }
        self
    }

    /// Whether they allow its prompts, resources and all else, beside its tools.
    pub fn allows_all_of(&self, server: &str) -> bool {
        self.servers.contains("*") || self.servers.contains(server)
    }

    /// Whether they allow at least a tool of it.
    pub fn allows_any_of(&self, server: &str) -> bool {
        self.allows_all_of(server) || self.tools.contains_key(server)
    }

    /// Whether they allow the tool that `server` calls `own_name`. A name that clients cannot take is
    /// `listed` in another form, which may be given too, but only in full.
    pub fn allows_tool(&self, server: &str, own_name: &str, listed: &str) -> bool {
        let listed = listed.strip_prefix(server).and_then(|rest| rest.strip_prefix("__"));
        let mut patterns = self.tools.get(server).into_iter().flatten();
        self.allows_all_of(server)
            || patterns.any(|pattern| fits(own_name, pattern) || Some(pattern.as_str()) == listed)
    }
}

fn fits(name: &str, pattern: &str) -> bool {
    let mut parts = pattern.split('*');
    let Some(rest) = name.strip_prefix(parts.next().unwrap_or_default()) else { return false };
    let Some(last) = parts.next_back() else { return rest.is_empty() };
    let rest = parts.try_fold(rest, |rest, part| Some(rest.split_once(part)?.1));
    rest.is_some_and(|rest| rest.ends_with(last))
}

#[cfg(test)]
#[test]
fn a_star_stands_for_any_text_and_the_rest_is_literal() {
    for (name, pattern) in [("read", "read"), ("read_", "read_*"), ("a_b_c", "a*b*c"), ("x", "*")] {
        assert!(fits(name, pattern), "{name} {pattern}");
    }
    for (name, pattern) in [("reads", "read"), ("un_read_a", "read_*"), ("a", "a*a"), ("A", "a")] {
        assert!(!fits(name, pattern), "{name} {pattern}");
    }
}
