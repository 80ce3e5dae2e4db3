//! `login` and `logout`.

use std::fs;
use std::net::TcpStream;

use serde_json::json;
use url::Url;

use crate::http::{Response, browse};
use crate::site::{SECRET, wait_until};
use crate::user::User;

#[test]
fn a_login_is_used_refreshed_stepped_up_and_revoked() {
    let user = User::new();
    user.call("read").failed(17, &["needs a login", "`mecha-run login docs`"]);
    assert!(user.login().ok().starts_with(r#"logged in to "docs""#));
    assert_eq!(user.call("read").ok(), "did read");

    user.site.state().access.clear();
    assert_eq!(user.call("read").ok(), "did read");
    assert_eq!(user.site.refreshes(), 1);

    user.call("write").failed(17, &[r#"wants the scope "write""#, "`mecha-run login docs`"]);
    user.site.state().refresh.clear();
    user.site.state().access.clear();
    user.login().ok();
    assert_eq!(user.site.asked(), ["read", "read write"]);
    assert_eq!(user.call("write").ok(), "did write");
    for request in [user.site.seen("/authorize"), user.site.seen("/token")].concat() {
        assert_eq!(request.fields["resource"], user.site.url);
    }

    assert!(user.has_secrets_on_disk());
    assert!(user.run(&["logout", "docs"]).ok().ends_with("its tokens are revoked"));
    assert!(!user.has_secrets_on_disk());
    let state = user.site.state();
    assert!(state.access.is_empty() && state.refresh.is_empty());
    drop(state);
    user.call("read").failed(17, &["needs a login"]);
    assert!(user.run(&["logout", "docs"]).ok().starts_with("there is no login"));
}

#[test]
fn a_logout_forgets_even_if_nothing_can_be_revoked() {
    let user = User::logged_in();
    user.site.state().fixed.insert("/revoke", Response::empty(503));
    let ran = user.run(&["logout", "docs"]);
    assert!(ran.err.contains("status 503") && ran.ok().ends_with("but not revoked"));
    assert!(!user.has_secrets_on_disk());
}

#[test]
fn the_browser_gets_the_printed_url_unless_it_is_switched_off() {
    let mut user = User::new();
    let script = user.scene.write("browser", r#"echo "$@" >> opened"#);
    user.env.push(("BROWSER", format!("/nowhere:/bin/sh {} %s last", script.display())));
    user.login().ok();
    let opened = || fs::read_to_string(user.scene.workspace.join("opened")).unwrap_or_default();
    let visit = |url: &str| {
        wait_until(|| opened().ends_with('\n'));
        browse(url);
        assert_eq!(opened(), format!("{url} last\n"));
    };
    user.login_with(&["login", "docs"], visit).ok();
}

#[test]
fn other_visitors_neither_end_a_login_nor_hold_it_up() {
    let user = User::new();
    let visit = |url: &str| {
        let asked = Url::parse(url).unwrap();
        let (_, back) = asked.query_pairs().find(|(name, _)| name == "redirect_uri").unwrap();
        let port = Url::parse(&back).unwrap().port().unwrap();
        let _silent = TcpStream::connect(("127.0.0.1", port)).unwrap();
        assert_eq!(browse(&format!("{back}?code=planted&state=guessed")), 400);
        assert_eq!(browse(&format!("{back}?error=access_denied")), 400);
        assert_eq!(browse(url), 200);
    };
    user.login_with(&["login", "docs", "--no-browser"], visit).ok();
    let codes: Vec<_> = user.site.seen("/token").into_iter().map(|it| it.fields).collect();
    assert!(codes.len() == 1 && codes[0]["code"].starts_with(SECRET));
}

#[test]
fn a_refusal_is_shown_and_leaves_the_earlier_login() {
    let user = User::logged_in();
    user.site.state().answer.insert("error".into(), "access_denied\x1b[2J".into());
    let ran = user.login();
    assert!(!ran.err.contains('\x1b'));
    ran.failed(17, &["access_denied"]);
    user.call("read").ok();
}

#[test]
fn a_registered_client_proves_itself_to_its_own_issuer_only() {
    let mut user = User::new();
    user.configure(r#"oauth = { client_id = "mine", client_secret = { env = "CLIENT" } }"#);
    user.login().failed(2, &["CLIENT", "not set"]);
    user.env.push(("CLIENT", format!("{SECRET}-of-mine")));
    user.login().ok();
    assert!(user.site.seen("/register").is_empty());
    assert_eq!(user.site.seen("/token")[0].fields["client_secret"], user.env[0].1);

    let other = crate::site::Site::start();
    user.site.state().resource_metadata["authorization_servers"] = json!([other.issuer]);
    user.login().failed(17, &["`client_id` belongs to", "log out first"]);
    assert!(other.seen("/authorize").is_empty() && other.seen("/token").is_empty());
}

#[test]
fn configured_scopes_replace_the_servers() {
    let user = User::new();
    user.configure(r#"oauth = { scopes = ["write"] }"#);
    user.site.state().metadata["scopes_supported"] = json!(["admin", "offline_access"]);
    user.login().ok();
    assert_eq!(user.site.asked(), ["offline_access write"]);
}

#[test]
fn only_a_remote_server_with_the_hosts_credentials_has_a_login() {
    let user = User::logged_in();
    let before = user.site.seen("/mcp").len();
    user.configure("credentials = 'supplied'\n[servers.local]\ncommand = 'true'");
    for verb in ["login", "logout"] {
        user.run(&[verb, "docs"]).failed(2, &["supplied credentials"]);
        user.run(&[verb, "local"]).failed(2, &["runs on this machine"]);
        user.run(&[verb, "dogs"]).failed(2, &["no server", r#""docs""#]);
        user.run(&[verb]).failed(2, &["name a server"]);
    }
    user.run(&["tools", "--url", &user.site.url]).failed(17, &[]);
    assert!(!user.run(&["tools"]).out.contains("docs__read"));
    let since = user.site.seen("/mcp").split_off(before);
    assert!(since.len() >= 2 && since.iter().all(|it| !it.headers.contains_key("authorization")));
    assert!(user.has_secrets_on_disk());
}
