//! Logs for the client, and the level that it set.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::future::join_all;
use mecha::mcp::{Object, RpcError};
use mecha::registry::Served;
use mecha::tool::ToolCtx;
use serde_json::json;
use serde_json::value::RawValue;
use tokio::sync::OnceCell;

use super::catalog::includes;
use super::{Features, PATIENCE};
use crate::caller::Caller;
use crate::outbox::Need;
use crate::wire::{self, Outcome};
use crate::{lock, refusal};

pub(super) const SET_LEVEL: &str = "logging/setLevel";
pub(crate) const LOG: &str = "notifications/message";

const LEVELS: [&str; 8] =
    ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"];

/// A place in [`LEVELS`].
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) struct Level(usize);

impl Level {
    const LOWEST: Self = Self(0);

    pub(crate) fn named(name: Option<String>) -> Result<Self, RpcError> {
        let place = LEVELS.iter().position(|level| Some(*level) == name.as_deref());
        let unknown = || refusal::invalid_params(&format!("the levels are {}", LEVELS.join(", ")));
        place.map(Self).ok_or_else(unknown)
    }
}

#[derive(Default)]
pub(super) struct Wishes {
    /// What the session has set.
    level: Mutex<Option<Level>>,
    /// Whether a stateless request has asked for logs.
    are_per_request: AtomicBool,
    told: OnceCell<()>,
}

impl Features {
    pub(super) async fn set_level(&self, params: &Object) -> Outcome {
        *lock(&self.logs.level) = Some(Level::named(params.text("level"))?);
        self.tell_level().await;
        Ok(wire::empty())
    }

    /// An older server has one level for all requests, so it is told to send every log.
    pub(crate) async fn ask_for_logs(&self) {
        self.logs.are_per_request.store(true, Ordering::Relaxed);
        self.logs.told.get_or_init(|| self.tell_level()).await;
    }

    /// Tells the servers that run. The others hear when they start.
    async fn tell_level(&self) {
        let catalog = self.catalog().await;
        let running = catalog.servers.iter().filter(|server| self.runs(server));
        let sending: Vec<_> = running.map(|server| self.send_level(server)).collect();
        join_all(sending).await;
    }

    pub(super) async fn restore_level(&self, member: &str) {
        if self.wished_level().is_some()
            && let Some(server) = self.find(|server| includes(server, member)).await
        {
            self.send_level(&server).await;
        }
    }

    fn wished_level(&self) -> Option<Level> {
        match self.logs.are_per_request.load(Ordering::Relaxed) {
            true => Some(Level::LOWEST),
            false => *lock(&self.logs.level),
        }
    }

    async fn send_level(&self, server: &Served) {
        let level = self.wished_level().filter(|_| server.info.declares("logging"));
        let Some(level) = level else { return };
        // Where others may come, a higher level would silence them. Each one's is applied here.
        let is_alone = self.crowd.is_for_one() || self.owns(server);
        let Level(level) = if is_alone { level } else { Level::LOWEST };
        let mut params = Object::default();
        params.set("level", LEVELS[level]);
        let ctx = ToolCtx { timeout: Some(PATIENCE), ..Default::default() };
        if let Err(error) = self.servers.request(&server.name, SET_LEVEL, params, &ctx).await {
            tracing::debug!("{error}");
        }
    }

    /// Passes a server's log on, under a logger that starts with its name.
    pub(crate) fn relay_log(
        &self,
        caller: Option<&Caller>,
        server: &str,
        params: Option<&RawValue>,
    ) {
        let Some(mut params) = params.and_then(Object::parse) else { return };
        let logger = params.text("logger").map(|logger| format!("{server}/{logger}"));
        params.set("logger", logger.as_deref().unwrap_or(server));
        self.log(caller, Need::Chatter, &params);
    }

    pub(super) fn log_error(&self, words: &str) {
        let params = wire::raw(&json!({"level": "error", "logger": "mecha", "data": words}));
        let params = Object::parse(&params).unwrap_or_default();
        self.log(Caller::current().as_deref(), Need::Notice, &params);
    }

    fn log(&self, caller: Option<&Caller>, need: Need, params: &Object) {
        let least = match caller.filter(|caller| caller.is_stateless()) {
            Some(caller) => caller.level(),
            None => lock(&self.logs.level).or(Some(Level::LOWEST)),
        };
        let level = Level::named(params.text("level")).ok();
        if level.zip(least).is_some_and(|(level, least)| level >= least) {
            match caller {
                Some(caller) => caller.tell(need, LOG, &params.to_raw()),
                None => self.client.tell(need, LOG, Some(&params.to_raw())),
            }
        }
    }
}
