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

use crate::bearer::{self, Scopes, join_scopes};
use crate::consent::Code;
use crate::fetch::{Fetcher, Reply};
use crate::record::{self, Client, ClientAuth, Issuer, Secret, Tokens};
use crate::refusal;

/// If the client's proof is refused, `other_proof` is tried, and takes its place in `issuer`.
pub(crate) async fn redeem(
    fetcher: &Fetcher,
    issuer: &mut Issuer,
    other_proof: Option<ClientAuth>,
    code: &Code,
    asked: &Scopes,
) -> Result<Tokens, McpError> {
    let Issuer { token_endpoint, client, resource, .. } = issuer;
    let fields = [
        ("grant_type", "authorization_code"),
        ("redirect_uri", &code.redirect_uri),
        ("resource", resource),
    ];
    let secrets = [("code", &code.code), ("code_verifier", &code.verifier)];
    let (reply, sent) = post(fetcher, token_endpoint, client, &fields, &secrets).await?;
    let is_refused = reply.status == 401 || reply.is_error("invalid_client");
    let Some(other) = other_proof.filter(|_| is_refused) else {
        return issued(&reply, &sent, asked);
    };
    client.proof = other;
    let (reply, sent) = post(fetcher, token_endpoint, client, &fields, &secrets).await?;
    issued(&reply, &sent, asked)
}

/// New tokens, or `None` if the refresh token is no good any more.
pub(crate) async fn refresh(
    fetcher: &Fetcher,
    issuer: &Issuer,
    token: &Secret,
    granted: &Scopes,
) -> Result<Option<Tokens>, McpError> {
    let Issuer { token_endpoint, client, resource, .. } = issuer;
    let scope = join_scopes(granted);
    let plain = [("grant_type", "refresh_token"), ("resource", resource)];
    // Entra needs `scope`, and some others refuse it.
    let scoped: Vec<_> =
        plain.into_iter().chain((!scope.is_empty()).then_some(("scope", &*scope))).collect();
    let secrets = [("refresh_token", token)];
    let (mut reply, mut sent) = post(fetcher, token_endpoint, client, &scoped, &secrets).await?;
    if !scope.is_empty() && (reply.is_error("invalid_scope") || reply.is_error("invalid_request")) {
        (reply, sent) = post(fetcher, token_endpoint, client, &plain, &secrets).await?;
    }
    if reply.is_error("invalid_grant") {
        return Ok(None);
    }
    let tokens = issued(&reply, &sent, granted)?;
    let refresh = tokens.refresh.or_else(|| Some(token.clone()));
    Ok(Some(Tokens { refresh, refreshed: true, scopes: granted.clone(), ..tokens }))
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

fn issued(reply: &Reply, sent: &Redactor, asked: &Scopes) -> Result<Tokens, McpError> {
    #[derive(Deserialize)]
    struct Issued {
        access_token: Option<Secret>,
        token_type: Option<String>,
        refresh_token: Option<Secret>,
        /// Some issuers send the number as a string.
        #[serde(default)]
        expires_in: Value,
        /// It may be left out if all that was asked for is granted.
        #[serde(default)]
        scope: Value,
    }

    if !reply.status.is_success() {
        return Err(reply.failure(sent));
    }
    let Issued { access_token, token_type, refresh_token, expires_in, scope } = reply.json()?;
    // Some issuers report an error with status 200.
    let access = access_token.ok_or_else(|| reply.failure(sent))?;
    let fits_a_header =
        !access.expose().is_empty() && access.expose().bytes().all(|byte| byte.is_ascii_graphic());
    // Some issuers have names of their own for a bearer token. DPoP needs a key that we lack.
    if !fits_a_header || token_type.is_some_and(|kind| kind.eq_ignore_ascii_case("dpop")) {
        return Err(refusal("what was issued is not a bearer token"));
    }
    let lifetime = expires_in.as_f64().or_else(|| expires_in.as_str()?.parse().ok());
    Ok(Tokens {
        access,
        refresh: refresh_token.filter(|token| !token.expose().is_empty()),
        issued_at: record::now(),
        lifetime: lifetime.map(|seconds| seconds as u64).filter(|seconds| *seconds > 0),
        refreshed: false,
        scopes: scope.as_str().map_or_else(|| asked.clone(), |it| bearer::scopes(it.split(' '))),
    })
}
