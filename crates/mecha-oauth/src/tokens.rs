//! The token endpoint (RFC 6749), and the one for revocation (RFC 7009).

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use mecha_env::Redactor;
use mecha_mcp::McpError;
use reqwest::Method;
use reqwest::header::CONTENT_TYPE;
use serde::Deserialize;
use serde_json::Value;
use url::form_urlencoded;

use crate::consent::Code;
use crate::fetch::{Fetcher, Reply};
use crate::record::{self, Client, ClientAuth, Issuer, Secret, Tokens};
use crate::refusal;

pub(crate) async fn redeem(
    fetcher: &Fetcher,
    issuer: &Issuer,
    code: &Code,
) -> Result<Tokens, McpError> {
    let fields = [
        ("grant_type", "authorization_code"),
        ("redirect_uri", &code.redirect_uri),
        ("resource", &issuer.resource),
    ];
    let secrets = [("code", &code.code), ("code_verifier", &code.verifier)];
    let (reply, sent) =
        post(fetcher, &issuer.token_endpoint, &issuer.client, &fields, &secrets).await?;
    issued(&reply, &sent)
}

/// New tokens, or `None` if the refresh token is no good any more.
pub(crate) async fn refresh(
    fetcher: &Fetcher,
    issuer: &Issuer,
    token: &Secret,
) -> Result<Option<Tokens>, McpError> {
    let fields = [("grant_type", "refresh_token"), ("resource", &issuer.resource)];
    let secrets = [("refresh_token", token)];
    let (reply, sent) =
        post(fetcher, &issuer.token_endpoint, &issuer.client, &fields, &secrets).await?;
    if reply.is_error("invalid_grant") {
        return Ok(None);
    }
    let tokens = issued(&reply, &sent)?;
    let refresh = tokens.refresh.or_else(|| Some(token.clone()));
    Ok(Some(Tokens { refresh, refreshed: true, ..tokens }))
}

/// Whether the issuer offers revocation, and so has revoked them.
pub(crate) async fn revoke(
    fetcher: &Fetcher,
    issuer: &Issuer,
    tokens: &Tokens,
) -> Result<bool, McpError> {
    let Some(endpoint) = &issuer.revocation_endpoint else { return Ok(false) };
    let both = [("refresh_token", tokens.refresh.as_ref()), ("access_token", Some(&tokens.access))];
    let mut is_revoked = false;
    for (hint, token) in both {
        let Some(token) = token else { continue };
        let fields = [("token_type_hint", hint)];
        let (reply, sent) =
            post(fetcher, endpoint, &issuer.client, &fields, &[("token", token)]).await?;
        // An issuer need not be able to revoke access tokens.
        if !reply.status.is_success() && !is_revoked {
            return Err(reply.failure(&sent));
        }
        is_revoked = true;
    }
    Ok(true)
}

/// Sends a form as `client`. The redactor has every secret in it, as it was spelled on the wire too.
async fn post(
    fetcher: &Fetcher,
    endpoint: &str,
    client: &Client,
    fields: &[(&str, &str)],
    secrets: &[(&str, &Secret)],
) -> Result<(Reply, Redactor), McpError> {
    let encoded = |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
    let mut request = fetcher.request(Method::POST, endpoint).await?;
    let (mut fields, mut secrets) = (fields.to_vec(), secrets.to_vec());
    let mut sent = Redactor::default();
    match &client.proof {
        ClientAuth::None => fields.push(("client_id", &client.id)),
        ClientAuth::Post(secret) => {
            fields.push(("client_id", &client.id));
            secrets.push(("client_secret", secret));
        }
        ClientAuth::Basic(secret) => {
            let (id, password) = (encoded(&client.id), encoded(secret.expose()));
            sent.add(secret.expose());
            sent.add(&password);
            sent.add(BASE64_STANDARD.encode(format!("{id}:{password}")));
            request = request.basic_auth(id, Some(password));
        }
    }
    for (name, secret) in secrets {
        sent.add(secret.expose());
        sent.add(encoded(secret.expose()));
        fields.push((name, secret.expose()));
    }
    let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
    let request = request.header(CONTENT_TYPE, "application/x-www-form-urlencoded").body(body);
    Ok((Reply::to(request).await?, sent))
}

fn issued(reply: &Reply, sent: &Redactor) -> Result<Tokens, McpError> {
    #[derive(Deserialize)]
    struct Issued {
        access_token: Option<Secret>,
        token_type: Option<String>,
        refresh_token: Option<Secret>,
        /// Some issuers send the number as a string.
        #[serde(default)]
        expires_in: Value,
    }

    if !reply.status.is_success() {
        return Err(reply.failure(sent));
    }
    let Issued { access_token, token_type, refresh_token, expires_in } = reply.json()?;
    // Some issuers report an error with status 200.
    let access = access_token.ok_or_else(|| reply.failure(sent))?;
    let fits_a_header =
        !access.expose().is_empty() && access.expose().bytes().all(|byte| byte.is_ascii_graphic());
    if !fits_a_header || token_type.is_some_and(|kind| !kind.eq_ignore_ascii_case("bearer")) {
        return Err(refusal("what was issued is not a bearer token"));
    }
    let lifetime = expires_in.as_u64().or_else(|| expires_in.as_str()?.parse().ok());
    Ok(Tokens {
        access,
        refresh: refresh_token.filter(|token| !token.expose().is_empty()),
        issued_at: record::now(),
        lifetime: lifetime.filter(|seconds| *seconds > 0),
        refreshed: false,
    })
}
