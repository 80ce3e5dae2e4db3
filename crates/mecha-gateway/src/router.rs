//! Routing a server's requests and notifications to sessions. Among several servers, only those
//! named here get through.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};

use futures_util::future::join_all;
use mecha::mcp::{Host, Object, RpcError};
use mecha::tool::async_trait;
use mecha_state::lock;
use serde_json::value::RawValue;

use crate::client::{Caller, LOG, Priority};
use crate::dispatch::Dispatcher;
use crate::features::changes::{
    PROMPTS_CHANGED, RESOURCE_UPDATED, RESOURCES_CHANGED, TOOLS_CHANGED,
};
use crate::features::tasks::id_here;
use crate::protocol::capabilities::{self, RelayError};
use crate::protocol::{Outcome, jsonrpc, notifications, tasks};
use crate::upstream::in_flight::{InFlightTable, NoRoute, Scope, SessionKey, first_and_last};

const TASK_STATUS: &str = "notifications/tasks/status";

/// A session, and the request of its that a message most likely belongs to, or itself.
type Route = (Arc<Dispatcher>, Arc<Caller>);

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

    /// Those of them that may use anything of `server`. The others must not learn that it exists.
    fn users_of(&self, server: &str) -> Vec<Arc<Dispatcher>> {
        let mut sessions = self.sessions();
        sessions.retain(|session| session.servers.registry.may_use_any_of(server));
        sessions
    }

    /// The session that has these instances to itself.
    fn only_session(&self) -> Option<Arc<Dispatcher>> {
        let is_known = matches!(self.scope, Scope::Session(_)) || self.in_flight.has_one_client();
        is_known.then(|| self.sessions().pop())?
    }

    /// Whom a message is for that does not say so: the one session with requests at the server, or
    /// else the only session that there is.
    fn route(&self, server: &str) -> Result<Route, NoRoute> {
        let ends = first_and_last(lock(&self.sessions).range(self.scope.keys()));
        let only = ends.and_then(|(first, last)| (first == last).then_some(first));
        let (key, request) = self.in_flight.find(server, self.scope, only)?;
        // Outside a call, a server that everyone shares may be speaking of anything.
        let needs_all = request.is_none() && matches!(self.scope, Scope::All);
        let route = self.resolve((key, request))?;
        let registry = &route.0.servers.registry;
        let is_permitted =
            registry.may_use_any_of(server) && (!needs_all || hears_all(&route.0, server));
        is_permitted.then_some(route).ok_or(NoRoute::Idle)
    }

    fn resolve(&self, (key, request): (SessionKey, Option<Arc<Caller>>)) -> Result<Route, NoRoute> {
        let found = lock(&self.sessions).get(&key).and_then(Weak::upgrade).ok_or(NoRoute::Idle)?;
        let caller = request.unwrap_or_else(|| found.session.clone());
        Ok((found, caller))
    }

    /// The same for a message that may name a task, which goes to the session that has that. Gives
    /// its parameters too, if the client knows the task by another id.
    fn route_by_task(
        &self,
        server: &str,
        params: Option<&RawValue>,
    ) -> Result<(Route, Option<Box<RawValue>>), NoRoute> {
        let mut object = params.and_then(Object::parse).unwrap_or_default();
        let likely = self.route(server);
        let Some(own_id) = tasks::id_in(&object) else { return Ok((likely?, None)) };
        let id = |session: &Dispatcher| id_here(&session.servers, server, &own_id);
        let route =
            match (self.users_of(server).into_iter().find(|it| it.tasks.has(&id(it))), likely) {
                (Some(owner), Ok(likely)) if Arc::ptr_eq(&owner, &likely.0) => likely,
                (Some(owner), _) => (owner.clone(), owner.session.clone()),
                (None, Ok(likely)) if likely.0.servers.has_to_itself(server) => likely,
                // Unless mecha runs it for a call, it may be that of a session that has ended.
                (None, _) => {
                    self.resolve(self.in_flight.find_task(server, self.scope, &own_id)?)?
                }
            };
        let id = Some(id(&route.0)).filter(|id| *id != own_id);
        let renamed = id.map(|id| {
            tasks::rename(&mut object, &id);
            object.to_raw()
        });
        Ok((route, renamed))
    }

    /// A task's status, or whatever else the only server says.
    fn other_notification(&self, server: &str, method: &str, params: Option<&RawValue>) {
        let Ok(((session, caller), renamed)) = self.route_by_task(server, params) else { return };
        let params = renamed.as_deref().or(params);
        if method == TASK_STATUS {
            if !caller.is_stateless() {
                caller.notify(Priority::Low, method, params);
            }
            return;
        }
        if !session.servers.is_transparent || !hears_all(&session, server) {
            return;
        }
        let Ok(params) = notifications::checked(server, method, params) else { return };
        session.servers.registry.record_unknown("", method);
        if self.in_flight.has_one_client() && caller.client.revision().is_none() {
            // A stateless client has no stream of its own, but on stdio all is one.
            let message = jsonrpc::notification(method, params.as_deref());
            return caller.client.outbox.push(Priority::Low, message);
        }
        caller.notify(Priority::Low, method, params.as_deref());
    }

    /// It may come long after the call, so it is routed by its id and not by the calls in flight.
    fn elicitation_complete(&self, server: &str, method: &str, params: Option<&RawValue>) {
        let (is_alone, sessions) = (self.sessions().len() == 1, self.users_of(server));
        let id = params.and_then(Object::parse).and_then(|it| it.text("elicitationId"));
        let asked = sessions.iter().map(|it| &it.session.client).find(|client| {
            id.as_ref().is_some_and(|id| client.forget_elicitation(server, id))
                || (is_alone && client.supports("elicitation"))
        });
        if let Some(client) = asked {
            client.notify(Priority::Change, method, params);
        }
    }
}

/// A session that may use only tools of a server hears nothing of its logs, prompts or resources.
fn hears_all(session: &Dispatcher, server: &str) -> bool {
    session.servers.registry.may_use_all_of(server)
}

#[async_trait]
impl Host for SessionRouter {
    fn capabilities(&self) -> Object {
        let client = self.only_session().map(|it| it.session.client.clone());
        let declared = client.as_ref().and_then(|client| client.capabilities());
        declared.unwrap_or_else(|| capabilities::generic(client.and_then(|it| it.handshake())))
    }

    fn handshake(&self) -> Option<Object> {
        self.only_session().filter(|it| it.servers.is_transparent)?.session.client.handshake()
    }

    async fn request(&self, server: &str, method: &str, params: Option<&RawValue>) -> Outcome {
        // A session's own server can ask before that session is registered.
        if matches!(self.scope, Scope::Session(_)) && self.sessions().is_empty() {
            return Err(RpcError::method_not_found());
        }
        let ((session, caller), renamed) = self.route_by_task(server, params)?;
        let is_exclusive = session.servers.is_exclusive();
        if is_exclusive && !capabilities::is_known(method) {
            session.servers.registry.record_unknown("", method);
        }
        drop(session);
        let reply =
            caller.relay_request(server, method, renamed.as_deref().or(params), is_exclusive);
        let reply = reply.await.map_err(|error| match error {
            RelayError::Missing(needed) => {
                *lock(&caller.missing) = Some(needed);
                RpcError::method_not_found()
            }
            RelayError::Other(error) => error,
        })?;
        let own_id = renamed.and_then(|_| tasks::id_in(&Object::parse(params?)?));
        let Some((own_id, mut reply)) = own_id.zip(Object::parse(&reply)) else { return Ok(reply) };
        tasks::rename(&mut reply, &own_id);
        Ok(reply.to_raw())
    }

    fn notification(&self, server: &str, method: &str, params: Option<&RawValue>) {
        let object = || params.and_then(Object::parse);
        match method {
            LOG => {
                let route = self.route(server).ok().filter(|(it, _)| hears_all(it, server));
                let Some((session, caller)) = route else { return };
                if session.servers.is_exclusive() && !caller.is_stateless() {
                    caller.notify(Priority::Low, method, params);
                } else if let Some(params) = object() {
                    caller.relay_log((!session.servers.is_transparent).then_some(server), params);
                }
            }
            RESOURCE_UPDATED => {
                let (sessions, Some(params)) = (self.sessions(), object()) else { return };
                for session in sessions.iter().filter(|it| hears_all(it, server)) {
                    session.resource_updated(server, params.clone(), sessions.len() == 1);
                }
            }
            TOOLS_CHANGED | PROMPTS_CHANGED | RESOURCES_CHANGED => {
                for session in self.users_of(server) {
                    if method == TOOLS_CHANGED || hears_all(&session, server) {
                        session.list_changed(method, params);
                    }
                }
            }
            "notifications/elicitation/complete" => {
                self.elicitation_complete(server, method, params)
            }
            _ => self.other_notification(server, method, params),
        }
    }

    fn started(&self, server: &str) {
        self.sessions().iter().for_each(|session| session.tasks.forget(server));
        let (all, server) = (self.users_of(server), server.to_owned());
        tokio::spawn(
            async move { join_all(all.iter().map(|it| it.server_started(&server))).await },
        );
    }
}
