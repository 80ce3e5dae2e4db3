//! Parses a package specifier, such as `NAME@^1` or a git URL, as npm does.

use mecha_state::SandboxError;

use crate::Result;

const GIT_HOSTS: [&str; 5] = ["github", "gitlab", "bitbucket", "gist", "sourcehut"];
const SCHEMES: [&str; 7] = ["http", "https", "git", "ssh", "git+http", "git+https", "git+ssh"];

/// A parsed specifier. It may hold a credential, so it has no `Debug`.
#[derive(Clone, Copy)]
pub(super) struct Spec<'a> {
    text: &'a str,
    /// Its directory in `node_modules`, unless only the package itself can tell.
    pub(super) folder: Option<&'a str>,
    pub(super) source: Source<'a>,
}

#[derive(Clone, Copy)]
pub(super) enum Source<'a> {
    /// `wanted` is a version, a range, a tag or empty.
    Registry { name: &'a str, wanted: &'a str },
    /// A git repository or a tarball.
    Remote(&'a str),
}

impl<'a> Spec<'a> {
    pub(super) fn parse(text: &'a str) -> Result<Self> {
        let (folder, source) = match named(text).filter(|_| !is_scp(text)) {
            Some((folder, rest)) => (Some(folder), after_name(folder, rest)),
            None => (None, is_remote(text).then_some(Source::Remote(text))),
        };
        let source = source.filter(|_| !text.contains(char::is_control));
        source.map(|source| Self { text, folder, source }).ok_or_else(|| {
            SandboxError::policy(
                "a package is a local path, or is not from a registry, git or a URL",
            )
            .with_help("for a package on this machine, install it and name its entry point")
        })
    }

    /// The package's name, or its source without credentials and revision.
    pub(super) fn name(&self) -> String {
        match self.source {
            Source::Registry { name, .. } => name.to_owned(),
            Source::Remote(address) => without_credentials(address),
        }
    }

    /// The specifier for exactly the version or commit `revision`. A tarball has only its address.
    pub(super) fn pinned(&self, revision: &str) -> String {
        match self.source {
            Source::Registry { wanted, .. } => {
                let start = self.text.strip_suffix(wanted).unwrap_or(self.text);
                format!("{}@{revision}", start.trim_end_matches('@'))
            }
            Source::Remote(_) if is_commit(revision) => {
                let (start, fragment) = self.text.split_once('#').unwrap_or((self.text, ""));
                let folder = fragment.split("::").filter(|part| part.starts_with("path:"));
                folder.fold(format!("{start}#{revision}"), |spec, part| format!("{spec}::{part}"))
            }
            Source::Remote(_) => self.text.to_owned(),
        }
    }
}

/// An address without its user, query and fragment.
pub(super) fn without_credentials(address: &str) -> String {
    let (scheme, _, location) = split_address(address);
    format!("{scheme}{}", location.split(['?', '#']).next().unwrap_or_default())
}

/// Whether this is one version, and no range such as `1.2` or `1.2.x`.
pub(super) fn is_exact(text: &str) -> bool {
    let numbers = text.split('.').take(3).filter(|it| it.starts_with(|c: char| c.is_ascii_digit()));
    is_version(text) && numbers.count() == 3
}

pub(super) fn is_commit(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

pub(super) fn is_version(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-.+".contains(c))
        && !is_archive(text)
}

/// Whether this is a package's name, which is also safe as a relative path.
pub(super) fn is_name(text: &str) -> bool {
    let is_part = |part: &str| {
        !part.is_empty()
            && !part.starts_with('.')
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-._~!*'()".contains(c))
    };
    match text.strip_prefix('@') {
        Some(scoped) => scoped.split_once('/').is_some_and(|(a, b)| is_part(a) && is_part(b)),
        None => is_part(text) && !text.starts_with(['-', '~']) && !is_archive(text),
    }
}

/// The parts of an address that may be credentials: its password or lone user, and its query.
pub(super) fn credentials(address: &str) -> Vec<&str> {
    let (scheme, user, location) = split_address(address);
    let query = location.split('#').next().and_then(|location| Some(location.split_once('?')?.1));
    let parts = user.split(':').filter(|_| scheme.contains("http"));
    // Either half can be the token, but a short user name is only a name.
    let password = user.split_once(':').map(|(_, password)| password);
    parts.chain(query).filter(|part| part.len() >= 8).chain(password).collect()
}

/// `SCHEME://`, the user with any password, and the rest.
fn split_address(address: &str) -> (&str, &str, &str) {
    let shortcut = || address.find(':').filter(|&end| GIT_HOSTS.contains(&&address[..end]));
    let before_query = address.split(['?', '#']).next().unwrap_or_default();
    let start = before_query.find("://").map(|end| end + 3).or_else(|| Some(shortcut()? + 1));
    let (scheme, rest) = address.split_at(start.unwrap_or(0));
    let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
    match authority.rfind('@') {
        Some(at) => (scheme, &rest[..at], &rest[at + 1..]),
        None => (scheme, "", rest),
    }
}

/// `NAME` or `NAME@REST`.
fn named(text: &str) -> Option<(&str, &str)> {
    let at = text.match_indices('@').map(|(at, _)| at).find(|&at| at > 0);
    let (name, rest) = at.map_or((text, ""), |at| (&text[..at], &text[at + 1..]));
    is_name(name).then_some((name, rest))
}

fn after_name<'a>(folder: &'a str, rest: &'a str) -> Option<Source<'a>> {
    let (name, wanted) = match rest.strip_prefix("npm:") {
        Some(alias) => named(alias)?,
        None if is_remote(rest) => return Some(Source::Remote(rest)),
        None => (folder, rest),
    };
    let is_plain = wanted.chars().all(|c| c.is_ascii_alphanumeric() || "-._+~^<>=|* ".contains(c));
    (is_plain && !wanted.starts_with('.') && !is_archive(wanted))
        .then_some(Source::Registry { name, wanted })
}

fn is_remote(text: &str) -> bool {
    let location = text.split('#').next().unwrap_or_default();
    match location.split_once(':') {
        Some((scheme, rest)) if SCHEMES.contains(&scheme) => rest.starts_with("//"),
        Some((scheme, _)) if GIT_HOSTS.contains(&scheme) => true,
        // With a second `@`, npm would read the host as a user, and the rest as another package.
        Some((_, path)) => {
            is_scp(location) && !path.split('/').next().is_some_and(|first| first.contains('@'))
        }
        None => location.split_once('/').is_some_and(|(user, repo)| is_name(user) && is_name(repo)),
    }
}

/// `USER@HOST:PATH`.
fn is_scp(text: &str) -> bool {
    let parts = text.split_once(':').and_then(|(start, _)| start.split_once('@'));
    parts.is_some_and(|(user, host)| is_name(user) && is_name(host) && host.contains('.'))
}

fn is_archive(text: &str) -> bool {
    [".tgz", ".tar.gz", ".tar"].iter().any(|end| text.to_ascii_lowercase().ends_with(end))
}
