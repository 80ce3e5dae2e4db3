//! One server's config three times: with its credentials, with none, and with wrong ones.
//!
//! The three differ in nothing else, so that a refusal can have no other cause.

use mecha::config::{McpServerConfig, Remote};
use mecha::env::HostEnv;

use crate::check::verdict::Failure;
use crate::check::{Code, Contract};

/// Stands for the key in a URL.
const PLACEHOLDER: &str = "{key}";

/// A header with one of these in its name is a credential.
const CREDENTIAL_WORDS: [&str; 7] =
    ["auth", "cookie", "credential", "key", "password", "secret", "token"];

const WRONG_BEARER: &str = "Bearer mecha-check-wrong-credential";
/// `mecha-check:wrong`, in a URL and in base64.
const WRONG_USER: &str = "mecha-check:wrong@";
const WRONG_BASIC: &str = "bWVjaGEtY2hlY2s6d3Jvbmc=";

/// The caller with the real credentials.
pub(super) struct Caller {
    pub(super) server: McpServerConfig,
    remote: Remote,
    /// The credential in the URL, if that is the one under test.
    key: Option<String>,
    /// The names of the headers that are credentials.
    headers: Vec<String>,
}

impl Caller {
    pub(super) fn new(
        server: &McpServerConfig,
        contract: &Contract,
        env: &HostEnv,
    ) -> Result<Self, Failure> {
        let (mut server, mut key) = (server.clone(), None);
        let mut remote = server.remote.clone().unwrap_or_default();
        if let Some(host) = &contract.host_header {
            for headers in [&mut remote.headers, &mut remote.headers_from] {
                headers.retain(|name, _| !name.eq_ignore_ascii_case("host"));
            }
            remote.headers.insert("host".into(), host.clone());
        }
        if let Some(variable) = &contract.path_key_env {
            key = Some(insert_key(&mut remote, env.text(variable))?);
            // That has it redacted, also where it is only a part of a segment.
            server.env_expanded.push(variable.clone());
        }
        let headers = credential_headers(&remote, &server, env);
        server.remote = Some(remote.clone());
        Ok(Self { server, remote, key, headers })
    }

    pub(super) fn anonymous(&self) -> McpServerConfig {
        let mut remote = self.remote.clone();
        for headers in [&mut remote.headers, &mut remote.headers_from] {
            headers.retain(|name, _| !self.headers.contains(name));
        }
        let Url { scheme, host, rest, .. } = Url::of(&self.remote.url);
        let rest = self.key.as_ref().map_or(rest.to_owned(), |key| without_key(rest, key));
        remote.url = format!("{scheme}{host}{rest}");
        self.with(remote)
    }

    /// With a key in the URL, only that is wrong. Fails if there is nothing to make wrong.
    pub(super) fn with_wrong_credential(&self, env: &HostEnv) -> Result<McpServerConfig, Failure> {
        let mut remote = self.remote.clone();
        let Url { scheme, user, host, rest } = Url::of(&self.remote.url);
        if let Some(key) = &self.key {
            remote.url = format!("{scheme}{user}{host}{}", rest.replace(key, &scrambled(key)));
            return Ok(self.with(remote));
        }
        for name in &self.headers {
            let from_host = remote.headers_from.remove(name).and_then(|from| env.text(&from));
            let real = remote.headers.get(name).map(String::as_str).or(from_host);
            remote.headers.insert(name.clone(), scrambled_header(name, real.unwrap_or_default()));
        }
        if !user.is_empty() {
            remote.url = format!("{scheme}{WRONG_USER}{host}{rest}");
        }
        if remote.oauth.is_some() {
            remote.headers.insert("authorization".into(), WRONG_BEARER.into());
        }
        if remote == self.remote {
            let why = "wants authentication, and has no credential to be checked with; give it one \
                       with `--header-env`, `--path-key-env` or `--oauth`";
            return Err(Failure::new(Code::Auth, why));
        }
        Ok(self.with(remote))
    }

    /// No probe gets the stored login.
    fn with(&self, mut remote: Remote) -> McpServerConfig {
        remote.oauth = None;
        McpServerConfig { remote: Some(remote), ..self.server.clone() }
    }
}

/// The parts of a URL, which make it up when they are joined.
struct Url<'a> {
    scheme: &'a str,
    user: &'a str,
    host: &'a str,
    rest: &'a str,
}

impl<'a> Url<'a> {
    fn of(url: &'a str) -> Self {
        let (scheme, url) = url.split_at(url.find("://").map_or(0, |at| at + "://".len()));
        let (authority, rest) = url.split_at(url.find(['/', '?', '#']).unwrap_or(url.len()));
        let (user, host) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
        // A fragment is never sent.
        Self { scheme, user, host, rest: rest.split('#').next().unwrap_or_default() }
    }
}

/// Puts the key in the place of `{key}`, and makes sure that the URL holds it. No error names the
/// variable, in case the key itself was given in its place.
fn insert_key(remote: &mut Remote, key: Option<&str>) -> Result<String, Failure> {
    let usage = |why: &str| Failure::new(Code::Usage, format!("cannot be checked: {why}"));
    let key = key.ok_or_else(|| usage("the variable of `--path-key-env` is unset or empty"))?;
    if remote.oauth.is_some() {
        return Err(usage("`--path-key-env` and a stored login exclude each other"));
    }
    let Url { scheme, user, host, rest } = Url::of(&remote.url);
    remote.url = format!("{scheme}{user}{host}{}", rest.replace(PLACEHOLDER, key));
    match Url::of(&remote.url).rest.contains(key) {
        true => Ok(key.to_owned()),
        false => Err(usage("its URL holds neither the key of `--path-key-env` nor `{key}`")),
    }
}

/// A segment that is only the key goes with it.
fn without_key(rest: &str, key: &str) -> String {
    let (path, query) = rest.split_at(rest.find('?').unwrap_or(rest.len()));
    let segments: Vec<_> = path.split('/').filter(|segment| *segment != key).collect();
    (segments.join("/") + query).replace(key, "")
}

/// Those whose names say so. Failing that, those whose values come from the host. Any other, such
/// as a tenant's name, is sent in every probe.
fn credential_headers(remote: &Remote, server: &McpServerConfig, env: &HostEnv) -> Vec<String> {
    let is_credential =
        |name: &&String| CREDENTIAL_WORDS.iter().any(|word| name.to_lowercase().contains(word));
    let names = remote.headers.keys().chain(remote.headers_from.keys());
    let by_name: Vec<String> = names.filter(is_credential).cloned().collect();
    let has_another = remote.oauth.is_some() || !Url::of(&remote.url).user.is_empty();
    if !by_name.is_empty() || has_another {
        return by_name;
    }
    let is_expanded = |value: &str| {
        let read = server.host_files.iter().flat_map(|file| &file.values).map(String::as_str);
        let expanded = server.env_expanded.iter().filter_map(|name| env.text(name));
        expanded.chain(read).any(|it| value.contains(it))
    };
    let literals = remote.headers.iter().filter(|(_, value)| is_expanded(value));
    let names = literals.chain(&remote.headers_from).map(|(name, _)| name);
    names.filter(|name| !name.eq_ignore_ascii_case("host")).cloned().collect()
}

/// Keeps the scheme, or the cookies' names, so that the server gets as far as comparing.
fn scrambled_header(name: &str, real: &str) -> String {
    let cookie = |pair: &str| match pair.split_once('=') {
        Some((name, value)) => format!("{name}={}", scrambled(value)),
        None => scrambled(pair),
    };
    match real.trim().split_once(' ') {
        _ if name.eq_ignore_ascii_case("cookie") => {
            real.split(';').map(cookie).collect::<Vec<_>>().join(";")
        }
        Some((scheme, _)) if scheme.eq_ignore_ascii_case("basic") => {
            format!("{scheme} {WRONG_BASIC}")
        }
        Some((scheme, token)) => format!("{scheme} {}", scrambled(token)),
        None => scrambled(real.trim()),
    }
}

/// Has the length and the punctuation of `real`, and nothing else of it: refusals get logged.
fn scrambled(real: &str) -> String {
    let scrambled = real.replace(char::is_alphanumeric, "a");
    if scrambled == real { scrambled + "b" } else { scrambled }
}
