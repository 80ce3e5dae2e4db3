//! Opening a new session when the server has forgotten ours.

use std::time::Duration;

use mecha_proto::{Object, RequestId};
use tokio::time::Instant;

use super::{SendState, Streamable};
use crate::error::{Failure, HttpError};
use crate::remote::message::{self, INITIALIZED, Outgoing};
use crate::remote::pending::RequestKey;
use crate::remote::transport::{Delivery, HttpState, Stop};

impl Streamable {
    /// Ends a request without its reply. If that is our own `initialize`, the connection ends.
    pub(super) fn fail(
        &mut self,
        http: &mut HttpState,
        id: RequestId,
        delivery: Delivery,
    ) -> Result<(), Stop> {
        self.in_flight.remove(&id);
        match delivery {
            Delivery::Lost(_, Failure::Http(mut failure)) if self.is_renewal(id) => {
                failure.message = format!("{NOT_RENEWED}: {}", failure.message);
                return Err(Stop::Over(Failure::Http(failure)));
            }
            _ if self.is_renewal(id) => return Err(not_renewed("it refused 'initialize'")),
            delivery => http.deliveries.push_back(delivery),
        }
        Ok(())
    }

    /// Opens a new session. What answers there may be another server, so the epoch ends first,
    /// and no request that was checked against the old tools goes into it.
    pub(super) fn renew(&mut self, http: &mut HttpState) -> Result<(), Stop> {
        tracing::debug!("{}: its session has expired", http.origin().formatter);
        http.invalidate_tools();
        http.requests.abort(RequestKey::Listen);
        http.requests.abort(RequestKey::Initialized);
        self.session = self.session.successor();
        let id = RequestId::fresh();
        let earlier = self.initialize.as_ref().and_then(|text| message::parse(text.as_bytes()));
        let mut initialize = earlier.unwrap_or_default();
        initialize.set("id", &id);
        self.send(http, Outgoing::new(initialize.to_raw().to_string()));
        self.send_state =
            SendState::Renewing(id, Instant::now() + self.startup.min(MAX_RENEWAL_TIMEOUT));
        Ok(())
    }

    pub(super) fn is_renewal(&self, id: RequestId) -> bool {
        matches!(self.send_state, SendState::Renewing(own, _) if own == id)
    }

    pub(super) fn renewed(&mut self, http: &mut HttpState, reply: &Object) -> Result<(), Stop> {
        if !self.session.open(reply) {
            return Err(not_renewed("it refused 'initialize', or chose an unknown revision"));
        }
        self.send_state = SendState::Open;
        self.send(http, Outgoing::new(format!(r#"{{"jsonrpc":"2.0","method":"{INITIALIZED}"}}"#)));
        Ok(())
    }
}

/// An `Instant` can always be moved by this.
const MAX_RENEWAL_TIMEOUT: Duration = Duration::from_secs(1 << 30);

const NOT_RENEWED: &str = "its session expired, and no new one could be opened";

pub(super) fn not_renewed(why: &str) -> Stop {
    Stop::Over(Failure::Http(HttpError::unreachable(format!("{NOT_RENEWED}: {why}"))))
}
