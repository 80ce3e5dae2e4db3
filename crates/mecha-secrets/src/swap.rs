//! Where in a request a stand-in becomes the real value.
//!
//! Unless the user has named the place, the stand-in must be the whole credential. A host that quotes
//! the first bytes of a bad one would otherwise give the real value away piece by piece.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hyper::header::{AUTHORIZATION, HeaderName};
use mecha_config::Secret;
use mecha_egress::Rules;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::stand_in::Pair;

#[rustfmt::skip]
const API_KEY_HEADERS: &[&str] = &[
    "api-key", "apikey", "x-api-key", "x-apikey", "x-api-token", "x-access-token", "x-auth-key",
    "x-auth-token", "circle-token", "dd-api-key", "dd-application-key", "ocp-apim-subscription-key",
    "private-token", "x-figma-token", "x-goog-api-key", "x-postmark-server-token",
    "x-shopify-access-token", "x-subscription-token", "x-vault-token", "xi-api-key",
];
const SCHEMES: [&str; 3] = ["bearer ", "token ", "basic "];
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// One secret, for the hosts of one entry.
pub(crate) struct Grant {
    pub(crate) secret: Secret,
    pub(crate) hosts: Rules,
    pub(crate) pair: Pair,
}

impl Grant {
    /// A header's new value, if it has the stand-in where a credential belongs.
    pub(crate) fn header(&self, name: &HeaderName, value: &str) -> Option<String> {
        let Pair { real, stand_in, .. } = &self.pair;
        let is_named =
            self.secret.header.as_ref().is_some_and(|it| it.eq_ignore_ascii_case(name.as_str()));
        if is_named && value.contains(stand_in) {
            return Some(value.replace(stand_in, real));
        } else if !is_named && name != AUTHORIZATION && !API_KEY_HEADERS.contains(&name.as_str()) {
            return None;
        }
        let (scheme, credential) = split_scheme(value);
        if credential == stand_in {
            return Some(format!("{scheme}{real}"));
        } else if !scheme.eq_ignore_ascii_case("basic ") {
            return None;
        }
        let login = String::from_utf8(STANDARD.decode(credential).ok()?).ok()?;
        let login = match login.split_once(':') {
            _ if login == *stand_in => real.clone(),
            Some((user, password)) if password == stand_in => format!("{user}:{real}"),
            Some((user, password)) if user == stand_in => format!("{real}:{password}"),
            _ => return None,
        };
        Some(format!("{scheme}{}", STANDARD.encode(login)))
    }

    /// A new query, if the parameter that the user named is the stand-in.
    pub(crate) fn query(&self, query: &str) -> Option<String> {
        let (wanted, Pair { real, stand_in, .. }) = (self.secret.query.as_ref()?, &self.pair);
        let is = |text: &str, plain: &str| {
            text == plain || percent_decode_str(&text.replace('+', " ")).eq(plain.bytes())
        };
        let swap = |field: &str| match field.split_once('=') {
            Some((name, value)) if is(name, wanted) && is(value, stand_in) => {
                format!("{name}={}", utf8_percent_encode(real, RESERVED))
            }
            _ => field.to_owned(),
        };
        Some(Vec::from_iter(query.split('&').map(swap)).join("&")).filter(|new| new != query)
    }
}

/// A header's value as its scheme with the space after it, which may be empty, and its credential.
pub(crate) fn split_scheme(value: &str) -> (&str, &str) {
    let starts =
        |it: &&str| value.get(..it.len()).is_some_and(|start| start.eq_ignore_ascii_case(it));
    value.split_at(SCHEMES.into_iter().find(starts).map_or(0, str::len))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn grant() -> Grant {
        let mut secret: Secret = "A@a.test".parse().unwrap();
        (secret.header, secret.query) = (Some("X-Named".into()), Some("key".into()));
        let pair = Pair { real: "re+al".into(), stand_in: "fa+ke".into(), prefix: 0 };
        Grant { secret, hosts: Rules::default(), pair }
    }

    #[test]
    fn only_a_whole_credential_in_its_place_is_swapped() {
        let basic = |login: &str| format!("Basic {}", STANDARD.encode(login));
        for (name, value, swapped) in [
            ("authorization", "Bearer fa+ke", Some("Bearer re+al")),
            ("authorization", "TOKEN fa+ke", Some("TOKEN re+al")),
            ("authorization", "fa+ke", Some("re+al")),
            ("authorization", &basic("me:fa+ke"), Some(&basic("me:re+al"))),
            ("authorization", &basic("fa+ke:"), Some(&basic("re+al:"))),
            ("x-api-key", "fa+ke", Some("re+al")),
            ("x-named", "id=1, key=fa+ke", Some("id=1, key=re+al")),
            ("authorization", "Bearer xfa+ke", None),
            ("authorization", "Bearer fa+kex", None),
            ("authorization", "Padding fa+ke", None),
            ("authorization", &basic("me:xfa+ke"), None),
            ("user-agent", "fa+ke", None),
            ("cookie", &basic("me:fa+ke"), None),
        ] {
            let new = grant().header(&HeaderName::from_static(name), value);
            assert_eq!(new.as_deref(), swapped, "{name}: {value}");
        }
    }

    #[test]
    fn only_the_named_parameter_is_swapped() {
        let new = grant().query("q=fa%2Bke&key=fa%2bke&key=fa+ke&key=xfa%2Bke&key");
        assert_eq!(new.unwrap(), "q=fa%2Bke&key=re%2Bal&key=re%2Bal&key=xfa%2Bke&key");
        assert_eq!(grant().query("q=fa%2Bke"), None);
    }
}
