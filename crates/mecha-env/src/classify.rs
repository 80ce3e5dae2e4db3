//! Which values are secrets: by their name, their shape or their length.

use percent_encoding::percent_decode_str;
use serde_json::{Deserializer, Value};

/// A name that holds one of these says that its value is a secret.
const NAME_PARTS: [&str; 14] = [
    "KEY",
    "TOK",
    "SECRET",
    "PASS",
    "PWD",
    "AUTH",
    "CRED",
    "COOKIE",
    "SESSION",
    "PRIVATE",
    "SALT",
    "SIGNATURE",
    "BEARER",
    "JWT",
];
/// So does one that has one of these as a word.
const NAME_WORDS: [&str; 7] = ["PIN", "PAT", "PW", "SK", "OTP", "SIG", "DSN"];
/// One that ends in one of these says only where a secret is.
const PLACES: [&str; 3] = ["FILE", "PATH", "DIR"];

const BOOLEANS: [&str; 6] = ["true", "false", "yes", "no", "on", "off"];
const LOG_LEVELS: [&str; 12] = [
    "trace", "debug", "verbose", "info", "notice", "warn", "warning", "error", "critical", "fatal",
    "silent", "none",
];

/// A shorter value is a secret only by its name.
const MIN_SHAPED_BYTES: usize = 6;
/// A value of this length is a secret whatever it looks like, unless it is a path or a URL.
const MIN_LONG_BYTES: usize = 16;

/// Whether a variable, flag or parameter of this name holds a secret.
pub(crate) fn is_secret_name(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let mut words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|it| *it != "AUTHOR");
    !PLACES.iter().any(|place| name.ends_with(place))
        && words.any(|word| {
            NAME_WORDS.contains(&word) || NAME_PARTS.iter().any(|part| word.contains(part))
        })
}

/// Whether the argument after this one is a secret. `--auth-type` and `--no-auth` take none.
pub(crate) fn is_secret_flag(flag: &str) -> bool {
    flag.starts_with('-')
        && !flag.starts_with("--no-")
        && !flag.contains('=')
        && flag.rsplit(['-', '_']).next().is_some_and(is_secret_name)
}

/// Whether a value may be a secret, whatever its name. `ci`, `us-east-1`, `/srv/data/app.db` and
/// `https://api.example.com/v1` are not.
pub(crate) fn is_secret_value(value: &[u8]) -> bool {
    let Ok(text) = str::from_utf8(value.trim_ascii()) else { return true };
    let is_place = ["/", "./", "../", "~/"].iter().any(|start| text.starts_with(start))
        || text.contains("://");
    let mut words = text.split(['-', '_', '.', '/', ':', ',', '~', ' ']);
    let has_symbols = words.clone().any(|word| !word.chars().all(char::is_alphanumeric));
    text.len() >= MIN_SHAPED_BYTES
        && (has_symbols || words.any(is_key) || (text.len() >= MIN_LONG_BYTES && !is_place))
}

/// Whether a run of letters and digits is neither a word nor a small number.
fn is_key(word: &str) -> bool {
    let capitals = word.chars().skip(1).filter(char::is_ascii_uppercase).count();
    let is_mixed = capitals > 1 && word.contains(char::is_lowercase);
    let is_odd = is_mixed || word.contains(char::is_numeric);
    word.len() >= if is_odd { MIN_SHAPED_BYTES } else { MIN_LONG_BYTES }
}

/// Whether a value is no secret under any name.
pub(crate) fn is_harmless(value: &[u8]) -> bool {
    let Ok(text) = str::from_utf8(value) else { return false };
    // Four digits may be a PIN.
    let small_number =
        text.len() < 4 && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'.' | b'-'));
    let mut words = BOOLEANS.iter().chain(&LOG_LEVELS);
    text.is_empty() || small_number || words.any(|word| text.eq_ignore_ascii_case(word))
}

/// The secrets inside an argument or a value: the password of a URL, and the value of each
/// `NAME=VALUE`, of one `NAME:VALUE`, or of each member of a JSON object, whose name is a secret's.
pub(crate) fn embedded(text: &str) -> Vec<Vec<u8>> {
    let passwords = text.split("://").skip(1).flat_map(url_passwords);
    let pairs = text.split(['?', '&', ';', ' ']).flat_map(|part| {
        // As in `--env=TOKEN=VALUE`.
        let pair = part.split_once('=');
        pair.into_iter().chain(pair.and_then(|(_, rest)| rest.split_once('=')))
    });
    let is_name = |name: &str| !name.contains(['/', ' ', ':']) && is_secret_name(name);
    let is_address = |rest: &str| rest.starts_with("//") || rest.parse::<u16>().is_ok();
    let header = text.split_once(':').filter(|(_, rest)| !is_address(rest));
    let named = pairs.chain(header).filter(|(name, _)| is_name(name));
    let found = passwords.chain(named.map(|(_, value)| value.trim_start()));
    let found = found.flat_map(|it| [it.as_bytes().to_vec(), percent_decode_str(it).collect()]);
    let json = text
        .find('{')
        .and_then(|start| Deserializer::from_str(&text[start..]).into_iter::<Value>().next()?.ok());
    found.chain(json.iter().flat_map(|json| in_json(json, false, false))).collect()
}

/// Deeper below a secret's name, as in `{"auth": {"type": "basic"}}`, a string's shape decides.
fn in_json(json: &Value, is_named: bool, is_below: bool) -> Vec<Vec<u8>> {
    match json {
        Value::String(text) => {
            let is_secret = is_named || (is_below && is_secret_value(text.as_bytes()));
            embedded(text).into_iter().chain(is_secret.then(|| text.as_bytes().to_vec())).collect()
        }
        Value::Array(items) => {
            items.iter().flat_map(|it| in_json(it, is_named, is_below)).collect()
        }
        Value::Object(members) => members
            .iter()
            .flat_map(|(name, it)| in_json(it, is_secret_name(name), is_named || is_below))
            .collect(),
        _ => Vec::new(),
    }
}

/// What may be the password in a URL without its scheme. People leave `/` and `@` in a password
/// unescaped, and that is just when a server prints the URL, so it may run to the last `@`.
fn url_passwords(rest: &str) -> impl Iterator<Item = &str> {
    let authority = rest.split('/').next().unwrap_or_default();
    let may_run_on = match authority.split_once('@') {
        Some((userinfo, _)) => userinfo.contains(':'),
        None => authority.rsplit_once(':').is_some_and(|(_, it)| it.parse::<u16>().is_err()),
    };
    [authority].into_iter().chain(may_run_on.then_some(rest)).filter_map(password)
}

/// The password before the last `@`, or a token in place of the user.
fn password(text: &str) -> Option<&str> {
    let (userinfo, _) = text.rsplit_once('@')?;
    match userinfo.split_once(':').unwrap_or((userinfo, "")) {
        (user, "" | "x-oauth-basic") => is_secret_value(user.as_bytes()).then_some(user),
        (_, password) => Some(password),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_can_say_that_its_value_is_a_secret() {
        for name in ["API_KEY", "apikey", "TOK", "PGPASSWORD", "GH_PAT", "Authorization", "x-auth"]
        {
            assert!(is_secret_name(name), "{name}");
        }
        for name in ["MODE", "PATH", "PING_HOST", "TOKEN_FILE", "GIT_AUTHOR_NAME", "REGION"] {
            assert!(!is_secret_name(name), "{name}");
        }
    }

    #[test]
    fn so_can_its_shape_or_its_length() {
        let hook = "https://hooks.example/services/T0A1B2C3/x";
        let phrase = "correct horse battery staple";
        for value in ["hunter2", "p@ssword", "482193", "xKcDqWer", "/9j4AAQSkZ", phrase, hook] {
            assert!(is_secret_value(value.as_bytes()), "{value}");
        }
        let places = ["/srv/data/notes/app.db", "https://api.example.com:8443/v1"];
        for value in ["ci", "production", "us-east-1", "8080", "127.0.0.1", places[0], places[1]] {
            assert!(!is_secret_value(value.as_bytes()), "{value}");
        }
    }

    #[test]
    fn passwords_are_found_inside_arguments() {
        for (text, secret) in [
            ("postgres://u:pw-1@db.invalid:5432/x", "pw-1"),
            ("--url=redis://:p%40ss@db.invalid", "p@ss"),
            ("mysql://u:a/b@c@db.invalid/x", "a/b@c"),
            ("https://ghp_0a1b2c3d@git.invalid/r", "ghp_0a1b2c3d"),
            ("https://x.invalid/mcp?v=2&api_key=word", "word"),
            ("Server=db;Password=word;Pooling=1", "word"),
            ("--env=DB_PASS=word", "word"),
            ("Authorization: Bearer word", "Bearer word"),
            ("X-API-Key:word", "word"),
            ("postgres://u:p@ss/w0rd@db.invalid/x", "p@ss/w0rd"),
            ("https://u:word@x.invalid/@scope/p", "word"),
            (r#"--config={"a": [{"apiKey":"wo\u0072d"}]}"#, "word"),
            (r#"{"credentials": {"work": "hunter2"}}"#, "hunter2"),
        ] {
            assert!(embedded(text).contains(&secret.into()), "{text}");
        }
        for text in [
            "https://x.invalid:8080/@scope/p",
            "ssh://git@x.invalid",
            "--mode=ci",
            "keycloak:8080",
            r#"{"a": {"mode": "production"}}"#,
        ] {
            assert_eq!(embedded(text), [[0; 0]; 0], "{text}");
        }
    }
}
