//! A server that runs elsewhere, and the era of the protocol that a server speaks.

use std::collections::BTreeMap;
use std::fmt;

use crate::url::Origin;

/// A server that is reached over HTTP. Build it with `..Default::default()`.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Remote {
    /// Its endpoint. The path and the query may hold a key, so only the origin is ever shown.
    pub url: String,
    /// How messages travel.
    pub transport: Transport,
    /// Headers set to a literal value.
    pub headers: BTreeMap<String, String>,
    /// Headers set from a host variable, by the header's name. An unset one is an error.
    pub headers_from: BTreeMap<String, String>,
    /// Whether the user's stored login for `url` is sent.
    pub oauth: Option<OAuth>,
}

impl Remote {
    /// The part of `url` that is safe to show, as in `https://example.com`. `None` if it is malformed.
    pub fn origin(&self) -> Option<String> {
        Origin::of(&self.url).map(|origin| origin.to_string())
    }

    /// Whether a header of this name, in any case, is set.
    pub fn has_header(&self, name: &str) -> bool {
        let mut names = self.headers.keys().chain(self.headers_from.keys());
        names.any(|own| own.eq_ignore_ascii_case(name))
    }

    /// The host variables whose values go to it, or to its authorization server.
    pub fn host_variables(&self) -> impl Iterator<Item = &String> {
        let secret = self.oauth.iter().flat_map(|oauth| &oauth.client_secret_from);
        self.headers_from.values().chain(secret)
    }
}

/// Leaves out the URL and the values, which may be secrets.
impl fmt::Debug for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Remote")
            .field("transport", &self.transport)
            .field("headers", &self.headers.keys())
            .field("headers_from", &self.headers_from)
            .field("oauth", &self.oauth)
            .finish_non_exhaustive()
    }
}

/// How messages travel to a remote server.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Transport {
    /// Streamable HTTP, and HTTP+SSE if the server turns out to be that old.
    #[default]
    Auto,
    /// Streamable HTTP.
    Http,
    /// The older HTTP+SSE.
    Sse,
}

/// Which era of the protocol to speak.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Protocol {
    /// Whichever the server speaks.
    #[default]
    Auto,
    /// The revisions that start with `initialize`.
    Legacy,
    /// The stateless revisions, from 2026-07-28.
    Modern,
}

/// How to log in. With every field at its default, the client registers itself.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct OAuth {
    /// The id of a client that is registered already.
    pub client_id: Option<String>,
    /// That client's secret.
    pub client_secret: Option<String>,
    /// The host variable that holds that client's secret.
    pub client_secret_from: Option<String>,
    /// The URL of a client ID metadata document, for authorization servers that take one.
    pub client_metadata_url: Option<String>,
    /// The scopes to ask for, in place of those that the server names.
    pub scopes: Vec<String>,
    /// The loopback port that the browser returns to, in place of a free one.
    pub callback_port: Option<u16>,
    /// The loopback URL that the browser returns to, in place of `http://127.0.0.1/callback`.
    /// Without a port, it gets `callback_port` or a free one.
    pub redirect_uri: Option<String>,
    /// The issuer that the authorization server's metadata must name, in place of the one that the
    /// server names.
    pub issuer: Option<String>,
}

/// Leaves out the secret.
impl fmt::Debug for OAuth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OAuth")
            .field("client_id", &self.client_id)
            .field("scopes", &self.scopes)
            .finish_non_exhaustive()
    }
}
