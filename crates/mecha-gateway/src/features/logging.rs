//! Logs for the client, and the level that it set.

use futures_util::future::join_all;
use mecha::mcp::Object;
use mecha::registry::{Served, State};
use mecha::tool::ToolCtx;
use serde_json::json;
use serde_json::value::RawValue;

use super::Features;
use super::catalog::includes;
use crate::outbox::Need;
use crate::wire::{self, Outcome};
use crate::{lock, refusal};

pub(super) const SET_LEVEL: &str = "logging/setLevel";
const MESSAGE: &str = "notifications/message";

const LEVELS: [&str; 8] =
    ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"];

/// How long a server may keep the client waiting for its level to be set.
const PATIENCE: std::time::Duration = std::time::Duration::from_secs(5);

/// A place in [`LEVELS`].
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) struct Level(usize);

impl Level {
    fn of(params: &Object) -> Option<Self> {
        let name = params.text("level")?;
        LEVELS.iter().position(|level| *level == name).map(Self)
    }
}

impl Features {
    /// Tells the servers that run. The others hear when they start.
    pub(super) async fn set_level(&self, params: &Object) -> Outcome {
        let unknown = || refusal::invalid_params(&format!("the levels are {}", LEVELS.join(", ")));
        *lock(&self.level) = Some(Level::of(params).ok_or_else(unknown)?);
        let catalog = self.catalog().await;
        let runs = |member: &String| matches!(self.registry.state(member), Some(State::Ready));
        let running = catalog.servers.iter().filter(|server| server.members.iter().any(runs));
        let sending: Vec<_> = running.map(|server| self.send_level(server)).collect();
        join_all(sending).await;
        Ok(wire::empty())
    }

    pub(super) async fn restore_level(&self, member: &str) {
        if lock(&self.level).is_some()
            && let Some(server) = self.find(|server| includes(server, member)).await
        {
            self.send_level(&server).await;
        }
    }

    async fn send_level(&self, server: &Served) {
        let level = lock(&self.level).filter(|_| server.info.declares("logging"));
        let Some(Level(level)) = level else { return };
        let mut params = Object::default();
        params.set("level", LEVELS[level]);
        let ctx = ToolCtx { timeout: Some(PATIENCE), ..Default::default() };
        if let Err(error) = self.servers.request(&server.name, SET_LEVEL, params, &ctx).await {
            tracing::debug!("{error}");
        }
    }

    /// Passes a server's log on, under a logger that starts with its name.
    pub(crate) fn relay_log(&self, server: &str, params: Option<&RawValue>) {
        let Some(mut params) = params.and_then(Object::parse) else { return };
        let logger = params.text("logger").map(|logger| format!("{server}/{logger}"));
        params.set("logger", logger.as_deref().unwrap_or(server));
        self.log(Need::Chatter, &params);
    }

    pub(super) fn log_error(&self, words: &str) {
        let params = wire::raw(&json!({"level": "error", "logger": "mecha", "data": words}));
        self.log(Need::Notice, &Object::parse(&params).unwrap_or_default());
    }

    fn log(&self, need: Need, params: &Object) {
        let least = *lock(&self.level);
        if Level::of(params).is_some_and(|level| least.is_none_or(|least| level >= least)) {
            self.client.tell(need, MESSAGE, Some(&params.to_raw()));
        }
    }
}
