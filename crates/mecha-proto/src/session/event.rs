//! A session's events.

use serde_json::value::RawValue;

use crate::{Fault, JsonText, Object, Progress, RequestId};

/// What a [`Session`](super::Session) reports to its driver.
#[derive(Debug)]
pub enum Event {
    /// A request has ended. This comes once for each that was not cancelled.
    Done(RequestId, Result<JsonText, Fault>),
    /// An open request has made progress.
    Progress(RequestId, Progress),
    /// The server's tools have changed, or may have.
    ToolsChanged,
    /// The server has taken a subscription, for this part of its filter.
    Acknowledged(RequestId, Object),
    /// The server asks something, which takes an [`answer`](super::Session::answer).
    Request {
        /// Its id.
        id: Box<RawValue>,
        /// Its method.
        method: String,
        /// Its parameters.
        params: Option<Box<RawValue>>,
    },
    /// A notification, by method and parameters, that names an open request as its subscription.
    Subscribed(RequestId, String, Object),
    /// The server tells something else, by method and parameters.
    Notification(String, Option<Box<RawValue>>),
}
