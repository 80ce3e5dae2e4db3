//! The gateway as an OAuth protected resource (RFC 9728): how a client finds out where to log in.

use serde_json::json;

use crate::authenticator::Authenticator;

/// The metadata of `https://HOST/PATH` is at `https://HOST`, this, and `/PATH`.
pub const METADATA_PATH: &str = "/.well-known/oauth-protected-resource";

/// The URL by which clients know the gateway.
pub struct Resource {
    /// Its scheme, host and port.
    pub origin: String,
    /// Empty, or from its first `/` on.
    pub path: String,
}

impl Resource {
    /// Splits a URL. `None` unless it is `http` or `https`, with no user, query, fragment or quote.
    pub fn parse(url: &str) -> Option<Self> {
        mecha_config::parse_url(url).ok().filter(|url| url.is_ascii())?;
        let (scheme, rest) =
            url.split_once("://").filter(|_| !url.contains(['@', '?', '#', '"']))?;
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        Some(Self { origin: format!("{scheme}://{authority}"), path: path.to_owned() })
    }

    /// Its metadata, as JSON. Without OIDC there is nowhere to log in, and so none.
    pub fn metadata(&self, authenticator: &Authenticator) -> Option<String> {
        authenticator.oidc(|oidc| {
            let mut metadata = json!({
                "resource": format!("{}{}", self.origin, self.path),
                "authorization_servers": [oidc.issuer],
                "bearer_methods_supported": ["header"],
            });
            if !oidc.scopes.is_empty() {
                metadata["scopes_supported"] = json!(oidc.scopes);
            }
            metadata.to_string()
        })
    }

    /// The value of `WWW-Authenticate`, for a request whose token `is_wrong` or else missing.
    pub fn challenge(&self, authenticator: &Authenticator, is_wrong: bool) -> String {
        let mut challenge = r#"Bearer realm="mecha""#.to_owned();
        if is_wrong {
            challenge += r#", error="invalid_token""#;
        }
        authenticator.oidc(|oidc| {
            let (origin, path) = (&self.origin, self.path.trim_end_matches('/'));
            challenge += &format!(r#", resource_metadata="{origin}{METADATA_PATH}{path}""#);
            if !oidc.scopes.is_empty() {
                challenge += &format!(r#", scope="{}""#, oidc.scopes.join(" "));
            }
        });
        challenge
    }
}
