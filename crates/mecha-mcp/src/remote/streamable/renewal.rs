//! Opening a new session when the server has forgotten ours.

use std::time::Duration;

use mecha_proto::{Object, RequestId};
use tokio::time::Instant;

use super::{Gate, Streamable};
use crate::error::{Failure, HttpFailure};
use crate::remote::carrier::{Desk, Due, Stop};
use crate::remote::errands::Errand;
use crate::remote::message::{self, INITIALIZED, Outgoing};

impl Streamable {
    /// Ends a request without its reply. If that is our own `initialize`, all is over.
    pub(super) fn fail(&mut self, desk: &mut Desk, id: RequestId, due: Due) -> Result<(), Stop> {
        self.flights.remove(&id);
        match due {
            Due::Lost(_, Failure::Http(mut failure)) if self.is_renewal(id) => {
                failure.words = format!("{NOT_RENEWED}: {}", failure.words);
                return Err(Stop::Over(Failure::Http(failure)));
            }
            _ if self.is_renewal(id) => return Err(not_renewed("it refused 'initialize'")),
            due => desk.due.push_back(due),
        }
        Ok(())
    }

    /// Opens a new session. What answers there may be another server, so the epoch ends first,
    /// and no request that was checked against the old tools goes into it.
    pub(super) fn renew(&mut self, desk: &mut Desk) -> Result<(), Stop> {
        tracing::debug!("{}: its session has expired", desk.link().narrator);
        desk.doubt_tools();
        desk.errands.abort(Errand::Listen);
        desk.errands.abort(Errand::Initialized);
        self.session = self.session.successor();
        let id = RequestId::random().map_err(|error| not_renewed(&error.to_string()))?;
        let earlier = self.initialize.as_ref().and_then(|text| message::parse(text.as_bytes()));
        let mut initialize = earlier.unwrap_or_default();
        initialize.set("id", &id.to_string());
        self.send(desk, Outgoing::new(initialize.to_raw().to_string()));
        self.gate = Gate::Renewing(id, Instant::now() + self.startup.min(LONGEST_RENEWAL));
        Ok(())
    }

    pub(super) fn is_renewal(&self, id: RequestId) -> bool {
        matches!(self.gate, Gate::Renewing(own, _) if own == id)
    }

    pub(super) fn renewed(&mut self, desk: &mut Desk, reply: &Object) -> Result<(), Stop> {
        if !self.session.open(reply) {
            return Err(not_renewed("it refused 'initialize', or chose an unknown revision"));
        }
        self.gate = Gate::Open;
        self.send(desk, Outgoing::new(format!(r#"{{"jsonrpc":"2.0","method":"{INITIALIZED}"}}"#)));
        Ok(())
    }
}

/// An `Instant` can always be moved by this.
const LONGEST_RENEWAL: Duration = Duration::from_secs(1 << 30);

const NOT_RENEWED: &str = "its session expired, and no new one could be opened";

pub(super) fn not_renewed(why: &str) -> Stop {
    Stop::Over(Failure::Http(HttpFailure::unreachable(format!("{NOT_RENEWED}: {why}"))))
}
