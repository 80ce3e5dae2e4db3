//! One session's table of methods: which feature takes each request and each notification.

mod suspended;

use std::sync::Arc;

use mecha::mcp::{Object, RpcError};
use serde_json::value::RawValue;
use tokio::sync::Notify;

use self::suspended::{Call, RequestIdentity, SuspendedCalls};
use crate::client::{CURRENT, Caller, Outbox, PROGRESS, PROGRESS_TOKEN};
use crate::features::changes::{Changes, PROMPTS_CHANGED, RESOURCES_CHANGED, TOOLS_CHANGED};
use crate::features::logging::{Logging, SET_LEVEL};
use crate::features::prompts::Prompts;
use crate::features::resources::Resources;
use crate::features::subscriptions::{
    AllSubscriptions, SUBSCRIBE, Subscriber, Subscriptions, UNSUBSCRIBE,
};
use crate::features::{completions, handshake, tools};
use crate::protocol::{Answer, Era, RequestMeta, Result, errors, input_required};
use crate::upstream::{Context, Servers};

/// The features of one session, or of the stateless requests with one credential.
pub(crate) struct Dispatcher {
    pub(crate) servers: Arc<Servers>,
    /// The caller of what belongs to the session, and to no request.
    pub(crate) session: Arc<Caller>,
    prompts: Prompts,
    resources: Arc<Resources>,
    subscriptions: Arc<Subscriptions>,
    changes: Changes,
    logging: Logging,
    suspended: SuspendedCalls<Call>,
}

impl Dispatcher {
    pub(crate) fn new(
        servers: Arc<Servers>,
        session: Arc<Caller>,
        all: &Arc<AllSubscriptions>,
    ) -> Self {
        let resources = Arc::new(Resources::default());
        let subscriptions = Subscriptions::new(servers.clone(), resources.clone(), all);
        let (prompts, changes, logging, suspended) = Default::default();
        Self { servers, session, prompts, resources, subscriptions, changes, logging, suspended }
    }

    fn session_context(&self) -> Context<'_> {
        Context { servers: &self.servers, caller: &self.session }
    }

    pub(crate) async fn request(
        &self,
        caller: Arc<Caller>,
        method: &str,
        mut params: Object,
    ) -> Result<Answer> {
        // Tasks are not declared, and the protocol then has such a request run as a plain one.
        params.remove("task");
        let cx = Context { servers: &self.servers, caller: &caller };
        match method {
            "tools/call" => {
                CURRENT.scope(caller.clone(), tools::call(cx, &self.resources, params)).await
            }
            // Boxed, so that a call's future is not as large as that of every other method.
            _ => CURRENT.scope(caller.clone(), Box::pin(self.other(cx, method, params))).await,
        }
    }

    async fn other(&self, cx: Context<'_>, method: &str, params: Object) -> Result<Answer> {
        let Self { prompts, resources, subscriptions, changes, .. } = self;
        match method {
            "tools/list" | "prompts/list" | "resources/list" | "resources/templates/list"
                if params.text("cursor").is_some_and(|cursor| !cursor.is_empty()) =>
            {
                Err(errors::invalid_params("no such cursor: every list comes in one page"))
            }
            "tools/list" => {
                // Watched afterwards, since the result already has what changed while it was made.
                let answer = tools::list(cx).await;
                changes.watch(TOOLS_CHANGED);
                answer
            }
            "prompts/list" => {
                changes.watch(PROMPTS_CHANGED);
                prompts.list(cx).await
            }
            "resources/list" => {
                changes.watch(RESOURCES_CHANGED);
                resources.list(cx).await
            }
            "resources/templates/list" => {
                changes.watch(RESOURCES_CHANGED);
                resources.list_templates(cx).await
            }
            "prompts/get" => prompts.get(cx, resources, params).await,
            "resources/read" => resources.read(cx, params).await,
            "completion/complete" => completions::complete(cx, prompts, resources, params).await,
            SUBSCRIBE => subscriptions.subscribe(cx, Subscriber::Session, params).await,
            UNSUBSCRIBE => subscriptions.unsubscribe(&params).await,
            SET_LEVEL => self.logging.set_level(cx, &params).await,
            _ => Err(RpcError::method_not_found()),
        }
    }

    /// Answers a stateless request. What precedes its reply goes to `outbox`.
    pub(crate) async fn stateless_request(
        self: &Arc<Self>,
        id: &RawValue,
        method: &str,
        mut params: Object,
        meta: RequestMeta,
        outbox: Arc<Outbox>,
    ) -> Result<Answer> {
        let cx = self.session_context();
        match method {
            "server/discover" => {
                return Ok(Box::pin(handshake::discover(self.servers.clone())).await);
            }
            "subscriptions/listen" => {
                let listen = self.changes.listen(cx, &self.subscriptions, id, &params, outbox);
                return Box::pin(listen).await;
            }
            SET_LEVEL | SUBSCRIBE | UNSUBSCRIBE => return Err(RpcError::method_not_found()),
            _ if meta.log_level.is_some() => Box::pin(self.logging.enable_per_request(cx)).await,
            _ => {}
        }
        let takes_input = matches!(method, "tools/call" | "prompts/get" | "resources/read");
        let identity = RequestIdentity::new(method, &params);
        let retried = if takes_input { input_required::take_call_id(&mut params)? } else { None };
        if let Some(call_id) = retried {
            let (first, call) = self.suspended.resume(&call_id, &identity)?;
            call.caller.attach(outbox, meta, &params);
            if let Some(inputs) = &call.caller.inputs {
                inputs.respond(&params.object("inputResponses").unwrap_or_default());
            }
            return self.suspended.run(first, call).await;
        }
        let caller = Caller::new(self.session.client.clone(), Era::Stateless, takes_input);
        caller.attach(outbox, meta, &params);
        let (this, its_caller, method) = (self.clone(), caller.clone(), method.to_owned());
        let work = async move { this.request(its_caller, &method, params).await };
        self.suspended.run(identity, Call::new(caller, work)).await
    }

    /// Takes a notification of the client's.
    pub(crate) fn notification(&self, method: &str, params: Option<&RawValue>) {
        let (client, registry) = (&self.session.client, &self.servers.registry);
        if method == "notifications/roots/list_changed" && client.supports("roots") {
            registry.notify(method, params);
        } else if method == PROGRESS
            && let Some(mut params) = params.and_then(Object::parse)
            && let Some(ours) = params.text(PROGRESS_TOKEN)
            && let Some((server, theirs)) = client.progress_target(&ours)
        {
            params.set(PROGRESS_TOKEN, &theirs);
            registry.notify_one(&server, PROGRESS, Some(&params.to_raw()));
        }
    }

    pub(crate) fn list_changed(&self, notification: &str) {
        if notification == RESOURCES_CHANGED {
            self.resources.invalidate();
        }
        self.changes.list_changed(&self.session.client, notification);
    }

    pub(crate) fn resource_updated(&self, server: &str, params: Object, is_alone: bool) {
        let uri = params.text("uri").unwrap_or_default();
        let subscribers = self.subscriptions.subscribers(server, &uri, is_alone);
        self.changes.resource_updated(&self.session.client, subscribers, params);
    }

    /// Gives a server that has just started the client's log level and subscriptions.
    pub(crate) async fn server_started(&self, label: &str) {
        let cx = self.session_context();
        tokio::join!(self.logging.restore(cx, label), self.subscriptions.restore(cx.caller, label));
    }

    /// Fails everything that waits for the client.
    pub(crate) fn disconnect(&self) {
        self.session.client.disconnect();
        self.suspended.close();
    }

    /// The session's background task. It announces the registry's changes and ends unused
    /// subscriptions until the session is `closed`, and then cleans up.
    pub(crate) fn run(self: Arc<Self>, closed: Arc<Notify>) -> impl Future<Output = ()> {
        let mut registry = self.servers.registry.changes();
        async move {
            let announce = async {
                loop {
                    registry.changed().await;
                    self.servers.invalidate();
                    for notification in [TOOLS_CHANGED, PROMPTS_CHANGED, RESOURCES_CHANGED] {
                        self.list_changed(notification);
                    }
                }
            };
            let unsubscribe = async {
                loop {
                    tokio::select! {
                        () = self.subscriptions.released.notified() => {}
                        () = closed.notified() => return,
                    }
                    self.subscriptions.end_unused().await;
                }
            };
            tokio::select! {
                () = announce => {}
                () = unsubscribe => {}
            }
            self.subscriptions.release(|_| true);
            self.subscriptions.end_unused().await;
            self.servers.registry.close().await;
        }
    }
}
