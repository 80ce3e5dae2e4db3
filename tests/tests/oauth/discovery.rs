//! What a login refuses. Each case changes one thing about a site that otherwise works.

use serde_json::{Value, json};

use crate::http::{Response, browse};
use crate::site::{SECRET, Site};
use crate::user::User;

/// The site, after a login that failed with these words and stored nothing.
#[track_caller]
fn refused(change: impl FnOnce(&Site), words: &str) -> Site {
    let user = User::new();
    change(&user.site);
    user.login().failed(17, &[words]);
    assert!(!user.has_secrets_on_disk());
    user.site
}

fn set(key: &'static str, value: Value) -> impl FnOnce(&Site) {
    move |site| site.state().metadata[key] = value
}

#[test]
fn without_s256_the_user_is_not_asked() {
    for methods in [json!(["plain"]), json!(["plain", "s256"])] {
        let site = refused(set("code_challenge_methods_supported", methods), "PKCE with S256");
        assert!(site.seen("/register").is_empty() && site.asked().is_empty());
    }
}

#[test]
fn metadata_about_somebody_else_is_not_used() {
    let issuer = |site: &Site| site.state().metadata["issuer"] = json!(site.issuer.clone() + "/x");
    assert!(refused(issuer, "add `oauth = { issuer = ").seen("/register").is_empty());
    let resource = |site: &Site| site.state().resource_metadata["resource"] = json!(site.issuer);
    assert!(refused(resource, "another resource").seen("/register").is_empty());
}

#[test]
fn a_code_from_another_issuer_is_not_redeemed() {
    let change = |site: &Site| _ = site.state().answer.insert("iss".into(), site.origin.clone());
    assert!(refused(change, "another issuer").seen("/token").is_empty());
}

#[test]
fn only_a_web_page_is_given_to_the_browser() {
    for url in ["file:///nowhere", "javascript:0"] {
        refused(set("authorization_endpoint", json!(url)), "it is not https");
    }
}

#[test]
fn the_browser_is_given_nothing_that_a_shell_would_run() {
    for path in ["/$(x)", "/a;x", "/a'x", "/a&x", "/a|x"] {
        let edit = |site: &Site| {
            site.state().metadata["authorization_endpoint"] = json!(site.issuer.clone() + path);
        };
        refused(edit, "a shell");
    }
}

#[test]
fn an_overlong_reply_is_refused() {
    refused(set("padding", json!("x".repeat(300 << 10))), "more than 256 KiB");
}

#[test]
fn a_code_does_not_follow_a_redirect() {
    let other = Site::start();
    let redirect = Response::empty(307).with("Location", format!("{}/token", other.issuer));
    refused(|site| _ = site.state().fixed.insert("/token", redirect), "status 307");
    assert!(other.seen("/token").is_empty());
}

#[test]
fn an_error_that_repeats_a_secret_is_redacted() {
    // The second secret that a site makes is the code.
    let words = format!("bad code {SECRET}+000002 or {SECRET}%2B000002");
    let reply = Response::json(400, json!({"error": "no", "error_description": words}));
    refused(|site| _ = site.state().fixed.insert("/token", reply), "no: bad code [REDACTED] or");
}

#[test]
fn a_token_that_cannot_be_sent_is_not_stored() {
    for (token, kind) in [("a\r\nX: y", "Bearer"), ("a", "DPoP")] {
        let reply = Response::json(200, json!({"access_token": token, "token_type": kind}));
        refused(|site| _ = site.state().fixed.insert("/token", reply), "not a bearer token");
    }
}

#[test]
fn a_server_without_resource_metadata_is_its_own_issuer() {
    let user = User::new();
    let Site { origin, url, .. } = &user.site;
    let mut state = user.site.state();
    state.fixed.insert("/mcp", Response::empty(401));
    state.metadata["issuer"] = json!(origin);
    state.answer.insert("iss".into(), origin.clone());
    drop(state);
    user.login_with(&["login", "--url", url, "--no-browser"], |url| _ = browse(url)).ok();
    assert_eq!(user.site.seen("/token")[0].fields["resource"], *url);
}

#[test]
fn a_stateless_server_that_checks_the_form_first_still_gives_its_challenge() {
    let user = User::new();
    user.site.state().checks_form_first = true;
    user.login().ok();
    assert_eq!(user.site.asked(), ["read"], "only the challenge names this scope");
}
