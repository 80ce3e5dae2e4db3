//! The results of `initialize` and `server/discover`: the only server's own, or else the gateway's.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use mecha::mcp::{Object, Revision, ServerInfo};
use mecha::registry::{Catalog, OnlyServer, Served};
use serde_json::json;

use super::tasks::Tasks;
use crate::client::Client;
use crate::protocol::capabilities::EXTENSIONS;
use crate::protocol::{Answer, RESULT_TYPE, Result, errors, json, revisions, server_info};
use crate::upstream::Servers;

/// How long the result waits for several servers. Clients give up on a slow handshake.
const CATALOG_TIMEOUT: Duration = Duration::from_secs(3);

/// Answers the `initialize` that `client` has taken. If that `follows_stateless` requests, a server
/// of its own is started anew, since it has had another handshake.
pub(crate) async fn initialize(
    servers: &Arc<Servers>,
    client: &Client,
    tasks: &Tasks,
    follows_stateless: bool,
) -> Result<Answer> {
    let mut revision = client.revision();
    let (mut result, server) = match servers.only() {
        Some(only) => {
            let is_exclusive = servers.is_exclusive();
            if is_exclusive && follows_stateless {
                only.stop().await;
            }
            let (mut result, info) = connect(only).await.inspect_err(|_| client.agree_on(None))?;
            match info.revision.clone() {
                Some(theirs) if theirs.is_stateless() => {
                    result.remove("supportedVersions");
                    result.set(RESULT_TYPE, "complete");
                }
                Some(theirs) if is_exclusive => revision = Some(theirs),
                Some(theirs) => revision = revision.min(Some(theirs)),
                None => {}
            }
            client.agree_on(revision.clone());
            (result, Some(info))
        }
        None => (describe(servers.clone(), Some(tasks)).await, None),
    };
    result.set("protocolVersion", &revision.as_ref().map(Revision::as_str));
    result.set("serverInfo", &server_info(server.as_deref()));
    Ok(Answer::complete(result.to_raw()).given_by(server))
}

pub(crate) async fn discover(servers: &Arc<Servers>) -> Result<Answer> {
    let mut result = match servers.only() {
        Some(only) => match connect(only).await? {
            (result, info) if info.is_stateless() && servers.in_flight.has_one_client() => {
                return Ok(Answer::complete(result.to_raw()));
            }
            // Over HTTP the gateway refuses a revision itself, and must name the same ones there.
            (result, info) if info.is_stateless() => result,
            (mut result, info) => {
                // A stateless client cannot use those, so the gateway runs them for it.
                let mut capabilities = info.capabilities();
                capabilities.remove("tasks");
                result.set("capabilities", &capabilities);
                ["protocolVersion", "serverInfo"].iter().for_each(|name| drop(result.remove(name)));
                result
            }
        },
        None => describe(servers.clone(), None).await,
    };
    result.set("supportedVersions", &revisions());
    Ok(Answer::complete(result.to_raw()))
}

/// Starts the only server, and gives its own result. A person reads the error, in a client's list
/// of servers, so it has no advice for a model.
async fn connect(only: OnlyServer<'_>) -> Result<(Object, Arc<ServerInfo>)> {
    let info = only.connect().await.map_err(|error| {
        tracing::warn!("{error}");
        errors::internal(&without_name(&error.to_string()))
    })?;
    Ok((Object::parse(info.raw()).unwrap_or_default(), info))
}

/// The client shows the name itself. Claude Code also blanks each of an entry's arguments in an
/// error, and `serve` and the name are two of them.
fn without_name(message: &str) -> String {
    let rest = message.strip_prefix("server \"").and_then(|named| named.split_once('"'));
    match rest {
        Some((_, rest)) if rest.starts_with(' ') => format!("it{rest}"),
        _ => message.to_owned(),
    }
}

/// What the gateway offers in front of several servers. Only a session has `tasks` to declare.
async fn describe(servers: Arc<Servers>, tasks: Option<&Tasks>) -> Object {
    // In a task, so that slow servers go on starting for the list that will follow.
    let listing = tokio::spawn(async move { servers.refresh().await.0 });
    let catalog = tokio::time::timeout(CATALOG_TIMEOUT, listing).await.ok().and_then(Result::ok);
    // A server that is not known yet may have anything.
    let any = |has: &dyn Fn(&ServerInfo) -> bool| {
        catalog.as_ref().is_none_or(|all| all.servers.iter().any(|server| has(&server.info)))
    };
    // A reload may bring any of these.
    let mut capabilities = json!({
        "tools": {"listChanged": true},
        "prompts": {"listChanged": true},
        "resources": {"listChanged": true, "subscribe": true},
        "completions": {},
        "logging": {},
    });
    for name in EXTENSIONS {
        let has_it = |extensions: Object| extensions.get(name).is_some();
        if any(&|info| info.capabilities().object("extensions").is_some_and(has_it)) {
            capabilities["extensions"][name] = json!({});
        }
    }
    if let Some(tasks) = tasks.filter(|_| any(&|info| info.declares("tasks"))) {
        tasks.are_declared.store(true, Ordering::Relaxed);
        capabilities["tasks"] =
            json!({"list": {}, "cancel": {}, "requests": {"tools": {"call": {}}}});
    }
    let mut result = json::object(&json!({"capabilities": capabilities}));
    if let Some(instructions) = catalog.as_deref().and_then(instructions) {
        result.set("instructions", &instructions);
    }
    result
}

fn instructions(catalog: &Catalog) -> Option<String> {
    let section = |server: &Served| {
        let text = server.info.instructions.as_ref().filter(|text| !text.trim().is_empty())?;
        Some(match server.name.as_str() {
            "" => text.clone(),
            name => format!("# {name} (its tools and prompts start with `{name}__`)\n\n{text}"),
        })
    };
    let sections: Vec<_> = catalog.servers.iter().filter_map(section).collect();
    (!sections.is_empty()).then(|| sections.join("\n\n"))
}
