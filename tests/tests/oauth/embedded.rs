//! A program that logs in through the library, and keeps running.

use std::fs;
use std::sync::Arc;
use std::time::Duration;

use mecha::config::{McpServerConfig, OAuth, Remote};
use mecha::env::HostEnv;
use mecha::mcp::{McpClient, McpError, McpErrorKind};
use mecha::oauth::{Login, Store, UserAgent};
use mecha::remote::{Authorizer, Endpoint};
use mecha::tool::{ToolCtx, async_trait};
use serde_json::json;
use tokio::task::spawn_blocking;

use crate::http::{Response, browse};
use crate::site::{Site, wait_until};
use crate::user::User;

struct Consenting;

#[async_trait]
impl UserAgent for Consenting {
    async fn open(&self, url: &str) -> Result<(), McpError> {
        let url = url.to_owned();
        spawn_blocking(move || browse(&url)).await.unwrap();
        Ok(())
    }
}

fn config(url: &str) -> McpServerConfig {
    let remote = Remote { url: url.into(), oauth: Some(OAuth::default()), ..Default::default() };
    McpServerConfig { name: "docs".into(), remote: Some(remote), ..Default::default() }
}

fn login(site: &Site) -> Login {
    let login = Login::new(&config(&site.url), &HostEnv::default(), Store::memory()).unwrap();
    login.with_user_agent(Arc::new(Consenting))
}

async fn reach(site: &Site) -> Result<McpClient, McpError> {
    let mut server = config(&site.url);
    server.remote.as_mut().unwrap().oauth = None;
    let endpoint = Endpoint::resolve(&server, &HostEnv::default())?;
    McpClient::reach(endpoint.with_authorizer(Arc::new(login(site))), &server, None).await
}

async fn call(client: &McpClient, name: &str) -> Result<String, McpError> {
    let tools = client.list_tools().await?;
    let tool = tools.iter().find(|tool| tool.name().ends_with(name)).unwrap();
    Ok(tool.call(json!({}), &ToolCtx::default()).await?.content)
}

#[tokio::test]
async fn the_user_is_asked_once_for_each_need() {
    let site = Site::start();
    let client = reach(&site).await.unwrap();
    assert_eq!(call(&client, "read").await.unwrap(), "did read");
    let (one, other) = tokio::join!(call(&client, "write"), call(&client, "write"));
    assert_eq!([one.unwrap(), other.unwrap()], ["did write"; 2]);
    assert_eq!(site.asked(), ["read", "read write"]);
}

#[tokio::test]
async fn a_server_that_is_never_content_does_not_keep_the_user_busy() {
    let lacking = "Bearer resource_metadata=\"ORIGIN/metadata\", error=insufficient_scope, scope=x";
    for (status, challenge) in [(403, lacking), (401, lacking.split(',').next().unwrap())] {
        let site = Site::start();
        let challenge = challenge.replace("ORIGIN", &site.origin);
        let refusal = Response::empty(status).with("WWW-Authenticate", challenge);
        site.state().fixed.insert("/mcp", refusal);
        assert_eq!(reach(&site).await.err().unwrap().kind(), McpErrorKind::Unauthorized);
        assert_eq!(site.asked().len(), 1);
    }
}

#[tokio::test]
async fn a_refresh_that_nobody_waits_for_is_still_stored() {
    let site = Site::start();
    site.state().short_lived = true;
    let login = login(&site);
    login.log_in().await.unwrap();
    site.state().stalls = true;
    let asking = async {
        loop {
            (&login as &dyn Authorizer).token().await.unwrap();
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    let watched = site.clone();
    tokio::select! {
        () = asking => {}
        rotated = spawn_blocking(move || wait_until(|| watched.refreshes() == 1)) => rotated.unwrap(),
    }
    site.state().stalls = false;
    (&login as &dyn Authorizer).token().await.unwrap().unwrap();
    assert_eq!((site.refreshes(), site.state().refresh.len()), (1, 1));
}

#[tokio::test]
async fn a_running_client_follows_the_users_logins_and_logouts() {
    let user = User::logged_in();
    // With no revocation, only the store can tell it.
    user.site.state().fixed.insert("/revoke", Response::empty(200));
    let env: HostEnv = [("HOME", user.scene.home.to_str().unwrap())].into_iter().collect();
    let server = config(&user.site.url);
    let endpoint = Endpoint::resolve(&server, &env).unwrap();
    let client = McpClient::reach(endpoint, &server, None).await.unwrap();
    assert_eq!(call(&client, "write").await.unwrap_err().kind(), McpErrorKind::Unauthorized);
    user.login().ok();
    call(&client, "write").await.unwrap();
    user.run(&["logout", "docs"]).ok();
    assert_eq!(call(&client, "read").await.unwrap_err().kind(), McpErrorKind::Unauthorized);
}

#[tokio::test]
async fn the_notification_stream_opens_again_after_a_new_login_with_no_request() {
    let user = User::logged_in();
    let streams = |site: &Site| site.seen("/mcp").into_iter().filter(|it| it.method == "GET");
    let first = format!("Bearer {}", user.site.state().access.keys().next().unwrap());
    let old = first.clone();
    user.site.state().refresh.clear();
    user.site.state().quirk = Some(Box::new(move |it| {
        let is_ended = it.method == "GET" && it.headers.get("authorization") == Some(&old);
        is_ended.then(|| Response::empty(401))
    }));
    let env: HostEnv = [("HOME", user.scene.home.to_str().unwrap())].into_iter().collect();
    let server = config(&user.site.url);
    let endpoint = Endpoint::resolve(&server, &env).unwrap();
    let _client = McpClient::reach(endpoint, &server, None).await.unwrap();
    let story = move || {
        wait_until(|| !fs::read_to_string(user.file()).unwrap().contains(r#""refresh":""#));
        user.login().ok();
        wait_until(|| streams(&user.site).count() >= 2);
        assert_ne!(streams(&user.site).nth(1).unwrap().headers["authorization"], first);
        assert_eq!(user.site.refreshes(), 1);
    };
    spawn_blocking(story).await.unwrap();
}

#[tokio::test]
async fn another_process_that_refreshes_does_not_reopen_a_refused_stream() {
    let user = User::logged_in();
    let streams = |site: &Site| site.seen("/mcp").into_iter().filter(|it| it.method == "GET");
    user.site.state().quirk = Some(Box::new(|it| {
        (it.method == "GET" && it.path == "/mcp").then(|| Response::empty(401))
    }));
    let env: HostEnv = [("HOME", user.scene.home.to_str().unwrap())].into_iter().collect();
    let server = config(&user.site.url);
    let endpoint = Endpoint::resolve(&server, &env).unwrap();
    let _client = McpClient::reach(endpoint, &server, None).await.unwrap();
    let story = move || {
        wait_until(|| streams(&user.site).count() == 2);
        user.edit_file(|stored| stored["login"]["tokens"]["access"] = "refreshed elsewhere".into());
        // Long enough for the store to be read again.
        std::thread::sleep(std::time::Duration::from_secs(2));
        // The second refusal may have been read after the edit, and so been tried once more.
        let tried = streams(&user.site).count();
        assert_eq!((tried <= 3, user.site.refreshes()), (true, 1));
        user.login().ok();
        wait_until(|| streams(&user.site).count() > tried);
    };
    spawn_blocking(story).await.unwrap();
}

#[test]
fn a_token_is_never_meant_to_cross_the_network_in_the_clear() {
    let new = |url| Login::new(&config(url), &HostEnv::default(), Store::memory());
    assert!(new("https://a.test/mcp").is_ok());
    assert!(new("http://a.test/mcp").unwrap_err().to_string().contains("needs an https URL"));
}
