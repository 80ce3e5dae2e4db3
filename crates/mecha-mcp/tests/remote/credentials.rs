//! Where credentials go, and where they never do.

use std::sync::{Arc, Mutex};

use mecha_env::HostEnv;
use mecha_mcp::McpErrorKind::{Rejected, Unauthorized, Unreachable};
use mecha_mcp::remote::{Challenge, Endpoint, TokenSource};
use mecha_mcp::tool::async_trait;
use mecha_mcp::{Client, McpError};
use secrecy::{ExposeSecret, SecretString};

use crate::mock::{Mock, Reply};
use crate::play::*;

/// Has a new token after each refusal.
#[derive(Default)]
struct Tokens(Mutex<Vec<Challenge>>);

#[async_trait]
impl TokenSource for Tokens {
    async fn token(&self) -> Result<Option<SecretString>, McpError> {
        Ok(Some(format!("t0ken-{}", self.0.lock().unwrap().len()).into()))
    }

    async fn refused(&self, challenge: &Challenge) -> Result<(), McpError> {
        self.0.lock().unwrap().push(challenge.clone());
        Ok(())
    }

    async fn replaced(&self, _: Option<SecretString>) {
        std::future::pending().await
    }
}

async fn authorized(url: &str, tokens: &Arc<Tokens>) -> Result<Client, McpError> {
    let mut server = at(url);
    remote(&mut server).headers.insert("Cookie".into(), "a=c00kie-value; b=2".into());
    let endpoint = Endpoint::resolve(&server, &HostEnv::default())?;
    Client::reach(endpoint.with_authorizer(tokens.clone()), &server, None).await
}

#[tokio::test]
async fn headers_and_userinfo_go_with_every_request() {
    let mock = Mock::start(usual).await;
    let mut server = at(&mock.url().replace("://", "://me:p%40ss@"));
    remote(&mut server).headers.insert("Host".into(), "Named.Test".into());
    remote(&mut server).headers_from.insert("X-Key".into(), "KEY".into());
    let endpoint = Endpoint::resolve(&server, &[("KEY", "k3y-value\n")].into_iter().collect());
    let client = Client::reach(endpoint.unwrap(), &server, None).await.unwrap();
    assert!(client.list_tools().await.unwrap()[0].capabilities.private_data);
    client.close().await;
    assert_eq!(mock.all("DELETE").len(), 1);
    for seen in mock.seen() {
        let sent = ["host", "x-key", "authorization"].map(|name| seen.header(name).unwrap());
        assert_eq!(sent, ["Named.Test", "k3y-value", "Basic bWU6cEBzcw=="]);
    }
}

#[tokio::test]
async fn a_redirect_is_followed_within_the_origin_only() {
    let other = Mock::start(usual).await;
    for (status, place, refusal) in [
        (307, "/mcp/".into(), None),
        (308, "/mcp/".into(), None),
        (307, other.url(), Some("another origin")),
        (302, other.url(), Some("another origin")),
        (303, "/mcp/".into(), Some("cannot follow")),
        (307, "/mcp".into(), Some("more than 5 times")),
    ] {
        let mock = usual_but("tools/call", move |seen| match &*seen.path {
            "/mcp" => Reply::status(status).with("location", &place),
            _ => usual(seen),
        })
        .await;
        let outcome = call(&authorized(&mock.url(), &Arc::default()).await.unwrap()).await;
        if let Some(words) = refusal {
            assert_eq!(failed(outcome, Unreachable, words).http_status(), Some(status));
        } else {
            assert_eq!(outcome.unwrap(), "done");
            let [first, second] = mock.all("tools/call").try_into().unwrap();
            assert_eq!((first.headers, first.body), (second.headers, second.body));
        }
    }
    assert!(other.seen().is_empty());
}

#[tokio::test]
async fn a_refused_token_is_replaced_and_the_request_sent_again() {
    let mock = usual_but("tools/call", |seen| match seen.header("authorization") {
        Some("Bearer t0ken-0") => Reply::status(401).with("www-authenticate", "Bearer a=b"),
        Some("Bearer t0ken-1") => Reply::status(403),
        _ => usual(seen),
    })
    .await;
    let tokens = Arc::default();
    assert_eq!(call(&authorized(&mock.url(), &tokens).await.unwrap()).await.unwrap(), "done");
    let [first, second] = tokens.0.lock().unwrap().clone().try_into().unwrap();
    assert_eq!((first.status, first.earlier, second.status, second.earlier), (401, 0, 403, 1));
    assert_eq!(first.www_authenticate, ["Bearer a=b"]);
    assert_eq!(first.sent.unwrap().expose_secret(), "t0ken-0");
}

#[tokio::test]
async fn a_server_that_takes_no_token_is_given_up_on() {
    let mock = Mock::start(|_| Reply::status(401)).await;
    failed(authorized(&mock.url(), &Arc::default()).await, Unauthorized, "HTTP 401");
    assert_eq!(mock.story(), ["server/discover"; 5]);
}

#[tokio::test]
async fn no_secret_that_the_server_repeats_reaches_an_error_or_a_log() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let subscriber = tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE);
    // Global, since a scoped one can miss what another test's thread has logged first.
    subscriber.with_writer(Mutex::new(file.reopen().unwrap())).init();

    let mut errors = String::new();
    for (status, kind) in [(400, Rejected), (500, Unreachable)] {
        let mock = usual_but("tools/call", move |seen| {
            let all =
                format!("saw {} {:?} c00kie-value pa55word qu3ry/key", seen.path, seen.headers);
            Reply::error(status, -32000, &all)
        })
        .await;
        let url = mock.origin.replace("://", "://me:pa55word@") + "/p4th-key/mcp?k=qu3ry%2Fkey";
        let client = authorized(&url, &Arc::default()).await.unwrap();
        let error = failed(call(&client).await, kind, "saw /[REDACTED]/mcp");
        errors += &format!("{error} {error:?} {client:?}");
        client.close().await;
    }
    let log = std::fs::read_to_string(file.path()).unwrap();
    assert!(log.contains("offers no stream"), "the log is being kept");
    for secret in ["p4th-key", "qu3ry", "pa55word", "c00kie", "t0ken", SESSION] {
        assert!(!errors.contains(secret), "{secret} is in {errors}");
        assert!(!log.contains(secret), "{secret} is in {log}");
    }
}

#[tokio::test]
async fn leaving_asks_for_no_token_since_the_exit_could_cut_a_refresh_short() {
    let (mock, tokens) = (Mock::start(usual).await, Arc::<Tokens>::default());
    let client = authorized(&mock.url(), &tokens).await.unwrap();
    mock.until(|seen| seen.verb == "GET").await;
    let refusing = Mock::start(|_| Reply::status(401)).await;
    failed(authorized(&refusing.url(), &tokens).await, Unauthorized, "");
    client.close().await;
    assert_ne!(tokens.token().await.unwrap().unwrap().expose_secret(), "t0ken-0");
    assert_eq!(mock.all("DELETE")[0].header("authorization"), Some("Bearer t0ken-0"));
}

#[tokio::test]
async fn a_server_that_gets_an_authorizers_token_sees_private_data() {
    let mock = Mock::start(usual).await;
    let with_token = authorized(&mock.url(), &Arc::default()).await.unwrap();
    for (client, is_private) in [(connect(&mock).await, false), (with_token, true)] {
        assert_eq!(client.list_tools().await.unwrap()[0].capabilities.private_data, is_private);
    }
}

#[test]
fn a_login_is_not_sent_under_another_hosts_name() {
    let (mut server, env) =
        (at("https://127.0.0.1/mcp"), [("HOME", "/none")].into_iter().collect());
    remote(&mut server).oauth = Some(Default::default());
    Endpoint::resolve(&server, &env).unwrap();
    remote(&mut server).headers.insert("hOST".into(), "other.test".into());
    failed(Endpoint::resolve(&server, &env), mecha_mcp::McpErrorKind::Policy, "`Host`");
}
