//! Issuers that stray from the specification, each in the way of a real one.

use std::net::TcpListener;

use serde_json::{Value, json};

use crate::http::{Request, Response, browse};
use crate::site::{SECRET, Site};
use crate::user::User;

const BASIC: &str = "client_secret_basic";
const POST: &str = "client_secret_post";

fn error(status: u16, code: &str) -> Response {
    Response::json(status, json!({"error": code}))
}

impl User {
    fn quirk(&self, quirk: impl FnMut(&Request) -> Option<Response> + Send + 'static) {
        self.site.state().quirk = Some(Box::new(quirk));
    }

    /// The issuer calls itself this, in its metadata and its answers.
    fn rename_issuer(&self, name: &str) {
        let mut state = self.site.state();
        state.metadata["issuer"] = json!(name);
        state.answer.insert("iss".into(), name.into());
    }

    #[track_caller]
    fn logs_in_and_refreshes(&self) {
        self.login().ok();
        self.refreshes();
    }

    #[track_caller]
    fn refreshes(&self) {
        self.site.state().access.clear();
        assert_eq!(self.call("read").ok(), "did read");
    }
}

#[test]
fn one_that_lists_basic_and_wants_the_client_id_in_the_body() {
    let user = User::new();
    user.site.state().metadata["token_endpoint_auth_methods_supported"] = json!([POST, BASIC]);
    user.quirk(|it| {
        let is_wrong = it.path == "/token" && !it.fields.contains_key("client_id");
        is_wrong.then(|| error(401, "unauthorized_client"))
    });
    user.logs_in_and_refreshes();
    assert_eq!(user.site.seen("/register")[0].json["token_endpoint_auth_method"], POST);
    assert_eq!(user.site.seen("/token").len(), 2);
}

#[test]
fn one_that_holds_a_registered_client_to_a_method_that_its_metadata_does_not_tell() {
    for (listed, wants_basic) in [(json!([POST, BASIC]), true), (Value::Null, false)] {
        let user = User::new();
        user.configure(&format!("oauth = {{ client_id = 'mine', client_secret = '{SECRET}' }}"));
        user.site.state().metadata["token_endpoint_auth_methods_supported"] = listed;
        user.quirk(move |it| {
            let is_basic = it.headers.contains_key("authorization");
            (it.path == "/token" && is_basic != wants_basic).then(|| error(401, "invalid_client"))
        });
        user.logs_in_and_refreshes();
        assert_eq!(user.site.seen("/token").len(), 3, "the refresh knows the method");
    }
}

#[test]
fn google_differs_by_a_slash_and_has_its_own_word_for_offline_access() {
    for (named, claimed) in [("/", ""), ("", "/")] {
        let user = User::new();
        let issuer = |end| format!("{}{end}", user.site.issuer);
        user.site.state().resource_metadata["authorization_servers"] = json!([issuer(named)]);
        user.rename_issuer(&issuer(claimed));
        user.site.state().offline_needs = Some(("access_type", "offline"));
        user.logs_in_and_refreshes();
    }
}

#[test]
fn entra_and_cognito_do_pkce_and_do_not_list_it() {
    for methods in [Value::Null, json!([])] {
        let user = User::new();
        user.site.state().metadata["code_challenge_methods_supported"] = methods;
        user.logs_in_and_refreshes();
        assert_eq!(user.site.seen("/authorize")[0].fields["code_challenge_method"], "S256");
    }
}

#[test]
fn entra_is_never_asked_for_consent_and_gets_a_scope_with_each_refresh() {
    let user = User::new();
    user.site.state().metadata["scopes_supported"] = json!(["openid", "offline_access"]);
    user.quirk(|it| {
        let lacks_scope =
            it.fields.contains_key("refresh_token") && !it.fields.contains_key("scope");
        (lacks_scope || it.fields.contains_key("prompt")).then(|| error(400, "invalid_request"))
    });
    user.logs_in_and_refreshes();
    user.refreshes();
    assert_eq!(user.site.seen("/token")[2].fields["scope"], "offline_access read");
    user.site.state().refresh.clear();
    user.site.state().access.clear();
    user.call("read").failed(17, &["needs a new login"]);
    user.login().ok();
}

#[test]
fn a_refresh_names_only_what_was_granted_and_no_scope_where_that_is_refused() {
    let user = User::new();
    user.configure("oauth = { scopes = ['read', 'admin'] }");
    user.site.state().issued.insert("scope".into(), json!("read"));
    user.logs_in_and_refreshes();
    assert_eq!(user.site.seen("/token")[1].fields["scope"], "read");
    user.quirk(|it| it.fields.contains_key("scope").then(|| error(400, "invalid_request")));
    user.refreshes();
}

#[test]
fn one_that_wants_consent_for_offline_access_gets_it_from_the_second_login_on() {
    let user = User::new();
    user.site.state().metadata["scopes_supported"] = json!(["offline_access"]);
    user.site.state().offline_needs = Some(("prompt", "consent"));
    let first = user.login();
    assert!(first.err.contains("gave no refresh token. Run `mecha-run login docs` again"));
    first.ok();
    user.logs_in_and_refreshes();
    user.logs_in_and_refreshes();
}

#[test]
fn a_client_that_was_registered_with_localhost() {
    let user = User::new();
    user.configure("oauth = { client_id = 'mine', redirect_uri = 'http://localhost/a/b' }");
    user.logs_in_and_refreshes();
    let uri = user.site.seen("/authorize")[0].fields["redirect_uri"].clone();
    let port = uri.strip_prefix("http://localhost:").unwrap().strip_suffix("/a/b").unwrap();

    let oauth = json!({"enabled": true, "clientId": "mine", "redirectUri": uri});
    let entry = json!({"httpUrl": user.site.url, "oauth": oauth});
    user.scene.write("settings.json", json!({"mcpServers": {"docs": entry}}).to_string());
    let args = ["login", "docs", "--no-browser", "--config", "settings.json"];
    user.login_with(&args, |url| assert_eq!(browse(url), 200)).ok();
    assert_eq!(user.site.seen("/authorize")[1].fields["redirect_uri"], uri);

    if let Ok(_other_program) = TcpListener::bind(format!("[::1]:{port}")) {
        user.run(&args).failed(1, &["cannot listen", "[::1]"]);
    }
}

#[test]
fn one_whose_metadata_names_another_issuer_needs_the_key() {
    let user = User::new();
    let expect = |name: &str| {
        user.configure(&format!("oauth = {{ client_id = 'mine', issuer = '{name}' }}"));
    };
    let name = format!("{}/{{tenantid}}/v2.0", user.site.issuer);
    user.rename_issuer(&name);
    user.login().failed(17, &[&format!("add `oauth = {{ issuer = {name:?} }}`")]);
    expect(&user.site.issuer);
    user.login().failed(17, &["`issuer` expects"]);
    assert!(user.site.asked().is_empty());
    expect(&name);
    user.logs_in_and_refreshes();

    for key in ["revocation_endpoint", "token_endpoint"] {
        let moved = json!(format!("{}/moved", user.site.issuer));
        let old = std::mem::replace(&mut user.site.state().metadata[key], moved);
        user.login().failed(17, &["`client_id` belongs to", "/moved", "log out first"]);
        user.site.state().metadata[key] = old;
    }
}

#[test]
fn metadata_in_an_issuers_name_leads_only_to_that_issuers_endpoints() {
    let (user, honest) = (User::new(), Site::start());
    let issuer = &honest.issuer;
    user.configure(&format!(
        "oauth = {{ client_id = 'mine', client_secret = '{SECRET}', issuer = '{issuer}' }}"
    ));
    user.rename_issuer(issuer);
    let own = user.site.state().metadata.clone();
    for keys in [
        &["token_endpoint"][..],
        &["revocation_endpoint"],
        &["authorization_endpoint", "token_endpoint"],
    ] {
        let mut mixed = honest.state().metadata.clone();
        for key in keys {
            mixed[key] = own[key].clone();
        }
        user.site.state().metadata = mixed;
        user.login().failed(17, &["does not name as its own"]);
    }
    assert!(user.site.seen("/token").is_empty() && honest.asked().is_empty());
    // As with Google, whose endpoints are at another origin.
    honest.state().metadata = own.clone();
    user.site.state().metadata = own;
    user.logs_in_and_refreshes();
}

#[test]
fn one_with_little_or_no_metadata_has_the_default_endpoints() {
    let server = "/.well-known/oauth-authorization-server";
    let metadata: [fn(&Site) -> Response; 3] = [
        |_| Response::empty(404),
        |_| Response::json(200, json!({"status": "ok"})),
        |site| Response::json(200, json!({"resource": site.url})),
    ];
    for metadata in metadata {
        let user = User::new();
        user.site.state().fixed =
            [(server, Response::empty(404)), ("/metadata", metadata(&user.site))].into();
        user.rename_issuer(&user.site.origin);
        user.logs_in_and_refreshes();
        user.site.state().fixed.insert("/register", Response::empty(404));
        user.login().failed(17, &["publishes no authorization server metadata"]);
    }
}

#[test]
fn one_behind_a_front_end_that_is_busy_or_knows_only_one_path() {
    let user = User::new();
    let metadata = Response::json(200, user.site.state().metadata.clone());
    user.site.state().fixed.insert("/.well-known/oauth-authorization-server", Response::empty(502));
    user.login().failed(75, &["status 502"]);
    user.site.state().fixed.insert("/.well-known/openid-configuration", metadata);
    let mut busy = Some(Response::empty(429).with("Retry-After", "0".into()));
    user.quirk(move |it| busy.take_if(|_| it.path == "/token"));
    user.logs_in_and_refreshes();
    user.site.state().fixed.insert("/mcp", Response::empty(429).with("Retry-After", "99".into()));
    user.call("read").failed(75, &["HTTP 429", "wait 99 s"]);
}

#[test]
fn one_with_its_own_name_for_a_bearer_token_and_a_fraction_in_its_lifetime() {
    let user = User::new();
    let issued = [("token_type", json!("user")), ("expires_in", json!(3599.5))];
    user.site.state().issued.extend(issued.map(|(name, value)| (name.into(), value)));
    user.login().ok();
    user.age(1);
    user.call("read").ok();
    assert_eq!(user.site.refreshes(), 1);
}

#[test]
fn a_login_that_the_last_release_stored_is_refreshed_as_it_was_then() {
    let user = User::logged_in();
    let refresh = user.site.state().refresh.keys().next().unwrap().clone();
    let Site { url, issuer, .. } = &user.site;
    let login = json!({
        "url": url,
        "issuer": {
            "id": issuer, "token_endpoint": format!("{issuer}/token"), "revocation_endpoint": null,
            "resource": url, "client": {"id": "old", "proof": {"basic": SECRET}},
        },
        "tokens": {
            "access": "gone", "refresh": refresh, "issued_at": 1, "lifetime": 3600, "refreshed": false,
        },
        "asked": ["read"], "wanted": [],
    });
    user.edit_file(|stored| *stored = json!({"version": 1, "login": login}));
    assert_eq!(user.call("read").ok(), "did read");
    let sent = &user.site.seen("/token")[1];
    assert!(
        sent.headers["authorization"].starts_with("Basic ") && !sent.fields.contains_key("scope")
    );
}
