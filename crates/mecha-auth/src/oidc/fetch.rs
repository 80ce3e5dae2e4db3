//! Fetching an issuer's keys. Only the config and the issuer choose a URL; a token never does.

use std::time::Duration;

use mecha_config::parse_secure_url;
use mecha_mcp::remote::web;
use reqwest::header::{ACCEPT, CACHE_CONTROL};
use reqwest::{Client, Url};
use serde_json::Value;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_DOCUMENT_BYTES: usize = 512 << 10;

/// A JSON document, and how long its `Cache-Control` lets it be kept.
type Document = (Value, Option<Duration>);

/// The issuer's JSON Web Key Set.
pub(super) async fn keys(client: &Client, issuer: &str) -> Result<Document, String> {
    let (metadata, _) = metadata(client, issuer).await?;
    if metadata["issuer"] != issuer {
        let named = metadata["issuer"].as_str().unwrap_or_default();
        return Err(format!(
            "it calls itself {:?}, and `issuer` must be just that",
            clipped(named)
        ));
    }
    let is_secure = |url: &str| url.get(..6).is_some_and(|it| it.eq_ignore_ascii_case("https:"));
    let url = metadata["jwks_uri"].as_str().ok_or("its metadata has no jwks_uri")?;
    if parse_secure_url(url).is_err() || (is_secure(issuer) && !is_secure(url)) {
        return Err(format!("its jwks_uri {:?} is not an https URL", clipped(url)));
    }
    let keys = get(client, url).await?;
    if keys.0["keys"].is_array() { Ok(keys) } else { Err("its key set has no `keys`".into()) }
}

/// From where OpenID Connect Discovery has it, or else RFC 8414.
async fn metadata(client: &Client, issuer: &str) -> Result<Document, String> {
    let base = issuer.trim_end_matches('/');
    let failure = match get(client, &format!("{base}/.well-known/openid-configuration")).await {
        Ok(found) => return Ok(found),
        Err(failure) => failure,
    };
    let mut url = Url::parse(base).map_err(|error| error.to_string())?;
    let path = url.path().trim_end_matches('/').to_owned();
    url.set_path(&format!("/.well-known/oauth-authorization-server{path}"));
    get(client, url.as_str()).await.or(Err(failure))
}

/// It follows no redirect.
async fn get(client: &Client, url: &str) -> Result<Document, String> {
    let failed = |why: &str| format!("{:?}: {why}", clipped(url));
    let broke = |error: reqwest::Error| failed(&web::cause(&error));
    let request = client.get(url).header(ACCEPT, "application/json").timeout(REQUEST_TIMEOUT);
    let mut response = request.send().await.map_err(broke)?;
    if !response.status().is_success() {
        return Err(failed(&format!("status {}", response.status().as_u16())));
    }
    let directives = response.headers().get(CACHE_CONTROL).and_then(|it| it.to_str().ok());
    let mut directives = directives.unwrap_or_default().split(',');
    let max_age = directives.find_map(|it| it.trim().strip_prefix("max-age=")?.parse().ok());
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(broke)? {
        if body.len() + chunk.len() > MAX_DOCUMENT_BYTES {
            return Err(failed(&format!("more than {} KiB", MAX_DOCUMENT_BYTES >> 10)));
        }
        body.extend_from_slice(&chunk);
    }
    let document = serde_json::from_slice(&body).map_err(|_| failed("not JSON"))?;
    Ok((document, max_age.map(Duration::from_secs)))
}

fn clipped(text: &str) -> &str {
    &text[..text.floor_char_boundary(256)]
}
