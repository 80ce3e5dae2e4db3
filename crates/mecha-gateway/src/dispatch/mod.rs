//! One session's table of methods: which feature takes each request and each notification.

mod suspended;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use mecha::config::Permissions;
use mecha::mcp::{Object, RpcError};
use serde_json::value::RawValue;
use tokio::sync::Notify;

use self::suspended::{Call, RequestIdentity, SuspendedCalls};
use crate::client::{CURRENT, Caller, Outbox, PROGRESS, PROGRESS_TOKEN};
use crate::features::changes::{
    Changes, PROMPTS_CHANGED, RESOURCES_CHANGED, TOOLS_CHANGED, has_unknown_filter,
};
use crate::features::logging::{Logging, SET_LEVEL};
use crate::features::prompts::Prompts;
use crate::features::resources::{READ, Resources};
use crate::features::subscriptions::{
    AllSubscriptions, SUBSCRIBE, Subscriber, Subscriptions, UNSUBSCRIBE,
};
use crate::features::tasks::{self, Tasks};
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
    pub(crate) tasks: Tasks,
    suspended: SuspendedCalls<Call>,
    has_started_server: AtomicBool,
}

impl Dispatcher {
    pub(crate) fn new(
        servers: Arc<Servers>,
        session: Arc<Caller>,
        all: &Arc<AllSubscriptions>,
    ) -> Self {
        let resources = Arc::new(Resources::default());
        let subscriptions = Subscriptions::new(servers.clone(), resources.clone(), all);
        let (prompts, changes, logging, tasks, suspended, has_started_server) = Default::default();
        Self {
            servers,
            session,
            prompts,
            resources,
            subscriptions,
            changes,
            logging,
            tasks,
            suspended,
            has_started_server,
        }
    }

    fn session_context(&self) -> Context<'_> {
        Context { servers: &self.servers, caller: &self.session }
    }

    pub(crate) async fn initialize(&self, follows_stateless: bool) -> Result<Answer> {
        let Self { servers, session, tasks, .. } = self;
        handshake::initialize(servers, &session.client, tasks, follows_stateless).await
    }

    /// Keeps what a client's first stateless request says of it, for servers that have no other.
    pub(crate) fn introduce(&self, meta: &RequestMeta) {
        let client = &self.session.client;
        if self.servers.is_exclusive() {
            client.introduce(meta.handshake.clone());
        } else if !self.servers.is_transparent {
            let mut relayed = Object::default();
            relayed.set("capabilities", &meta.capabilities);
            client.introduce(Some(relayed));
        }
    }

    pub(crate) async fn request(
        &self,
        caller: Arc<Caller>,
        method: &str,
        params: Object,
    ) -> Result<Answer> {
        let cx = Context { servers: &self.servers, caller: &caller };
        match method {
            "tools/call" => {
                let call = tools::call(cx, &self.resources, &self.tasks, params);
                CURRENT.scope(caller.clone(), call).await
            }
            // Boxed, so that a call's future is not as large as that of every other method.
            _ => CURRENT.scope(caller.clone(), Box::pin(self.other(cx, method, params))).await,
        }
    }

    async fn other(&self, cx: Context<'_>, method: &str, params: Object) -> Result<Answer> {
        let Self { resources, subscriptions, changes, tasks, .. } = self;
        match method {
            "tools/list" => changes.watch(TOOLS_CHANGED),
            "prompts/list" => changes.watch(PROMPTS_CHANGED),
            "resources/list" | "resources/templates/list" => changes.watch(RESOURCES_CHANGED),
            _ => {}
        }
        let routes_tasks = !cx.servers.is_exclusive();
        match method {
            "tools/list" => match cx.servers.only() {
                Some(only) => tools::list_page(cx, only, params).await,
                None => self.merged(cx, method, params).await,
            },
            READ => resources.read(cx, params).await,
            SUBSCRIBE => subscriptions.subscribe(cx, Subscriber::Session, params).await,
            UNSUBSCRIBE => subscriptions.unsubscribe(cx, params).await,
            SET_LEVEL => self.logging.set_level(cx, &params).await,
            tasks::LIST if routes_tasks && tasks.are_offered(cx.servers) => tasks.list(cx).await,
            _ if routes_tasks && tasks::BY_ID.contains(&method) => {
                tasks.request(cx, method, params).await
            }
            // It could reach the tasks of other sessions.
            _ if routes_tasks && tasks::is_about(method) => Err(RpcError::method_not_found()),
            _ if cx.servers.is_transparent => cx.pass_on(method, params).await,
            _ => self.merged(cx, method, params).await,
        }
    }

    /// The methods that are routed or merged among several servers, and that one gets as they are.
    async fn merged(&self, cx: Context<'_>, method: &str, params: Object) -> Result<Answer> {
        let Self { prompts, resources, .. } = self;
        match method {
            "tools/list" | "prompts/list" | "resources/list" | "resources/templates/list"
                if params.text("cursor").is_some_and(|cursor| !cursor.is_empty()) =>
            {
                Err(errors::invalid_params("no such cursor: every list comes in one page"))
            }
            "tools/list" => tools::list(cx).await,
            "prompts/list" => prompts.list(cx).await,
            "resources/list" => resources.list(cx).await,
            "resources/templates/list" => resources.list_templates(cx).await,
            "prompts/get" => prompts.get(cx, resources, params).await,
            "completion/complete" => completions::complete(cx, prompts, resources, params).await,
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
            "server/discover" => return Box::pin(handshake::discover(&self.servers)).await,
            "subscriptions/listen" => {
                if has_unknown_filter(&params) && self.has_stateless_server_to_itself().await {
                    let caller = Caller::new(self.session.client.clone(), Era::Stateless, false);
                    caller.attach(outbox.clone(), meta, &params);
                    let listen = Context { caller: &caller, ..cx }.listen(id, params.clone());
                    if let Some(ended) = CURRENT.scope(caller.clone(), Box::pin(listen)).await {
                        return ended;
                    }
                }
                let listen = self.changes.listen(cx, &self.subscriptions, id, &params, outbox);
                return Box::pin(listen).await;
            }
            "ping" | SET_LEVEL | SUBSCRIBE | UNSUBSCRIBE => {
                return Err(RpcError::method_not_found());
            }
            _ if meta.log_level.is_some() => Box::pin(self.logging.enable_per_request(cx)).await,
            _ => {}
        }
        // That is how a client in a session asks for a task. This one could not follow it up.
        if method == "tools/call" && !self.servers.only_info().is_some_and(|it| it.is_stateless()) {
            params.remove("task");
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

    async fn has_stateless_server_to_itself(&self) -> bool {
        let Some(only) = self.servers.only().filter(|_| self.servers.is_exclusive()) else {
            return false;
        };
        Box::pin(only.connect()).await.is_ok_and(|info| info.is_stateless())
    }

    /// Takes a notification of the client's, and says whether it is a known one.
    pub(crate) fn notification(&self, method: &str, params: Option<&RawValue>) -> bool {
        let (client, registry) = (&self.session.client, &self.servers.registry);
        match method {
            "notifications/initialized" => {}
            "notifications/roots/list_changed" if client.supports("roots") => {
                registry.notify(method, params);
            }
            PROGRESS => {
                if let Some(mut params) = params.and_then(Object::parse)
                    && let Some(ours) = params.text(PROGRESS_TOKEN)
                    && let Some((server, theirs)) = client.progress_target(&ours)
                {
                    params.set(PROGRESS_TOKEN, &theirs);
                    registry.notify_one(&server, PROGRESS, Some(&params.to_raw()));
                }
            }
            _ => return false,
        }
        true
    }

    /// Sends the only server a notification that is not known, unless the registry refuses it.
    pub(crate) async fn pass_on_notification(&self, method: &str, params: Option<&RawValue>) {
        if let Err(error) = self.servers.registry.notify_unknown("", method, params).await {
            tracing::warn!("a notification was dropped: {error}");
        }
    }

    /// Takes a server's own notification that a list has changed.
    pub(crate) fn list_changed(&self, notification: &str, params: Option<&RawValue>) {
        if notification == RESOURCES_CHANGED {
            self.resources.invalidate();
        }
        let (client, params) =
            (&self.session.client, params.filter(|_| self.servers.is_transparent));
        self.changes.list_changed(client, notification, params, self.servers.is_exclusive());
    }

    /// Sets what the session may use from now on, and tells its client if that is a change.
    pub(crate) fn restrict(&self, permissions: Permissions) {
        if self.servers.registry.restrict(permissions) {
            self.servers.may_have_changed();
            self.servers.invalidate();
            self.prompts.forget_routes();
            self.resources.forget_routes();
            self.all_changed();
        }
    }

    fn all_changed(&self) {
        self.resources.invalidate();
        for notification in [TOOLS_CHANGED, PROMPTS_CHANGED, RESOURCES_CHANGED] {
            self.changes.list_changed(&self.session.client, notification, None, false);
        }
    }

    pub(crate) fn resource_updated(&self, server: &str, params: Object, is_alone: bool) {
        let uri = params.text("uri").unwrap_or_default();
        let mut subscribers = self.subscriptions.subscribers(server, &uri, is_alone);
        subscribers.extend(self.servers.is_exclusive().then_some(Subscriber::Session));
        self.changes.resource_updated(&self.session.client, subscribers, params);
    }

    /// Gives a server that has just started the client's log level and subscriptions.
    pub(crate) async fn server_started(&self, label: &str) {
        if self.has_started_server.swap(true, Ordering::Relaxed) && self.servers.is_exclusive() {
            self.all_changed();
        }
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
                    if !self.servers.may_have_changed() {
                        continue;
                    }
                    self.servers.invalidate();
                    // While a server of its own runs, the client hears of changes from that.
                    if !(self.servers.is_exclusive() && self.servers.is_only_running()) {
                        self.all_changed();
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
            tokio::join!(self.subscriptions.end_unused(), self.tasks.cancel_all(&self.servers));
            self.servers.registry.close().await;
        }
    }
}
