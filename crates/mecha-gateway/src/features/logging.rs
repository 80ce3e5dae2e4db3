//! Setting the servers' log level. Each log is filtered again for its caller.

use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::future::join_all;
use mecha::mcp::Object;
use mecha::registry::Served;
use serde_json::json;
use tokio::sync::OnceCell;

use crate::protocol::{Answer, LogLevel, Result, json};
use crate::sync::lock;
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
        *lock(&cx.caller.client.log_level) = Some(LogLevel::parse(params.text("level"))?);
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
        if self.level(cx).is_some()
            && let Some(server) = cx.servers.find(label).await
        {
            self.send(cx, &server).await;
        }
    }

    fn level(&self, cx: Context<'_>) -> Option<LogLevel> {
        let per_request = self.is_per_request.load(Ordering::Relaxed).then_some(LogLevel::DEBUG);
        per_request.or(*lock(&cx.caller.client.log_level))
    }

    async fn send_to_running(&self, cx: Context<'_>) {
        let catalog = cx.servers.catalog().await;
        let running = catalog.servers.iter().filter(|server| cx.servers.is_running(server));
        join_all(running.map(|server| self.send(cx, server)).collect::<Vec<_>>()).await;
    }

    async fn send(&self, cx: Context<'_>, server: &Served) {
        let Some(level) = self.level(cx).filter(|_| server.info.declares("logging")) else {
            return;
        };
        // On a shared instance, a higher level would silence it for the other sessions.
        let is_exclusive = cx.servers.in_flight.has_one_client()
            || server.members.iter().all(|member| cx.servers.registry.owns(member));
        let level = if is_exclusive { level } else { LogLevel::DEBUG };
        let params = json::object(&json!({"level": level.name()}));
        cx.servers.try_request(server, SET_LEVEL, params).await;
    }
}
