//! Reading an `npx mcp-remote URL` line, by the flags of its version 0.18.

use mecha_config::{OAuth, Remote, Transport, parse_header_name, parse_url};
use mecha_env::inert_line;
use serde_json::Value;
use url::Url;

use crate::catalogue::file_name;

/// Flags without a value that are about its own logs and sockets, or ask for what mecha does anyway.
const SWITCHES: [&str; 6] =
    ["--debug", "--silent", "--enable-proxy", "--ipv4", "--keep-alive", "--allow-http"];
/// The same with a value.
const IGNORED: [&str; 6] = [
    "--auth-timeout",
    "--connect-timeout",
    "--body-timeout",
    "--headers-timeout",
    "--ping-interval",
    "--protocol",
];

#[derive(Default)]
pub(crate) struct McpRemote {
    /// What `--allow-host` takes for its URL.
    pub(crate) host: String,
    pub(crate) ignored_tools: Vec<String>,
    /// Its headers and client may still hold `${NAME}`.
    remote: Remote,
}

impl McpRemote {
    /// `None` if it is no such line. An error names a flag, and never its value.
    pub(crate) fn parse(words: &[&str]) -> Option<Result<Self, String>> {
        let is_package = |word: &str| {
            let version = word.strip_prefix("mcp-remote@").filter(|it| !it.contains([':', '/']));
            word == "mcp-remote" || version.is_some()
        };
        let (program, mut rest) = words.split_first()?;
        // A relative path would be a project's own program of that name.
        let program = if program.starts_with('/') { file_name(program) } else { program };
        match (program, rest) {
            ("mcp-remote", _) => return Some(Self::read(rest)),
            ("npx" | "bunx" | "pnpx", _) => {}
            ("pnpm" | "yarn", ["dlx", after @ ..]) | ("npm", ["exec", after @ ..]) => rest = after,
            _ => return None,
        }
        loop {
            rest = match rest {
                ["-y" | "--yes" | "-q" | "--quiet" | "--silent" | "--", after @ ..] => after,
                ["-p" | "--package", package, after @ ..] if is_package(package) => after,
                [package, after @ ..] if is_package(package) => return Some(Self::read(after)),
                _ => return None,
            };
        }
    }

    fn read(words: &[&str]) -> Result<Self, String> {
        let (mut this, mut positional) = (Self::default(), Vec::new());
        this.remote.oauth = Some(OAuth::default());
        let mut rest = words.iter().copied();
        while let Some(word) = rest.next() {
            if !word.starts_with('-') {
                positional.push(word);
            } else if word == "--no-oauth" {
                this.remote.oauth = None;
            } else if !SWITCHES.contains(&word) && this.take(word, rest.next()).is_none() {
                let flag = inert_line(word.split('=').next().unwrap_or_default());
                return Err(format!("mecha's client cannot do what this `mcp-remote {flag}` asks"));
            }
        }
        let no_url = "its `mcp-remote` line has no http:// or https:// URL";
        let url = positional.first().and_then(|url| parse_url(url).ok()).ok_or(no_url)?;
        let parsed = Url::parse(&url).or(Err(no_url))?;
        let (host, port) = parsed.host_str().zip(parsed.port_or_known_default()).ok_or(no_url)?;
        this.host = format!("{host}:{port}");
        let is_local = matches!(host, "localhost" | "127.0.0.1" | "[::1]");
        if parsed.scheme() != "https" && !is_local {
            if !words.contains(&"--allow-http") {
                return Err("its URL is plain HTTP, and its line has no `--allow-http`".into());
            }
            this.remote.oauth = None;
        }
        if this.remote.has_header("authorization") || this.remote.has_header("host") {
            this.remote.oauth = None;
        }
        if let Some(oauth) = &mut this.remote.oauth {
            oauth.callback_port = positional.get(1).and_then(|port| port.parse().ok());
            if oauth.callback_port.is_some() || oauth.client_id.is_some() {
                // The address that such a client was registered with.
                oauth.redirect_uri = Some("http://localhost/oauth/callback".into());
            }
        }
        this.remote.url = url;
        Ok(this)
    }

    fn take(&mut self, flag: &str, value: Option<&str>) -> Option<()> {
        let (Remote { headers, transport, oauth, .. }, value) = (&mut self.remote, value?);
        let json = || serde_json::from_str::<Value>(value).ok();
        let text = |json: &Value, key: &str| json[key].as_str().map(str::to_owned);
        match (flag, value) {
            _ if IGNORED.contains(&flag) => {}
            ("--header", _) => {
                let (name, value) = value.split_once(':')?;
                headers.insert(parse_header_name(name).ok()?, value.trim_start().to_owned());
            }
            ("--transport", "http-only") => *transport = Transport::Http,
            ("--transport", "sse-only") => *transport = Transport::Sse,
            ("--transport", _) => *transport = Transport::Auto,
            // It ignores case there.
            ("--ignore-tool", _) if !value.contains('*') => {
                self.ignored_tools.extend([value.to_owned(), value.to_lowercase()]);
            }
            ("--client-metadata-url", _) => {
                oauth.as_mut()?.client_metadata_url = Some(value.into())
            }
            ("--static-oauth-client-info", _) => {
                let (oauth, json) = (oauth.as_mut()?, json()?);
                oauth.client_id = Some(text(&json, "client_id")?);
                oauth.client_secret = text(&json, "client_secret");
            }
            ("--static-oauth-client-metadata", _) => {
                let json = json().filter(|it| it.as_object().is_some_and(|it| it.len() == 1))?;
                let scopes = text(&json, "scope")?;
                oauth.as_mut()?.scopes = scopes.split_whitespace().map(str::to_owned).collect();
            }
            _ => return None,
        }
        Some(())
    }

    /// The variables that it names.
    pub(crate) fn variables(&self) -> Vec<String> {
        let mut remote = self.remote.clone();
        let names = |text: &mut String| {
            let references = text.split("${").skip(1).filter_map(|rest| rest.split_once('}'));
            references.map(|(name, _)| name.to_owned()).collect::<Vec<_>>()
        };
        with_variables(&mut remote).flat_map(names).collect()
    }

    /// The server, with the `value` of each variable in its place.
    pub(crate) fn remote<'a>(
        mut self,
        value: impl Fn(&str) -> Option<&'a str>,
    ) -> Result<Remote, String> {
        for text in with_variables(&mut self.remote) {
            let (mut expanded, mut rest) = (String::new(), text.as_str());
            while let Some((before, after)) = rest.split_once("${")
                && let Some((name, after)) = after.split_once('}')
            {
                let missing = || {
                    let name = inert_line(name);
                    format!(
                        "its line needs {name}, which is not set or not granted\n help: set it, and add --env {name}"
                    )
                };
                expanded.extend([before, value(name).ok_or_else(missing)?]);
                rest = after;
            }
            *text = expanded + rest;
        }
        Ok(self.remote)
    }
}

/// The values in which it expands `${NAME}`.
fn with_variables(remote: &mut Remote) -> impl Iterator<Item = &mut String> {
    let client = remote.oauth.iter_mut().flat_map(|it| [&mut it.client_id, &mut it.client_secret]);
    remote.headers.values_mut().chain(client.flatten())
}
