//! Remote servers in a registry.

use std::sync::Arc;

use mecha::config::{
    ConfigFile, Credentials, Definition, Entry, Group, Interlock, McpServerConfig, OAuth, Remote,
    SandboxConfig,
};
use mecha::mcp::{Host, McpError, McpErrorKind, Object, RpcError};
use mecha::registry::{Registry, RegistryConfig, Session, State};
use mecha::sandbox::{Events, Sandbox, SandboxErrorKind};
use mecha::tool::{ToolCtx, ToolOutput, async_trait};
use mecha_tests::Scene;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use crate::cli::SECRET;
use crate::mock::{Mock, assert_no_secret};

/// A server that is sent `TOKEN`.
fn server(name: &str, mock: &Mock) -> Definition {
    let headers_from = [("X-Key".to_owned(), "TOKEN".to_owned())].into();
    let remote = Some(Remote { url: mock.url(), headers_from, ..Default::default() });
    let server = McpServerConfig { name: name.into(), remote, ..Default::default() };
    Definition::new(server, SandboxConfig::default())
}

fn remote(definition: &mut Definition) -> &mut Remote {
    definition.server.remote.as_mut().unwrap()
}

fn registry(scene: &Scene, token: &str) -> Registry {
    let env = [("HOME", scene.home.to_str().unwrap()), ("TOKEN", token)].into_iter().collect();
    Registry::new(RegistryConfig { env: Some(env), cache: true, ..Default::default() })
}

async fn call(session: &Session, tool: &str, ctx: &ToolCtx) -> Result<ToolOutput, McpError> {
    session.call(tool, &to_raw_value(&json!({})).unwrap(), ctx).await
}

#[tokio::test]
async fn a_cached_list_serves_only_the_same_url_and_credentials_and_holds_neither() {
    let (scene, mock) = (Scene::new(), Mock::start());
    let is_asked = async |definition: Definition, token: &str| {
        let registry = registry(&scene, token);
        registry.add(definition).await.unwrap();
        assert_eq!(registry.session(None).list().await.tools.len(), 1);
        registry.shutdown().await;
        !mock.received("tools/list").is_empty()
    };
    let [plain, mut moved, mut with_login] = [(); 3].map(|()| server("a", &mock));
    remote(&mut moved).url += "&v=2";
    remote(&mut with_login).oauth = Some(OAuth::default());

    assert!(is_asked(plain.clone(), SECRET).await);
    assert!(!is_asked(plain.clone(), SECRET).await);
    assert!(is_asked(moved.clone(), SECRET).await);
    assert!(is_asked(moved, "another").await);
    assert!(is_asked(with_login.clone(), SECRET).await && is_asked(with_login, SECRET).await);
    assert!(is_asked(plain, SECRET).await);
    mock.script().description = format!("Reads with {SECRET}.");
    assert!(is_asked(server("b", &mock), SECRET).await);

    let files = std::fs::read_dir(scene.home.join(".cache/mecha/lists/v1")).unwrap();
    let kept: Vec<_> =
        files.map(|it| std::fs::read_to_string(it.unwrap().path()).unwrap()).collect();
    assert_eq!(kept.len(), 1);
    assert_no_secret(&kept[0]);
}

#[tokio::test]
async fn an_outage_backs_off_and_a_refusal_never_does() {
    let (scene, mock, ctx) = (Scene::new(), Mock::start(), ToolCtx::default());
    let registry = registry(&scene, SECRET);
    registry.add(server("a", &mock)).await.unwrap();
    let session = registry.session(None);
    mock.script().refuses = Some(503);
    for _ in 0..3 {
        let error = call(&session, "a__read", &ctx).await.unwrap_err();
        assert_eq!(error.kind(), McpErrorKind::Unreachable);
    }
    assert!(matches!(registry.state("a"), Some(State::Degraded(_))));

    registry.stop("a").await.unwrap();
    mock.script().refuses = Some(401);
    for _ in 0..5 {
        let error = call(&session, "a__read", &ctx).await.unwrap_err();
        assert_eq!(error.kind(), McpErrorKind::Unauthorized);
        assert!(matches!(registry.state("a"), Some(State::Dead(_))));
    }
    assert_no_secret(&format!("{registry:?}"));
    mock.script().refuses = None;
    call(&session, "a__read", &ctx).await.unwrap();
}

#[tokio::test]
async fn supplied_credentials_admit_no_variable_and_no_login() {
    let (scene, mock) = (Scene::new(), Mock::start());
    let registry = registry(&scene, SECRET);
    let mut with_variable = server("a", &mock);
    with_variable.credentials = Credentials::Supplied;
    let mut literal = with_variable.clone();
    remote(&mut literal).headers = std::mem::take(&mut remote(&mut literal).headers_from);
    let mut with_login = literal.clone();
    remote(&mut with_login).oauth = Some(OAuth::default());
    for refused in [with_variable, with_login] {
        let pinned = mecha::pin::take(&refused, &scene.workspace, &Events::default()).await;
        for error in [pinned.unwrap_err(), registry.add(refused).await.unwrap_err()] {
            assert!(error.to_string().contains("supplied credentials"), "{error}");
        }
    }
    assert!(mock.received("").is_empty());

    registry.add(literal).await.unwrap();
    call(&registry.session(None), "a__read", &ToolCtx::default()).await.unwrap();
    assert_eq!(mock.received("tools/call")[0].headers["x-key"], "TOKEN");
}

#[tokio::test]
async fn a_sandbox_has_no_plan_for_a_remote_server() {
    let (scene, server) = (Scene::new(), server("a", &Mock::start()).server);
    let error = Sandbox::default().plan(&server, &scene.workspace).await.unwrap_err();
    assert_eq!(error.kind(), SandboxErrorKind::Policy);
    assert!(error.to_string().contains("it is remote"), "{error}");
}

/// Two stateless servers as the group `g`.
async fn group(scene: &Scene, interlock: Interlock) -> (Session, [Mock; 2]) {
    let mocks = [Mock::start(), Mock::start()];
    mocks.iter().for_each(|mock| mock.script().modern = true);
    let mut file = ConfigFile::default();
    file.entries = [server("a", &mocks[0]), server("b", &mocks[1])].map(Entry::new).into();
    file.groups = vec![Group { name: "g".into(), members: vec!["a".into(), "b".into()] }];
    file.interlock = interlock;
    let registry = registry(scene, SECRET);
    registry.reload(file).await;
    let session = registry.session(None);
    assert!(session.list().await.servers[0].remote);
    (session, mocks)
}

/// Makes a call that is answered with a question, and gives its state and the retry.
async fn first_round(session: &Session) -> (String, ToolCtx) {
    let ctx = ToolCtx { relays_input: true, host: Some(Arc::new(Roots)), ..Default::default() };
    let asked = call(session, "g__read", &ctx).await.unwrap();
    let asked: Value = serde_json::from_str(asked.raw().get()).unwrap();
    let mut params = Object::default();
    params.set("requestState", &asked["requestState"]);
    params.set("inputResponses", &json!({"where": {"roots": []}}));
    let state = asked["requestState"].as_str().unwrap().to_owned();
    (state, ToolCtx { params: Some(Arc::new(params)), ..ctx })
}

struct Roots;

#[async_trait]
impl Host for Roots {
    fn capabilities(&self) -> Object {
        let mut offer = Object::default();
        offer.set("roots", &json!({}));
        offer
    }

    async fn request(
        &self,
        _: &str,
        _: &str,
        _: Option<&RawValue>,
    ) -> Result<Box<RawValue>, RpcError> {
        Ok(to_raw_value(&json!({"roots": [{"uri": "file:///mine"}]})).unwrap())
    }
}

#[tokio::test]
async fn the_retry_of_a_relayed_question_reaches_the_member_that_asked() {
    let scene = Scene::new();
    let (session, _mocks) = group(&scene, Interlock::Off).await;
    let rounds = [first_round(&session).await, first_round(&session).await];
    assert_ne!(rounds[0].0, rounds[1].0, "first rounds take turns");
    for (issuer, retry) in rounds.iter().rev() {
        assert_eq!(call(&session, "g__read", retry).await.unwrap().content, *issuer);
    }
}

#[tokio::test]
async fn a_relayed_question_counts_as_taken_in() {
    let scene = Scene::new();
    let (session, mocks) = group(&scene, Interlock::Block).await;
    let (_, retry) = first_round(&session).await;
    let error = call(&session, "g__read", &retry).await.unwrap_err();
    assert_eq!(error.kind(), McpErrorKind::Interlock);
    assert_eq!(mocks.iter().flat_map(|mock| mock.received("tools/call")).count(), 1);
}

#[tokio::test]
async fn a_calls_own_host_answers_its_question() {
    let scene = Scene::new();
    let (session, mocks) = group(&scene, Interlock::Block).await;
    let ctx = ToolCtx { host: Some(Arc::new(Roots)), ..Default::default() };
    call(&session, "g__read", &ctx).await.unwrap();
    let calls: Vec<_> = mocks.iter().flat_map(|mock| mock.received("tools/call")).collect();
    let answer = &calls[1].body["params"]["inputResponses"]["where"];
    assert_eq!(answer["roots"][0]["uri"], "file:///mine");
}
