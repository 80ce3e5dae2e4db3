//! From a server's URL to its authorization server's checked metadata (RFC 9728, RFC 8414).

use mecha_mcp::McpError;
use mecha_proto::meta::{CLIENT_CAPABILITIES, PROTOCOL_VERSION};
use reqwest::header::{ACCEPT, CONTENT_TYPE, WWW_AUTHENTICATE};
use reqwest::{Method, RequestBuilder};
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use crate::bearer::{self, Bearer, Scopes};
use crate::fetch::{self, Fetcher, origin};
use crate::{quote, refusal};

const REPLIES: &str = "application/json, text/event-stream";

/// What a login needs to know.
pub(crate) struct Discovered {
    /// The server's name for itself, which is the audience of its tokens.
    pub(crate) resource: String,
    /// The scopes that the server lists for basic use.
    pub(crate) scopes: Scopes,
    pub(crate) metadata: IssuerMetadata,
}

#[derive(Deserialize)]
struct Resource {
    resource: String,
    authorization_servers: Option<Vec<String>>,
    scopes_supported: Option<Vec<String>>,
}

/// An authorization server's metadata.
#[derive(Default, Deserialize)]
pub(crate) struct IssuerMetadata {
    pub(crate) issuer: String,
    pub(crate) authorization_endpoint: String,
    pub(crate) token_endpoint: String,
    pub(crate) registration_endpoint: Option<String>,
    pub(crate) revocation_endpoint: Option<String>,
    pub(crate) scopes_supported: Option<Vec<String>>,
    pub(crate) token_endpoint_auth_methods_supported: Option<Vec<String>>,
    pub(crate) client_id_metadata_document_supported: Option<bool>,
    pub(crate) authorization_response_iss_parameter_supported: Option<bool>,
    pub(crate) code_challenge_methods_supported: Option<Vec<String>>,
    /// It publishes none, and these are the default endpoints of revision 2025-03-26.
    #[serde(skip)]
    pub(crate) is_guessed: bool,
}

/// Whether an optional list of the metadata holds `word`.
pub(crate) fn lists(list: &Option<Vec<String>>, word: &str) -> bool {
    list.iter().flatten().any(|listed| listed == word)
}

/// Whether it holds `word` or says nothing.
pub(crate) fn allows(list: &Option<Vec<String>>, word: &str) -> bool {
    list.as_ref().is_none_or(Vec::is_empty) || lists(list, word)
}

/// Whether two issuers differ by no more than a slash at the end, as Google's names for itself do.
pub(crate) fn is_same(one: &str, other: &str) -> bool {
    one.strip_suffix('/').unwrap_or(one) == other.strip_suffix('/').unwrap_or(other)
}

/// The challenge that `server` gives to a request without a token, if it gives one.
pub(crate) async fn fetch_challenge(fetcher: &Fetcher, server: &Url) -> Result<Bearer, McpError> {
    // A stateless server refuses the first for its form, and an HTTP+SSE endpoint takes only a GET.
    let mut response = fetch::send(post(fetcher, server, "ping", json!({})).await?).await?;
    if response.status() == 400 {
        let ([.., revision], method) = (mecha_proto::revision::STATELESS, "server/discover");
        let meta = json!({ PROTOCOL_VERSION: revision.as_str(), CLIENT_CAPABILITIES: {} });
        let request = post(fetcher, server, method, json!({ "_meta": meta })).await?;
        let request = request.header("mcp-protocol-version", revision.as_str());
        response = fetch::send(request.header("mcp-method", method)).await?;
    } else if matches!(response.status().as_u16(), 404 | 405) {
        let request = fetcher.request(Method::GET, server.as_str()).await?;
        response = fetch::send(request.header(ACCEPT, REPLIES)).await?;
    }
    let is_refused = matches!(response.status().as_u16(), 401 | 403);
    let headers = response.headers().get_all(WWW_AUTHENTICATE).iter().filter(|_| is_refused);
    Ok(Bearer::find(headers.filter_map(|value| value.to_str().ok())))
}

async fn post(
    fetcher: &Fetcher,
    server: &Url,
    method: &str,
    params: Value,
) -> Result<RequestBuilder, McpError> {
    let body = json!({ "jsonrpc": "2.0", "id": 0, "method": method, "params": params });
    let request = fetcher.request(Method::POST, server.as_str()).await?.header(ACCEPT, REPLIES);
    Ok(request.header(CONTENT_TYPE, "application/json").body(body.to_string()))
}

/// `expected` is the config's `issuer`. Of several authorization servers the first is taken, unless
/// that or the `known` one of an earlier login is among them.
pub(crate) async fn discover(
    fetcher: &Fetcher,
    server: &Url,
    challenge: &Bearer,
    expected: Option<&str>,
    known: Option<&str>,
) -> Result<Discovered, McpError> {
    let Resource { resource, authorization_servers, scopes_supported } =
        resource(fetcher, server, challenge).await?;
    let (issuers, own) = (authorization_servers.unwrap_or_default(), origin(server));
    let wanted = |issuer: &&String| expected.or(known).is_some_and(|it| is_same(it, issuer));
    // In revision 2025-03-26 a server is its own authorization server.
    let issuer = issuers.iter().find(wanted).or(issuers.first()).unwrap_or(&own);
    let metadata = issuer_metadata(fetcher, issuer).await?;
    check_issuer(issuer, expected, &metadata.issuer)?;
    if !is_same(issuer, &metadata.issuer) {
        check_endpoints(fetcher, &metadata).await?;
    }
    // Entra and Cognito do PKCE, and do not say so.
    if !allows(&metadata.code_challenge_methods_supported, "S256") {
        return Err(refusal(format!("{} does not offer PKCE with S256", quote(&metadata.issuer))));
    }
    Ok(Discovered {
        resource,
        scopes: bearer::scopes(scopes_supported.unwrap_or_default()),
        metadata,
    })
}

async fn resource(
    fetcher: &Fetcher,
    server: &Url,
    challenge: &Bearer,
) -> Result<Resource, McpError> {
    let named = challenge.resource_metadata.iter().cloned();
    let locations: Vec<_> = named.chain(resource_locations(server)).collect();
    // Some servers answer every path with JSON of their own.
    let found = fetcher.first_document(&locations).await?.and_then(|it| it.json::<Resource>().ok());
    match found {
        Some(found) if covers(&found.resource, server) => Ok(found),
        Some(_) => Err(refusal("its metadata is for another resource than its URL")),
        None => {
            let resource = origin(server) + if server.path() == "/" { "" } else { server.path() };
            Ok(Resource { resource, authorization_servers: None, scopes_supported: None })
        }
    }
}

async fn issuer_metadata(fetcher: &Fetcher, issuer: &str) -> Result<IssuerMetadata, McpError> {
    let url = fetcher.check_url(issuer).await?;
    if let Some(found) = fetcher.first_document(&metadata_locations(&url)).await? {
        return found.json();
    }
    let origin = origin(&url);
    Ok(IssuerMetadata {
        issuer: issuer.into(),
        authorization_endpoint: format!("{origin}/authorize"),
        token_endpoint: format!("{origin}/token"),
        registration_endpoint: Some(format!("{origin}/register")),
        is_guessed: true,
        ..Default::default()
    })
}

fn resource_locations(server: &Url) -> Vec<String> {
    let root = format!("{}/.well-known/oauth-protected-resource", origin(server));
    let paths = [server.path(), server.path().trim_end_matches('/')].into_iter();
    let below = paths.filter(|path| path.len() > 1).map(|path| format!("{root}{path}"));
    let mut locations: Vec<_> = below.chain([root.clone()]).collect();
    locations.dedup();
    locations
}

fn metadata_locations(issuer: &Url) -> Vec<String> {
    let (origin, path) = (origin(issuer), issuer.path().trim_end_matches('/'));
    let mut locations = vec![
        format!("{origin}/.well-known/oauth-authorization-server{path}"),
        format!("{origin}/.well-known/openid-configuration{path}"),
        format!("{origin}{path}/.well-known/openid-configuration"),
    ];
    locations.dedup();
    locations
}

fn check_issuer(named: &str, expected: Option<&str>, claimed: &str) -> Result<(), McpError> {
    if is_same(expected.unwrap_or(named), claimed) {
        return Ok(());
    }
    let (named, claimed) = (quote(named), quote(claimed));
    let advice = match expected {
        Some(expected) => format!(", and `issuer` expects {}", quote(expected)),
        None => format!("\n help: if that is right, add `oauth = {{ issuer = {claimed} }}`"),
    };
    Err(refusal(format!(
        "the metadata of {named} claims to be that of the issuer {claimed}{advice}"
    )))
}

/// Metadata from elsewhere must not lead an issuer's codes and our secret away from it. The origin
/// of its login page proves nothing, since that page can redirect to the issuer's.
async fn check_endpoints(fetcher: &Fetcher, metadata: &IssuerMetadata) -> Result<(), McpError> {
    let origin_of = |url: &str| Url::parse(url).ok().map(|url| url.origin());
    let endpoints = [&metadata.token_endpoint].into_iter().chain(&metadata.revocation_endpoint);
    for endpoint in endpoints {
        if origin_of(endpoint) == origin_of(&metadata.issuer) {
            continue;
        }
        let own = issuer_metadata(fetcher, &metadata.issuer).await?;
        if own.token_endpoint != *endpoint && own.revocation_endpoint.as_ref() != Some(endpoint) {
            let (endpoint, issuer) = (quote(endpoint), quote(&metadata.issuer));
            return Err(refusal(format!(
                "it names the endpoint {endpoint}, which the issuer {issuer} does not name as its own"
            )));
        }
    }
    Ok(())
}

/// Whether `resource` is `server` or a parent of it. Otherwise a server could have us fetch a token
/// for another, and hand it over.
fn covers(resource: &str, server: &Url) -> bool {
    Url::parse(resource).is_ok_and(|resource| {
        let below = server.path().strip_prefix(resource.path().trim_end_matches('/'));
        resource.origin() == server.origin()
            && below.is_some_and(|below| below.is_empty() || below.starts_with('/'))
            && resource.query().is_none_or(|query| Some(query) == server.query())
            && resource.fragment().is_none()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_resource_is_the_server_or_a_parent_of_it() {
        let server = "https://a.test/team/mcp?k=1".parse().unwrap();
        for path in ["", "/", "/team", "/team/mcp", "/team/mcp/", "/team/mcp?k=1", ":443/team"] {
            assert!(covers(&format!("https://A.test{path}"), &server), "{path}");
        }
        for path in ["/tea", "/other", "/team/mcp/x", "/team?k=2", "/#x", ":444", ".b.test", "@b"] {
            assert!(!covers(&format!("https://a.test{path}"), &server), "{path}");
        }
        assert!(!covers("http://a.test", &server) && !covers("a.test", &server));
    }

    #[test]
    fn metadata_is_sought_in_the_order_of_the_specification() {
        let paths = |locations: fn(&Url) -> Vec<String>, path: &str| {
            let url = format!("https://a.test{path}").parse().unwrap();
            locations(&url).join(" ").replace("https://a.test", "").replace(".well-known", "~")
        };
        assert_eq!(paths(resource_locations, ""), "/~/oauth-protected-resource");
        assert_eq!(
            paths(resource_locations, "/mcp?key=1"),
            "/~/oauth-protected-resource/mcp /~/oauth-protected-resource"
        );
        assert_eq!(
            paths(metadata_locations, "/"),
            "/~/oauth-authorization-server /~/openid-configuration"
        );
        assert_eq!(
            paths(metadata_locations, "/t/"),
            "/~/oauth-authorization-server/t /~/openid-configuration/t /t/~/openid-configuration"
        );
    }
}
