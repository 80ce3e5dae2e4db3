//! Finds the possible secrets in a remote server's URL and headers.

use std::os::unix::ffi::OsStrExt;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use mecha_config::McpServerConfig;
use percent_encoding::percent_decode_str;

use crate::HostEnv;

/// Shorter parts of a URL, such as `mcp` and `v1`, are not taken for secrets.
const MIN_SECRET_BYTES: usize = 4;
/// Ordinary words, such as `Bearer` and `search`, are shorter than this.
const MIN_KEY_BYTES: usize = 8;

/// The text that secrets are to be kept out of. That decides how short a key in a URL can be.
#[derive(Clone, Copy, Debug)]
pub enum RedactFrom {
    /// Errors and logs, which can lose a word.
    Errors,
    /// Stored definitions, where a path such as `/search` would redact that word in every description.
    Definitions,
}

impl RedactFrom {
    /// The secrets in a remote server's URL and headers, in each spelling that it might repeat.
    pub fn secrets(self, server: &McpServerConfig, env: &HostEnv) -> Vec<Vec<u8>> {
        let Some(remote) = &server.remote else { return Vec::new() };
        let variables = remote.headers_from.values().chain(&server.env_expanded);
        let of_host = variables.filter_map(|name| Some(env.get(name)?.as_bytes()));
        let read = server.host_files.iter().flat_map(|file| &file.values);
        let values = of_host.chain(remote.headers.values().chain(read).map(String::as_bytes));
        values.flat_map(with_parts).chain(self.in_url(&remote.url)).collect()
    }

    /// Those in a URL, beyond its origin.
    pub fn in_url(self, url: &str) -> Vec<Vec<u8>> {
        let shortest = match self {
            Self::Errors => MIN_SECRET_BYTES,
            Self::Definitions => MIN_KEY_BYTES,
        };
        let rest = url.split_once("://").map_or("", |(_, rest)| rest);
        let (authority, rest) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
        let mut found: Vec<_> =
            path.split(['/', '#']).flat_map(|it| spellings(it, shortest)).collect();
        if let Self::Definitions = self {
            // The whole covers the parts that are too short there.
            found.extend(spellings(rest, shortest));
        }
        for pair in query.split(['&', '#']) {
            let value = pair.split_once('=').map_or(pair, |(_, value)| value);
            // The pair covers a value that is too short to look for by itself.
            let parts = [pair, value, &value.replace('+', " ")];
            found.extend(parts.iter().flat_map(|part| spellings(part, shortest)));
        }
        if let Some((userinfo, _)) = authority.rsplit_once('@') {
            let (user, password) = userinfo.split_once(':').unwrap_or((userinfo, ""));
            found
                .extend([user, password].iter().flat_map(|part| spellings(part, MIN_SECRET_BYTES)));
            let pair = basic_credentials(user, password);
            found.extend(with_parts(STANDARD.encode(&pair).as_bytes()));
            found.push(pair.strip_prefix(b":").unwrap_or(&pair).to_vec());
        }
        found
    }
}

/// A URL's user and password, as Basic authentication joins them.
pub fn basic_credentials(user: &str, password: &str) -> Vec<u8> {
    percent_decode_str(&format!("{user}:{password}")).collect()
}

/// In `Bearer TOKEN` or `id=TOKEN; a=b`, the token is a secret by itself.
fn with_parts(value: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let parts =
        value.split(|byte| b" ;,=".contains(byte)).filter(|part| part.len() >= MIN_KEY_BYTES);
    parts.chain([value]).map(<[u8]>::to_vec)
}

fn spellings(part: &str, shortest: usize) -> impl Iterator<Item = Vec<u8>> + use<> {
    let both = [part.as_bytes().to_vec(), percent_decode_str(part).collect()];
    both.into_iter().filter(move |spelling| spelling.trim_ascii().len() >= shortest)
}

#[cfg(test)]
mod tests {
    use mecha_config::{HostFile, Remote};

    use super::*;

    fn is_secret(place: RedactFrom, text: &str) -> bool {
        let remote = Some(Remote {
            url: "https://me:pass@tools.example/search/in-the-path?v=2&k=in%2Bthe-query".into(),
            headers: [("Cookie".into(), "id=in-a-cookie; a=b".into())].into(),
            headers_from: [("Authorization".into(), "AUTH".into())].into(),
            ..Default::default()
        });
        let mut file = HostFile::default();
        file.values.push("in-a-file".into());
        let server = McpServerConfig { remote, host_files: vec![file], ..Default::default() };
        let env = [("AUTH", "Bearer in-a-variable")].into_iter().collect();
        place.secrets(&server, &env).contains(&text.into())
    }

    #[test]
    fn keys_are_secrets_wherever_they_are_sent_and_plain_words_are_not() {
        let keys = ["in-the-path", "in+the-query", "in-a-cookie", "in-a-variable", "in-a-file"];
        for place in [RedactFrom::Errors, RedactFrom::Definitions] {
            for key in keys.into_iter().chain(["pass", "bWU6cGFzcw=="]) {
                assert!(is_secret(place, key), "{key}");
            }
            assert!(!["tools.example", "Bearer", "me"].iter().any(|word| is_secret(place, word)));
        }
    }

    #[test]
    fn a_short_part_of_a_path_is_kept_out_of_errors_only() {
        assert!(is_secret(RedactFrom::Errors, "search"));
        assert!(!is_secret(RedactFrom::Definitions, "search"));
    }
}
