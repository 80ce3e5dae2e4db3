//! What one client can ask for, and which server that goes to.

mod catalog;
mod completions;
mod handshake;
mod lists;
mod logging;
mod progress;
mod prompts;
mod resources;
mod routes;
mod subscriptions;
mod tools;

use std::ops::Deref;
use std::sync::{Arc, Mutex};

use mecha::config::Limits;
use mecha::mcp::{Object, RpcError};
use mecha::registry::{self, Changes, Registry, Served};
use mecha::tool::ToolOutput;
use serde_json::value::RawValue;

pub(crate) use self::prompts::PROMPTS_CHANGED;
pub(crate) use self::resources::RESOURCES_CHANGED;
use crate::client::Client;
use crate::wire::Outcome;
use crate::{Gateway, refusal};

/// One client's view of the servers.
pub(crate) struct Features {
    pub(crate) client: Arc<Client>,
    pub(crate) limits: Limits,
    pub(crate) reports: progress::Reports,
    registry: Registry,
    /// The way to the servers, with this client's interlock.
    servers: registry::Session,
    catalog: Mutex<catalog::Kept>,
    listed: lists::Listed,
    prompts: Mutex<prompts::Table>,
    routes: Mutex<routes::Routes>,
    subscriptions: Mutex<subscriptions::Table>,
    level: Mutex<Option<logging::Level>>,
}

/// A request's result, without a copy of it.
pub(crate) enum Answer {
    Raw(Box<RawValue>),
    Tool(ToolOutput),
}

impl Deref for Answer {
    type Target = RawValue;

    fn deref(&self) -> &RawValue {
        match self {
            Self::Raw(raw) => raw,
            Self::Tool(output) => output.raw(),
        }
    }
}

impl Features {
    pub(crate) fn new(gateway: &Gateway, client: Arc<Client>) -> Self {
        Self {
            servers: gateway.registry.session(Some(client.clone())),
            registry: gateway.registry.clone(),
            limits: gateway.limits.clone(),
            client,
            reports: Default::default(),
            catalog: Default::default(),
            listed: Default::default(),
            prompts: Default::default(),
            routes: Default::default(),
            subscriptions: Default::default(),
            level: Default::default(),
        }
    }

    /// Answers a request other than `initialize` and `ping`.
    pub(crate) async fn answer(
        &self,
        method: &str,
        mut params: Object,
    ) -> Result<Answer, RpcError> {
        // A server that started now could not be told what the client offers.
        if self.client.offer().is_none() && method != "server/discover" {
            return Err(refusal::invalid_request("send 'initialize' first"));
        }
        // Tasks are not offered, and the protocol then has such a request run as a plain one.
        params.remove("task");
        match method {
            "tools/call" => self.call_tool(params).await.map(Answer::Tool),
            // Boxed, so that a call does not carry room for all of the others.
            _ => Box::pin(self.answer_other(method, params)).await.map(Answer::Raw),
        }
    }

    async fn answer_other(&self, method: &str, params: Object) -> Outcome {
        match method {
            "tools/list" | "prompts/list" | "resources/list" | "resources/templates/list"
                if params.text("cursor").is_some_and(|cursor| !cursor.is_empty()) =>
            {
                Err(refusal::invalid_params("no such cursor: every list comes in one page"))
            }
            "tools/list" => self.list_tools().await,
            "prompts/list" => self.list_prompts().await,
            "prompts/get" => self.get_prompt(params).await,
            "resources/list" => self.list_resources().await,
            "resources/templates/list" => self.list_templates().await,
            "resources/read" => self.read_resource(params).await,
            subscriptions::SUBSCRIBE => self.subscribe(params).await,
            subscriptions::UNSUBSCRIBE => self.unsubscribe(params).await,
            "completion/complete" => self.complete(params).await,
            logging::SET_LEVEL => self.set_level(&params).await,
            _ => Err(RpcError::method_not_found()),
        }
    }

    /// Takes a notification of the client's.
    pub(crate) fn notified(&self, method: &str, params: Option<&RawValue>) {
        match method {
            "notifications/roots/list_changed" if self.client.offers("roots").is_some() => {
                self.registry.notify(method, params);
            }
            progress::PROGRESS => self.relay_report(params),
            _ => {}
        }
    }

    /// Tells the client whenever the servers may have changed.
    pub(crate) async fn announce(self: Arc<Self>, mut changes: Changes) {
        loop {
            changes.changed().await;
            self.outdate_catalog();
            self.tools_changed();
            self.prompts_changed();
            self.resources_changed();
        }
    }

    /// Gives a server that has just started the client's log level and subscriptions.
    pub(crate) async fn restore(&self, member: &str) {
        tokio::join!(self.restore_level(member), self.restore_subscriptions(member));
    }

    /// Sends the client's request on, and its progress back.
    async fn forward(&self, server: &Served, method: &str, params: Object) -> Outcome {
        let ctx = self.reporting(&params);
        let outcome = self.servers.request(&server.name, method, params, &ctx).await;
        outcome.map_err(|error| refusal::upstream(&error))
    }
}

/// A member of `params` that must be a string.
fn required(params: &Object, name: &str) -> Result<String, RpcError> {
    params.text(name).ok_or_else(|| refusal::invalid_params(&format!("'{name}' must be a string")))
}
