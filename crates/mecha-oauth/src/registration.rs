//! Getting a client id: the config's, a metadata document's URL, or a new one (RFC 7591).

use mecha_config::OAuth;
use mecha_env::{HostEnv, Redactor};
use mecha_mcp::{McpError, McpErrorKind};
use reqwest::Method;
use reqwest::header::CONTENT_TYPE;
use serde::Deserialize;
use serde_json::json;
use url::Url;

use crate::bearer::{Scopes, join_scopes};
use crate::discovery::{IssuerMetadata, allows, is_same, lists};
use crate::fetch::{Fetcher, Reply};
use crate::record::{Client, ClientAuth, Issuer, Secret};
use crate::{quote, refusal};

const BASIC: &str = "client_secret_basic";
const POST: &str = "client_secret_post";

/// The client that the config names, if `metadata` can take it.
pub(crate) fn configured(
    config: &OAuth,
    env: &HostEnv,
    metadata: &IssuerMetadata,
    earlier: Option<&Issuer>,
) -> Result<Option<Client>, McpError> {
    if let Some(id) = &config.client_id {
        // With `issuer`, metadata from anywhere may bear that name, so the endpoints count too.
        let moved = earlier.filter(|it| it.client.id == *id).and_then(|it| {
            let name = Some((&it.id, &metadata.issuer)).filter(|(old, new)| !is_same(old, new));
            let endpoint = Some((&it.token_endpoint, &metadata.token_endpoint));
            let revocation = metadata.revocation_endpoint.as_ref();
            let revocation = revocation
                .map(|new| (it.revocation_endpoint.as_ref().unwrap_or(&it.token_endpoint), new));
            let mut endpoints = endpoint.into_iter().chain(revocation);
            name.or(endpoints.find(|(old, new)| config.issuer.is_some() && old != new))
        });
        if let Some((old, new)) = moved {
            let (old, new) = (quote(old), quote(new));
            return Err(refusal(format!(
                "its `client_id` belongs to {old}, and it now names {new}\n \
                 help: if that is right, log out first"
            )));
        }
        let proof = secret(config, env)?.map_or(ClientAuth::None, |secret| proof(metadata, secret));
        return Ok(Some(Client { id: id.clone(), proof }));
    }
    let Some(id) = &config.client_metadata_url else { return Ok(None) };
    if !Url::parse(id).is_ok_and(|url| url.scheme() == "https" && url.path() != "/") {
        let why = "`client_metadata_url` must be an https URL with a path";
        return Err(McpError::new(McpErrorKind::Policy, why.into()));
    }
    let is_taken = metadata.client_id_metadata_document_supported == Some(true);
    Ok(is_taken.then(|| Client { id: id.clone(), proof: ClientAuth::None }))
}

/// Registers a new client. Each login has its own, since an earlier one may have been forgotten,
/// or be tied to another port or to fewer scopes, and only the browser would be told.
pub(crate) async fn register(
    fetcher: &Fetcher,
    metadata: &IssuerMetadata,
    redirect_uri: &str,
    scopes: &Scopes,
) -> Result<Client, McpError> {
    #[derive(Deserialize)]
    struct Registered {
        client_id: String,
        client_secret: Option<Secret>,
        token_endpoint_auth_method: Option<String>,
    }

    let Some(endpoint) = &metadata.registration_endpoint else {
        return Err(refusal(format!(
            "{} does not register clients\n help: register one there, and name it with \
             `oauth = {{ client_id = \"...\" }}`",
            quote(&metadata.issuer)
        )));
    };
    let offered = &metadata.token_endpoint_auth_methods_supported;
    let preferred = ["none", POST, BASIC].into_iter().find(|method| lists(offered, method));
    let mut body = json!({
        "client_name": "mecha",
        "application_type": "native",
        "redirect_uris": [redirect_uri],
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": preferred.unwrap_or("none"),
    });
    if !scopes.is_empty() {
        body["scope"] = join_scopes(scopes).into();
    }
    let request = fetcher.request(Method::POST, endpoint).await?;
    let request = request.header(CONTENT_TYPE, "application/json").body(body.to_string());
    let reply = Reply::to(request).await?;
    if metadata.is_guessed && matches!(reply.status.as_u16(), 401 | 404 | 405) {
        let issuer = quote(&metadata.issuer);
        return Err(refusal(format!(
            "{issuer} publishes no authorization server metadata, and registers no client at /register"
        )));
    }
    if !reply.status.is_success() {
        let error = reply.failure(&Redactor::default());
        return Err(McpError::new(error.kind(), format!("no client was registered: {error}")));
    }
    let registered: Registered = reply.json()?;
    let method = registered.token_endpoint_auth_method.as_deref().or(preferred);
    let secret = registered.client_secret.filter(|secret| !secret.expose().is_empty());
    let proof = match (method, secret) {
        (Some("none"), _) | (_, None) => ClientAuth::None,
        (Some(POST), Some(secret)) => ClientAuth::Post(secret),
        (Some(BASIC), Some(secret)) => ClientAuth::Basic(secret),
        (_, Some(secret)) => proof(metadata, secret),
    };
    Ok(Client { id: registered.client_id, proof })
}

fn secret(config: &OAuth, env: &HostEnv) -> Result<Option<Secret>, McpError> {
    let Some(name) = &config.client_secret_from else {
        return Ok(config.client_secret.clone().map(Secret::from));
    };
    let unset = || format!("the variable {} of its client secret is not set", quote(name));
    let secret = env.text(name).ok_or_else(|| McpError::new(McpErrorKind::Policy, unset()))?;
    Ok(Some(secret.to_owned().into()))
}

/// The form is preferred: servers on the Python SDK 1.x list Basic, and then miss the `client_id`.
fn proof(metadata: &IssuerMetadata, secret: Secret) -> ClientAuth {
    match lists(&metadata.token_endpoint_auth_methods_supported, POST) {
        true => ClientAuth::Post(secret),
        false => ClientAuth::Basic(secret),
    }
}

/// The other way to send the client's secret, unless the metadata rules it out. Metadata does not
/// say which of its methods a client was registered for.
pub(crate) fn other_proof(metadata: &IssuerMetadata, tried: &ClientAuth) -> Option<ClientAuth> {
    let (method, other) = match tried {
        ClientAuth::None => return None,
        ClientAuth::Post(secret) => (BASIC, ClientAuth::Basic(secret.clone())),
        ClientAuth::Basic(secret) => (POST, ClientAuth::Post(secret.clone())),
    };
    allows(&metadata.token_endpoint_auth_methods_supported, method).then_some(other)
}
