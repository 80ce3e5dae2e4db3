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
    authorization_servers: Vec<String>,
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
}

/// Whether an optional list of the metadata holds `word`.
pub(crate) fn lists(list: &Option<Vec<String>>, word: &str) -> bool {
    list.iter().flatten().any(|listed| listed == word)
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

/// Of several authorization servers the first is taken, unless `known` is among them.
pub(crate) async fn discover(
    fetcher: &Fetcher,
    server: &Url,
    challenge: &Bearer,
    known: Option<&str>,
) -> Result<Discovered, McpError> {
    let found = match resource(fetcher, server, challenge).await? {
        Some(Resource { resource, authorization_servers: issuers, scopes_supported }) => {
            if !covers(&resource, server) {
                return Err(refusal("its metadata is for another resource than its URL"));
            }
            let issuer = issuers.iter().find(|issuer| Some(issuer.as_str()) == known);
            let issuer = issuer.or(issuers.first());
            let issuer = issuer.ok_or_else(|| refusal("it names no authorization server"))?;
            let metadata = issuer_metadata(fetcher, issuer).await?;
            same_issuer(issuer, &metadata.issuer)?;
            let scopes = bearer::scopes(scopes_supported.unwrap_or_default());
            Discovered { resource, scopes, metadata }
        }
        // In revision 2025-03-26 a server is its own authorization server. That revision's default
        // endpoints are not tried: without metadata, nothing shows that PKCE is enforced.
        None => {
            let issuer = origin(server);
            let metadata = issuer_metadata(fetcher, &issuer).await?;
            same_issuer(&issuer, metadata.issuer.strip_suffix('/').unwrap_or(&metadata.issuer))?;
            let path = if server.path() == "/" { "" } else { server.path() };
            Discovered { resource: issuer + path, scopes: Scopes::new(), metadata }
        }
    };
    if !lists(&found.metadata.code_challenge_methods_supported, "S256") {
        let issuer = quote(&found.metadata.issuer);
        return Err(refusal(format!("{issuer} does not offer PKCE with S256")));
    }
    Ok(found)
}

async fn resource(
    fetcher: &Fetcher,
    server: &Url,
    challenge: &Bearer,
) -> Result<Option<Resource>, McpError> {
    if let Some(url) = &challenge.resource_metadata {
        let missing = || refusal("its resource metadata is not where its challenge says");
        return fetcher.document(url).await?.ok_or_else(missing).map(Some);
    }
    for url in resource_locations(server) {
        if let Some(found) = fetcher.document(&url).await? {
            return Ok(Some(found));
        }
    }
    Ok(None)
}

async fn issuer_metadata(fetcher: &Fetcher, issuer: &str) -> Result<IssuerMetadata, McpError> {
    for url in metadata_locations(&fetcher.check_url(issuer).await?) {
        if let Some(found) = fetcher.document(&url).await? {
            return Ok(found);
        }
    }
    Err(refusal(format!("{} publishes no authorization server metadata", quote(issuer))))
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

fn same_issuer(named: &str, claimed: &str) -> Result<(), McpError> {
    if named == claimed {
        return Ok(());
    }
    let (named, claimed) = (quote(named), quote(claimed));
    Err(refusal(format!("the metadata of {named} claims to be that of the issuer {claimed}")))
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
