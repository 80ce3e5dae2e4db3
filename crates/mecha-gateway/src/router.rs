//! Routing a server's requests and notifications to sessions. Only those named here get through.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};

use futures_util::future::join_all;
use mecha::mcp::{Host, Object, RpcError};
use mecha::tool::async_trait;
use serde_json::value::RawValue;

use crate::client::{Caller, LOG, Priority};
use crate::dispatch::Dispatcher;
use crate::features::changes::{PROMPTS_CHANGED, RESOURCE_UPDATED, RESOURCES_CHANGED};
use crate::protocol::Outcome;
use crate::protocol::capabilities::{self, RelayError};
use crate::sync::lock;
use crate::upstream::in_flight::{InFlightTable, NoRoute, Scope, SessionKey, first_and_last};

/// The host of the instances that the sessions in one scope share.
#[derive(Clone)]
pub(crate) struct SessionRouter {
    scope: Scope,
    sessions: Arc<Mutex<BTreeMap<SessionKey, Weak<Dispatcher>>>>,
    pub(crate) in_flight: Arc<InFlightTable>,
}

impl SessionRouter {
    pub(crate) fn new() -> Self {
        Self { scope: Scope::All, sessions: Arc::default(), in_flight: Arc::default() }
    }

    pub(crate) fn host(&self, scope: Scope) -> Arc<dyn Host> {
        Arc::new(Self { scope, ..self.clone() })
    }

    pub(crate) fn add(&self, session: &Arc<Dispatcher>) {
        lock(&self.sessions).insert(session.servers.key, Arc::downgrade(session));
    }

    pub(crate) fn remove(&self, session: &Dispatcher) {
        lock(&self.sessions).remove(&session.servers.key);
    }

    fn sessions(&self) -> Vec<Arc<Dispatcher>> {
        lock(&self.sessions).range(self.scope.keys()).filter_map(|(_, it)| it.upgrade()).collect()
    }

    /// Whom a message is for that does not say so: the one session with requests at the server, or
    /// else the only session that there is.
    fn route(&self, server: &str) -> Result<Arc<Caller>, NoRoute> {
        let ends = first_and_last(lock(&self.sessions).range(self.scope.keys()));
        let only = ends.and_then(|(first, last)| (first == last).then_some(first));
        let (key, request) = self.in_flight.find(server, self.scope, only)?;
        let found = lock(&self.sessions).get(&key).and_then(Weak::upgrade).ok_or(NoRoute::Idle)?;
        Ok(request.unwrap_or_else(|| found.session.clone()))
    }

    /// It may come long after the call, so it is routed by its id and not by the calls in flight.
    fn elicitation_complete(&self, server: &str, method: &str, params: Option<&RawValue>) {
        let sessions = self.sessions();
        let id = params.and_then(Object::parse).and_then(|it| it.text("elicitationId"));
        let asked = sessions.iter().map(|it| &it.session.client).find(|client| {
            id.as_ref().is_some_and(|id| client.forget_elicitation(server, id))
                || (sessions.len() == 1 && client.supports("elicitation"))
        });
        if let Some(client) = asked {
            client.notify(Priority::Change, method, params);
        }
    }
}

#[async_trait]
impl Host for SessionRouter {
    fn capabilities(&self) -> Object {
        let is_known = matches!(self.scope, Scope::Session(_)) || self.in_flight.has_one_client();
        let only = is_known.then(|| self.sessions().pop()).flatten();
        let declared = only.and_then(|it| it.session.client.capabilities().cloned());
        declared.unwrap_or_else(capabilities::generic)
    }

    async fn request(&self, server: &str, method: &str, params: Option<&RawValue>) -> Outcome {
        // A session's own server can ask before that session is registered.
        if matches!(self.scope, Scope::Session(_)) && self.sessions().is_empty() {
            return Err(RpcError::method_not_found());
        }
        let caller = self.route(server)?;
        caller.relay_request(server, method, params).await.map_err(|error| match error {
            RelayError::Missing(needed) => {
                *lock(&caller.missing) = Some(needed);
                RpcError::method_not_found()
            }
            RelayError::Other(error) => error,
        })
    }

    fn notification(&self, server: &str, method: &str, params: Option<&RawValue>) {
        let object = || params.and_then(Object::parse);
        match method {
            LOG => {
                if let Ok(caller) = self.route(server)
                    && let Some(params) = object()
                {
                    caller.relay_log(server, params);
                }
            }
            RESOURCE_UPDATED => {
                let (sessions, Some(params)) = (self.sessions(), object()) else { return };
                for session in &sessions {
                    session.resource_updated(server, params.clone(), sessions.len() == 1);
                }
            }
            PROMPTS_CHANGED | RESOURCES_CHANGED => {
                self.sessions().iter().for_each(|session| session.list_changed(method));
            }
            "notifications/elicitation/complete" => {
                self.elicitation_complete(server, method, params)
            }
            _ => {}
        }
    }

    fn started(&self, server: &str) {
        let (all, server) = (self.sessions(), server.to_owned());
        tokio::spawn(
            async move { join_all(all.iter().map(|it| it.server_started(&server))).await },
        );
    }
}
