//! Sending a request to a server on a caller's behalf.

use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use mecha::mcp::{Host, McpError, McpErrorKind, Object, RpcError};
use mecha::registry::{self, Served};
use mecha::tool::{Progress, ToolCtx, async_trait};
use mecha_state::lock;
use serde_json::Value;
use serde_json::value::RawValue;

use super::in_flight::{InFlightTable, RequestKey};
use super::servers::Servers;
use crate::client::{Caller, Priority};
use crate::protocol::capabilities::{self, RelayError};
use crate::protocol::errors::{self, METHOD_NOT_FOUND, URL_REQUIRED};
use crate::protocol::{
    Answer, Outcome, RESULT_TYPE, Result, input_required, json, notifications, tagged,
};
use crate::sync::next_serial;

/// What a feature is handed with each request: the servers, and whom it works for.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub(crate) servers: &'a Servers,
    pub(crate) caller: &'a Arc<Caller>,
}

impl Context<'_> {
    /// Sends the client's request on, and its progress back.
    pub(crate) async fn forward(
        self,
        server: &Served,
        method: &str,
        params: Object,
    ) -> Result<Answer> {
        let may_be_stateless = || server.info.is_stateless() || server.members.len() > 1;
        self.send(&server.name, may_be_stateless, method, params).await
    }

    /// The same, to the only server.
    pub(crate) async fn pass_on(self, method: &str, params: Object) -> Result<Answer> {
        let is_stateless = || self.servers.only_info().is_some_and(|info| info.is_stateless());
        self.send("", is_stateless, method, params).await
    }

    /// Passes the `subscriptions/listen` with this id on to the only server, and its notifications
    /// back. `None` if the registry refuses it as unknown.
    pub(crate) async fn listen(self, id: &RawValue, params: Object) -> Option<Result<Answer>> {
        let mut request = InFlight::forwarding(self);
        request.ctx.timeout = Some(Duration::MAX);
        request.host.subscription.get_or_init(|| (id.to_owned(), self.servers.registry.clone()));
        let ended = tokio::select! {
            ended = self.servers.registry.request("", "subscriptions/listen", params, &request.ctx) => ended,
            () = self.caller.client.disconnected() => Ok(Object::default().to_raw()),
        };
        if ended.as_ref().is_err_and(|error| error.kind() == McpErrorKind::NotFound) {
            return None;
        }
        let retag = |it: Box<RawValue>| tagged(id, Object::parse(&it).unwrap_or_default());
        Some(request.outcome(ended).map(retag).map(Answer::complete))
    }

    async fn send(
        self,
        server: &str,
        may_be_stateless: impl Fn() -> bool,
        method: &str,
        params: Object,
    ) -> Result<Answer> {
        let mut request = InFlight::forwarding(self);
        let result = self.servers.registry.request(server, method, params, &request.ctx).await;
        if let Err(error) = &result
            && error.kind() == McpErrorKind::NotFound
            && self.servers.is_transparent
        {
            return Err(RpcError::new(METHOD_NOT_FOUND, &error.to_string()));
        }
        let result = request.outcome(result)?;
        let may_ask = || {
            let kind = json::Members::of(result.get()).get(RESULT_TYPE).and_then(json::string);
            method == "tasks/get" || kind.is_some_and(|kind| kind != "complete")
        };
        if request.ctx.relays_input && may_be_stateless() && may_ask() {
            return request.relay_inputs(&result);
        }
        Ok(Answer::complete(result))
    }
}

/// One request to a server. It is in the [`InFlightTable`] from when it is sent until this drops.
pub(crate) struct InFlight {
    pub(crate) ctx: ToolCtx,
    host: Arc<RequestHost>,
    is_finished: bool,
}

/// A stateless server's requests come to the host of their call, and so are never ambiguous.
struct RequestHost {
    key: RequestKey,
    caller: Arc<Caller>,
    table: Arc<InFlightTable>,
    server: Mutex<Option<String>>,
    is_transparent: bool,
    /// The client's id for the request, if that is a `subscriptions/listen`, and the session, whose
    /// permissions may be narrowed while that lasts.
    subscription: OnceLock<(Box<RawValue>, registry::Session)>,
}

impl InFlight {
    pub(crate) fn new(Context { servers, caller }: Context<'_>) -> Self {
        *lock(&caller.missing) = None;
        let host = Arc::new(RequestHost {
            key: (servers.key, next_serial()),
            caller: caller.clone(),
            table: servers.in_flight.clone(),
            server: Mutex::default(),
            is_transparent: servers.is_transparent,
            subscription: OnceLock::new(),
        });
        // Work for the session itself, such as a listener's subscription, is not tracked.
        let tracked = (caller.is_stateless() || caller.is_attached()).then(|| host.clone() as _);
        let ctx = ToolCtx { host: tracked, skips_content: true, ..Default::default() };
        Self { ctx, host, is_finished: false }
    }

    /// For the client's request itself, whose progress and `input_required` results it gets.
    pub(crate) fn forwarding(cx: Context<'_>) -> Self {
        let mut request = Self::new(cx);
        request.ctx.relays_input = cx.caller.is_stateless();
        request.ctx.relays_unknown = cx.servers.is_transparent;
        request.ctx.adds_notices = true;
        if cx.caller.wants_progress() {
            let caller = cx.caller.clone();
            request.ctx.progress = Some(Arc::new(move |progress: Progress| {
                if let Ok(params) = serde_json::from_str(&progress.raw) {
                    caller.relay_progress(params);
                }
            }));
        }
        request
    }

    /// The label of the server that the request went to.
    pub(crate) fn server(&self) -> String {
        lock(&self.host.server).clone().unwrap_or_default()
    }

    /// Notes how the request ended. After a timeout, the server may still be working on it.
    pub(crate) fn finish<T>(&mut self, result: &Result<T, McpError>) {
        self.is_finished = !result.as_ref().is_err_and(|it| it.kind() == McpErrorKind::Timeout);
    }

    /// The same, and turns a failure into the client's error.
    pub(crate) fn outcome<T>(&mut self, result: Result<T, McpError>) -> Result<T> {
        self.finish(&result);
        result.map_err(|error| match self.missing_capabilities() {
            Some(it) if error.kind() == McpErrorKind::Rejected => errors::missing_capability(&it),
            _ if error.code() == Some(URL_REQUIRED) => {
                let (server, client) = (self.server(), &self.host.caller.client);
                let remember = |id| client.remember_elicitation(&server, id);
                capabilities::attribute_in(&server, &errors::upstream(&error), remember)
            }
            _ => errors::upstream(&error),
        })
    }

    /// What a stateless client would have had to declare for the server's request.
    pub(crate) fn missing_capabilities(&self) -> Option<Value> {
        let caller = &self.host.caller;
        lock(&caller.missing).clone().filter(|_| caller.is_stateless())
    }

    /// A stateless server's result that may ask for input, once its requests are checked.
    pub(crate) fn relay_inputs(&self, result: &RawValue) -> Result<Answer> {
        let RequestHost { caller, is_transparent, .. } = &*self.host;
        let offered = (!is_transparent).then(|| caller.capabilities());
        let result = Object::parse(result).ok_or_else(|| errors::not_an_object("result"))?;
        input_required::relayed(offered.as_ref(), &self.server(), result, caller.inputs.is_some())
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        if let Some(server) = lock(&self.host.server).take() {
            self.host.table.remove(&server, self.host.key, !self.is_finished);
        }
    }
}

#[async_trait]
impl Host for RequestHost {
    fn capabilities(&self) -> Object {
        self.caller.capabilities()
    }

    fn handshake(&self) -> Option<Object> {
        self.is_transparent.then(|| self.caller.handshake())?
    }

    async fn request(&self, server: &str, method: &str, params: Option<&RawValue>) -> Outcome {
        self.caller.relay_request(server, method, params, false).await.map_err(
            |error| match error {
                RelayError::Missing(needed) => errors::missing_capability(&needed),
                RelayError::Other(error) => error,
            },
        )
    }

    async fn choose(&self, question: &str, choices: &[&str]) -> Option<String> {
        let answer = serde_json::json!({"type": "string", "title": "Allow", "enum": choices});
        let form = serde_json::json!({"properties": {"allow": answer}, "required": ["allow"]});
        self.caller.ask("mecha", question, form).await?.object("content")?.text("allow")
    }

    fn notification(&self, server: &str, method: &str, params: Option<&RawValue>) {
        if let Some((id, session)) = self.subscription.get()
            && session.may_use_all_of(server)
            && let Ok(Some(params)) = notifications::checked(server, method, params)
        {
            let params = tagged(id, Object::parse(&params).unwrap_or_default());
            self.caller.notify(Priority::Low, method, Some(&params));
        }
    }

    fn sending(&self, server: &str) {
        if let Some(last) = lock(&self.server).replace(server.to_owned()) {
            self.table.remove(&last, self.key, false);
        }
        self.table.insert(server, self.key, self.caller.clone());
    }

    fn task_created(&self, server: &str, id: &str) {
        self.table.insert_task(server, self.key, id);
    }
}
