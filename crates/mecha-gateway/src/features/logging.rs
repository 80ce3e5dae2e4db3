//! Setting the servers' log level. Each log is filtered again for its caller.
//!
//! The first call to a server that has just started may overtake its level, and its subscriptions.
//! In a group, each of those reaches only one member.

use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::future::join_all;
use mecha::mcp::Object;
use mecha::registry::Served;
use mecha_state::lock;
use serde_json::json;
use tokio::sync::OnceCell;

use crate::protocol::{Answer, LogLevel, Result, json};
use crate::upstream::Context;

pub(crate) const SET_LEVEL: &str = "logging/setLevel";

#[derive(Default)]
pub(crate) struct Logging {
    /// Whether a stateless request has asked for logs.
    is_per_request: AtomicBool,
    enabled: OnceCell<()>,
}

impl Logging {
    pub(crate) async fn set_level(&self, cx: Context<'_>, params: &Object) -> Result<Answer> {
        let level = LogLevel::parse(params.text("level"));
        if cx.servers.is_exclusive() {
            let answer = cx.pass_on(SET_LEVEL, params.clone()).await?;
            *lock(&cx.caller.client.log_level) = level.ok();
            return Ok(answer);
        }
        *lock(&cx.caller.client.log_level) = Some(level?);
        self.send_to_running(cx).await;
        Ok(Answer::empty())
    }

    /// An older server has one level for all requests, so it is told to send every log.
    pub(crate) async fn enable_per_request(&self, cx: Context<'_>) {
        self.is_per_request.store(true, Ordering::Relaxed);
        self.enabled.get_or_init(|| self.send_to_running(cx)).await;
    }

    /// Sets the level of a server that has just started.
    pub(crate) async fn restore(&self, cx: Context<'_>, label: &str) {
        if self.level(cx, false).is_some()
            && let Some(server) = cx.servers.find(label).await
        {
            self.send(cx, &server).await;
        }
    }

    /// A server that `is_stateless` gets each stateless request's own level with it.
    fn level(&self, cx: Context<'_>, is_stateless: bool) -> Option<LogLevel> {
        let is_per_request = !is_stateless && self.is_per_request.load(Ordering::Relaxed);
        is_per_request.then_some(LogLevel::DEBUG).or(*lock(&cx.caller.client.log_level))
    }

    async fn send_to_running(&self, cx: Context<'_>) {
        let catalog = cx.servers.catalog().await;
        let running = catalog.servers.iter().filter(|server| cx.servers.is_running(server));
        join_all(running.map(|server| self.send(cx, server)).collect::<Vec<_>>()).await;
    }

    async fn send(&self, cx: Context<'_>, server: &Served) {
        let level = self.level(cx, server.info.is_stateless() && server.members.len() == 1);
        let Some(level) = level.filter(|_| server.info.declares("logging")) else { return };
        // On a shared instance, a higher level would silence it for the other sessions.
        let is_exclusive = server.members.iter().all(|member| cx.servers.has_to_itself(member));
        let level = if is_exclusive { level } else { LogLevel::DEBUG };
        let params = json::object(&json!({"level": level.name()}));
        cx.servers.try_request(server, SET_LEVEL, params).await;
    }
}
