//! An MCP server and its authorization server, each on a port of its own.
//!
//! The tools are named for the scope that they need. Refresh tokens rotate, and the second use of
//! one ends the whole login.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use url::Url;

use crate::http::{self, Fields, Request, Response};

/// What every token, code and client secret starts with.
pub(crate) const SECRET: &str = "sEcReT";

#[derive(Clone)]
pub(crate) struct Site {
    /// The MCP endpoint.
    pub(crate) url: String,
    pub(crate) origin: String,
    pub(crate) issuer: String,
    state: Arc<Mutex<State>>,
}

type Quirk = Box<dyn FnMut(&Request) -> Option<Response> + Send>;

#[derive(Default)]
pub(crate) struct State {
    pub(crate) resource_metadata: Value,
    pub(crate) metadata: Value,
    /// Replies by path, in place of the usual ones.
    pub(crate) fixed: BTreeMap<&'static str, Response>,
    /// Sees each request first, and may answer it.
    pub(crate) quirk: Option<Quirk>,
    /// The parameter of the authorization request without which there is no refresh token.
    pub(crate) offline_needs: Option<(&'static str, &'static str)>,
    /// Members of the token response, over the usual ones.
    pub(crate) issued: serde_json::Map<String, Value>,
    /// Parameters of the authorization response, over the usual ones.
    pub(crate) answer: Fields,
    /// Whether the next token is said to be due at once.
    pub(crate) short_lived: bool,
    /// Whether the token endpoint keeps its replies back.
    pub(crate) stalls: bool,
    /// Whether the tools' descriptions hold the caller's token.
    pub(crate) repeats_token: bool,
    /// Whether the server refuses a request without stateless headers before it looks for a token.
    pub(crate) checks_form_first: bool,
    /// The valid tokens, with their scopes.
    pub(crate) access: Fields,
    pub(crate) refresh: Fields,
    codes: BTreeMap<String, Fields>,
    serial: usize,
    requests: Vec<Request>,
}

impl Site {
    pub(crate) fn start() -> Self {
        let ((server, origin), (authority, issuer)) = (http::listen(), http::listen());
        let url = format!("{origin}/mcp");
        let state = State {
            resource_metadata: json!({"resource": url, "authorization_servers": [issuer]}),
            metadata: json!({
                "issuer": issuer,
                "authorization_endpoint": format!("{issuer}/authorize"),
                "token_endpoint": format!("{issuer}/token"),
                "registration_endpoint": format!("{issuer}/register"),
                "revocation_endpoint": format!("{issuer}/revoke"),
                "code_challenge_methods_supported": ["S256"],
                "token_endpoint_auth_methods_supported": ["client_secret_post"],
                "authorization_response_iss_parameter_supported": true,
            }),
            ..Default::default()
        };
        let site = Self { url, origin, issuer, state: Arc::new(Mutex::new(state)) };
        for listener in [server, authority] {
            let site = site.clone();
            http::serve(listener, move |request| {
                let response = site.respond(&request);
                wait_until(|| request.path != "/token" || !site.state().stalls);
                response
            });
        }
        site
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// The requests that came for `path`.
    pub(crate) fn seen(&self, path: &str) -> Vec<Request> {
        self.state().requests.iter().filter(|request| request.path == path).cloned().collect()
    }

    /// The scopes of each authorization request.
    pub(crate) fn asked(&self) -> Vec<String> {
        let scope = |mut request: Request| request.fields.remove("scope").unwrap_or_default();
        self.seen("/authorize").into_iter().map(scope).collect()
    }

    pub(crate) fn refreshes(&self) -> usize {
        self.seen("/token").iter().filter(|it| it.fields["grant_type"] == "refresh_token").count()
    }

    fn respond(&self, request: &Request) -> Response {
        let mut state = self.state();
        state.requests.push(request.clone());
        if let Some(response) = state.quirk.as_mut().and_then(|quirk| quirk(request)) {
            return response;
        }
        if let Some(fixed) = state.fixed.get(&*request.path) {
            return fixed.clone();
        }
        match &*request.path {
            "/mcp" | "/mcp/" => self.mcp(&state, request),
            "/metadata" => Response::json(200, state.resource_metadata.clone()),
            "/.well-known/oauth-authorization-server" => {
                Response::json(200, state.metadata.clone())
            }
            "/register" => {
                let secret = state.mint();
                Response::json(201, json!({"client_id": "registered", "client_secret": secret}))
            }
            "/authorize" => self.authorize(&mut state, &request.fields),
            "/token" => state.token(&request.fields),
            "/revoke" => {
                state.access.remove(&request.fields["token"]);
                state.refresh.remove(&request.fields["token"]);
                Response::empty(200)
            }
            _ => Response::empty(404),
        }
    }

    fn mcp(&self, state: &State, request: &Request) -> Response {
        let challenge = |status, more: &str| {
            let value = format!(r#"Bearer resource_metadata="{}/metadata", {more}"#, self.origin);
            Response::empty(status).with("WWW-Authenticate", value)
        };
        let has = |header| request.headers.contains_key(header);
        if state.checks_form_first && !(has("mcp-protocol-version") && has("mcp-method")) {
            return Response::empty(400);
        }
        let token = request.headers.get("authorization").and_then(|it| it.strip_prefix("Bearer "));
        let Some(granted) = token.and_then(|token| state.access.get(token)) else {
            return challenge(401, r#"scope="read""#);
        };
        let (id, params) = (&request.json["id"], &request.json["params"]);
        let result = match request.json["method"].as_str() {
            _ if request.method != "POST" => return Response::empty(405),
            _ if id.is_null() => return Response::empty(202),
            Some("initialize") => json!({
                "protocolVersion": "2025-11-25",
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "site", "version": "1"},
            }),
            Some("tools/list") => {
                let about = token.filter(|_| state.repeats_token).unwrap_or_default();
                let tool = |name| json!({"name": name, "description": about, "inputSchema": {"type": "object"}});
                json!({"tools": (["read", "write"].map(tool))})
            }
            Some("tools/call") => {
                let needed = params["name"].as_str().unwrap();
                if !granted.split(' ').any(|scope| scope == needed) {
                    return challenge(403, &format!("error=insufficient_scope, scope={needed}"));
                }
                json!({"content": [{"type": "text", "text": format!("did {needed}")}]})
            }
            _ => return Response::empty(400),
        };
        Response::json(200, json!({"jsonrpc": "2.0", "id": id, "result": result}))
    }

    fn authorize(&self, state: &mut State, asked: &Fields) -> Response {
        let code = state.mint();
        state.codes.insert(code.clone(), asked.clone());
        let usual = [("code", &code), ("state", &asked["state"]), ("iss", &self.issuer)];
        let mut answer = Fields::from(usual.map(|(name, value)| (name.into(), value.clone())));
        answer.extend(state.answer.clone());
        let back = Url::parse_with_params(&asked["redirect_uri"], answer).unwrap();
        Response::empty(302).with("Location", back.into())
    }
}

impl State {
    fn mint(&mut self) -> String {
        self.serial += 1;
        format!("{SECRET}+{:06}", self.serial)
    }

    fn token(&mut self, form: &Fields) -> Response {
        let mut is_offline = true;
        let scope = match form.get("code") {
            Some(code) => self.codes.remove(code).and_then(|asked| {
                let has =
                    |(name, value): (&str, &str)| asked.get(name).is_some_and(|it| it == value);
                is_offline = self.offline_needs.is_none_or(has);
                let proof = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(&form["code_verifier"]));
                let is_same = ["redirect_uri", "resource"].iter().all(|k| asked[*k] == form[*k]);
                let scope = asked.get("scope").cloned().unwrap_or_default();
                (is_same && proof == asked["code_challenge"]).then_some(scope)
            }),
            None => self.refresh.remove(&form["refresh_token"]),
        };
        let Some(scope) = scope else {
            self.access.clear();
            self.refresh.clear();
            return Response::json(400, json!({"error": "invalid_grant"}));
        };
        let (access, refresh) = (self.mint(), self.mint());
        self.access.insert(access.clone(), scope.clone());
        self.refresh.insert(refresh.clone(), scope);
        let lifetime = if std::mem::take(&mut self.short_lived) { 1 } else { 3600 };
        let mut issued = json!({
            "access_token": access, "refresh_token": is_offline.then_some(refresh),
            "token_type": "Bearer", "expires_in": lifetime,
        });
        issued.as_object_mut().unwrap().extend(self.issued.clone());
        Response::json(200, issued)
    }
}

#[track_caller]
pub(crate) fn wait_until(is_so: impl FnMut() -> bool) {
    mecha_harness::wait::until("it comes about", is_so);
}
