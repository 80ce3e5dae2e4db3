//! One request of a client's, as the way back to whoever waits for it.

use std::sync::{Arc, Mutex};

use mecha::mcp::Object;
use serde_json::value::RawValue;

use crate::client::Client;
use crate::features::Level;
use crate::outbox::{Need, Outbox};
use crate::stateless::{Questions, Terms};
use crate::wire::{self, Outcome};
use crate::{lock, refusal};

pub(crate) const PROGRESS: &str = "notifications/progress";
pub(crate) const PROGRESS_TOKEN: &str = "progressToken";

tokio::task_local! {
    /// The registry puts the interlock's question on the call's own task, without naming the call.
    static CURRENT: Arc<Caller>;
}

pub(crate) struct Caller {
    pub(crate) client: Arc<Client>,
    /// `None` while a stateless call is parked.
    leg: Mutex<Option<Leg>>,
    /// `Some` for a stateless request.
    stateless: Option<Stateless>,
}

/// What each retry of a stateless request brings anew.
struct Leg {
    outbox: Arc<Outbox>,
    progress_token: Option<Box<RawValue>>,
    level: Option<Level>,
}

struct Stateless {
    offer: Mutex<Object>,
    /// `None` where the method has no `input_required` result.
    questions: Option<Questions>,
}

impl Caller {
    /// A request in a session.
    pub(crate) fn in_session(client: Arc<Client>, outbox: Arc<Outbox>, params: &Object) -> Self {
        let leg = Leg { outbox, progress_token: progress_token(params), level: None };
        Self { client, leg: Mutex::new(Some(leg)), stateless: None }
    }

    /// A stateless request, which counts as parked until it is [attached](Self::attach).
    pub(crate) fn stateless(client: Arc<Client>, can_be_asked: bool) -> Self {
        let questions = can_be_asked.then(Questions::default);
        let stateless = Stateless { offer: Mutex::default(), questions };
        Self { client, leg: Mutex::new(None), stateless: Some(stateless) }
    }

    pub(crate) fn attach(&self, outbox: Arc<Outbox>, terms: &Terms, params: &Object) {
        self.stateless.iter().for_each(|own| *lock(&own.offer) = terms.offer.clone());
        let progress_token = progress_token(params);
        *lock(&self.leg) = Some(Leg { outbox, progress_token, level: terms.level });
    }

    pub(crate) fn detach(&self) {
        *lock(&self.leg) = None;
    }

    /// Does `work` on this request's behalf.
    pub(crate) fn scope<F: Future>(self: Arc<Self>, work: F) -> impl Future<Output = F::Output> {
        CURRENT.scope(self, work)
    }

    /// `None` in the gateway's own work, such as renewing a subscription.
    pub(crate) fn current() -> Option<Arc<Self>> {
        CURRENT.try_with(Arc::clone).ok()
    }

    pub(crate) fn is_stateless(&self) -> bool {
        self.stateless.is_some()
    }

    pub(crate) fn is_parked(&self) -> bool {
        lock(&self.leg).is_none()
    }

    pub(crate) fn questions(&self) -> Option<&Questions> {
        self.stateless.as_ref()?.questions.as_ref()
    }

    /// The relayed capabilities that hold for this request.
    pub(crate) fn offer(&self) -> Object {
        match &self.stateless {
            Some(own) => lock(&own.offer).clone(),
            None => self.client.offer().cloned().unwrap_or_default(),
        }
    }

    /// The level that a stateless request asks for.
    pub(crate) fn level(&self) -> Option<Level> {
        lock(&self.leg).as_ref()?.level
    }

    pub(crate) fn wants_progress(&self) -> bool {
        lock(&self.leg).as_ref().is_some_and(|leg| leg.progress_token.is_some())
    }

    /// Passes a server's progress on, under the client's own token.
    pub(crate) fn report(&self, mut report: Object) {
        let token = lock(&self.leg).as_ref().and_then(|leg| leg.progress_token.clone());
        if let Some(token) = token {
            report.set(PROGRESS_TOKEN, &token);
            self.tell(Need::Chatter, PROGRESS, &report.to_raw());
        }
    }

    pub(crate) fn tell(&self, need: Need, method: &str, params: &RawValue) {
        if let Some(outbox) = self.outbox() {
            outbox.push(need, wire::notification(method, Some(params)));
        }
    }

    /// Puts a request to the client, in the way of its era. Dropping the future withdraws it.
    pub(crate) async fn ask(&self, method: &str, params: Object) -> Outcome {
        match (&self.stateless, self.questions()) {
            (None, _) => self.client.ask(self.outbox(), method, &params.to_raw()).await,
            (_, Some(questions)) => questions.ask(method, params).await,
            _ => Err(refusal::internal("the client cannot be asked in this kind of request")),
        }
    }

    fn outbox(&self) -> Option<Arc<Outbox>> {
        lock(&self.leg).as_ref().map(|leg| leg.outbox.clone())
    }
}

fn progress_token(params: &Object) -> Option<Box<RawValue>> {
    params.object("_meta")?.remove(PROGRESS_TOKEN).filter(|token| token.get() != "null")
}
