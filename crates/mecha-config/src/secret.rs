//! A credential that a server may use at one host, and never sees.

use std::fmt;
use std::str::FromStr;

use serde::Serialize;

use crate::{ValueError, parse_host};

/// A variable of which the server gets a stand-in, and a host that gets the real value.
///
/// ```
/// let secret: mecha_config::Secret = "GITHUB_TOKEN@api.github.com".parse()?;
/// assert_eq!((&*secret.name, &*secret.host), ("GITHUB_TOKEN", "api.github.com"));
/// # Ok::<(), mecha_config::ValueError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[non_exhaustive]
pub struct Secret {
    /// The variable. Its value is the one that the server's `env` gives it, or else the host's.
    pub name: String,
    /// `HOST[:PORT]` or `*.DOMAIN[:PORT]`, which the server may also reach.
    pub host: String,
    /// A header in which it is swapped, beside the usual ones.
    pub header: Option<String>,
    /// A query parameter in which it is swapped.
    pub query: Option<String>,
}

/// Reads `NAME@HOST[:PORT]`.
impl FromStr for Secret {
    type Err = ValueError;

    fn from_str(text: &str) -> Result<Self, ValueError> {
        let is_name = |name: &str| !name.is_empty() && !name.contains(['=', '\0']);
        let parts =
            text.split_once('@').filter(|(name, host)| is_name(name) && parse_host(host).is_ok());
        let (name, host) = parts.ok_or(ValueError(
            r#"NAME@HOST[:PORT] with no value and no URL, such as "GITHUB_TOKEN@api.github.com""#,
        ))?;
        // Anyone can get a name under `*.com`.
        if host.starts_with('*') && host.split('.').filter(|it| is_label(it)).count() < 3 {
            return Err(ValueError(r#"a host or one domain's hosts, such as "*.sentry.io""#));
        }
        Ok(Self { name: name.to_owned(), host: host.to_owned(), header: None, query: None })
    }
}

/// A trailing dot leaves nothing, or only the port.
fn is_label(part: &str) -> bool {
    !part.is_empty() && !part.starts_with(':')
}

/// `NAME@HOST`, and any other place in which it is swapped.
impl fmt::Display for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.name, self.host)?;
        for (place, name) in [("header", &self.header), ("query", &self.query)] {
            if let Some(name) = name {
                write!(f, " ({place} {name})")?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
#[test]
fn a_secret_is_for_one_host_or_one_domain() {
    for text in ["A@a.test", "A@localhost:8", "A@[::1]:8", "A@*.sentry.io", "A@*.a.test.:8"] {
        assert_eq!(text.parse::<Secret>().unwrap().to_string(), text);
    }
    let refused =
        "A|A@|@a.test|A=b@a.test|A@b@a.test|A@https://a.test|A@*|A@*:8|A@*.com|A@*.com.:8";
    for text in refused.split('|') {
        assert!(text.parse::<Secret>().is_err(), "{text}");
    }
}
