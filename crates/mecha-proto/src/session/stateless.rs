//! What a stateless revision adds to a session: subscriptions, and listings that grow old.

use serde_json::value::RawValue;

use super::{Event, Session};
use crate::{Fault, Object, Request, RequestId, json, meta, outgoing};

/// Notifications of the earlier revisions that a stateless server does not know.
pub(super) const REMOVED: [&str; 4] = [
    "notifications/initialized",
    "notifications/progress",
    "notifications/roots/list_changed",
    "notifications/tasks/status",
];

impl Session {
    /// The server has turned out to be stateless. It may send no request, so none is answered.
    pub fn discovered(&mut self) {
        self.stateless = true;
    }

    /// Opens a subscription, which has no deadline and takes no place in flight. It is
    /// [`Acknowledged`](Event::Acknowledged), and is [`Done`](Event::Done) if the server ends it.
    pub fn listen(&mut self, id: RequestId, request: Request) {
        let line = request.encode(id);
        if line.len() > self.limits.message_bytes {
            return self.events.push_back(Event::Done(id, Err(self.size_fault())));
        }
        let position = self.outbox.push_request(id, line);
        self.subscriptions.insert(id, position);
    }

    /// The last listing has grown old, and a new request that was checked against it is stale.
    /// Unlike a change, this lets what has begun go on.
    pub fn outdate(&mut self) {
        self.epoch += 1;
        self.events.push_back(Event::ToolsChanged);
    }

    /// Ends a subscription, if `id` is one, and tells the server if that has been sent.
    pub(super) fn unsubscribe(&mut self, id: RequestId) {
        if self.subscriptions.remove(&id).is_some_and(|position| !self.outbox.withdraw(position)) {
            self.outbox.push_one_way(outgoing::cancelled(id, "no longer wanted"));
        }
    }

    /// Passes a notification on as an older server would have sent it.
    pub(super) fn handle_stateless(
        &mut self,
        method: &str,
        params: Option<&RawValue>,
    ) -> Option<()> {
        let [tags, filter, request] =
            json::lenient(params, ["_meta", "notifications", "requestId"]);
        let [tag] = json::lenient(tags, [meta::SUBSCRIPTION_ID]);
        let open = |id| RequestId::parse(id).filter(|id| self.subscriptions.contains_key(id));
        let sent = tag.and_then(RequestId::parse).filter(|id| self.was_sent(id));
        let event = match (method, tag) {
            _ if let Some(id) = sent => {
                Event::Subscribed(id, method.to_owned(), Object::parse(params?)?)
            }
            ("notifications/cancelled", _) => {
                let id = open(request?)?;
                self.subscriptions.remove(&id);
                Event::Done(id, Err(Fault::Malformed("a cancellation in place of a result")))
            }
            ("notifications/subscriptions/acknowledged", _) => {
                Event::Acknowledged(open(tag?)?, filter.and_then(Object::parse).unwrap_or_default())
            }
            _ if !self.relays => return None,
            (_, Some(tag)) => {
                open(tag)?;
                let params = meta::stripped(Object::parse(params?)?);
                Event::Notification(method.to_owned(), Some(params.to_raw()))
            }
            (_, None) => Event::Notification(method.to_owned(), params.map(RawValue::to_owned)),
        };
        self.events.push_back(event);
        Some(())
    }
}
