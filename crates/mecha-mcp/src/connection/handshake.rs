//! Finds out whether a server is stateless or needs `initialize`, and opens the connection.

use std::time::Duration;

use mecha_config::Protocol;
use mecha_proto::{Envelope, Fault, Request, RequestId, Revision, ServerInfo, Timeouts};
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout};

use super::driver::Driver;
use super::{CLOSED, Caller, Outcome};
use crate::error::{Failure, Operation};
use crate::offer::Offer;
use crate::transport::Transport;

/// How long a server on a stream gets for `server/discover`, where that is only a guess.
const GUESS_TIMEOUT: Duration = Duration::from_secs(10);

/// How long a server that has just answered gets for a reply that it may never send.
const GRACE: Duration = Duration::from_secs(3);

/// The time that all of a start may take.
#[derive(Clone, Copy)]
pub(crate) struct Startup {
    pub(crate) began: Instant,
    pub(crate) allowed: Duration,
}

impl Startup {
    /// What is left of it, up to [`GRACE`].
    fn grace(self) -> Self {
        let left = self.allowed.saturating_sub(self.began.elapsed());
        Self { began: Instant::now(), allowed: left.min(GRACE) }
    }
}

impl<T: Transport> Driver<T> {
    pub(super) async fn handshake(
        &mut self,
        protocol: Protocol,
        time: Startup,
    ) -> Result<ServerInfo, Failure> {
        let (offer, is_http) =
            (Offer::of(self.relay.host()), self.transport.is_request_per_message());
        if self.relay.host().is_some() {
            self.session.relay();
        }
        let info = match protocol {
            Protocol::Legacy => self.initialize(&offer, time).await,
            Protocol::Modern => self.discover(&offer, time).await,
            // A server that speaks both eras is to have that of a proxy's client.
            _ if !is_http && offer.is_stateless() == Some(true) => {
                let allowed = time.allowed.min(GUESS_TIMEOUT);
                match self.discover(&offer, Startup { allowed, ..time }).await {
                    Err(it) if suggests_legacy_server(&it) => self.initialize(&offer, time).await,
                    outcome => outcome,
                }
            }
            _ if is_http && offer.is_stateless() != Some(false) => {
                self.discover_first(&offer, time).await
            }
            // Older servers on a stream hang or exit at a first method that they do not know.
            _ => self.initialize_first(&offer, time).await,
        }?;
        match info.revision.clone().filter(Revision::is_stateless) {
            Some(revision) => self.listen(&info, offer.opening_envelope(revision), time).await?,
            None => self.session.initialized(),
        }
        self.transport.started();
        Ok(info)
    }

    async fn initialize_first(
        &mut self,
        offer: &Offer,
        time: Startup,
    ) -> Result<ServerInfo, Failure> {
        let (refusal, time) = match self.initialize(offer, time).await {
            Err(refusal @ Failure::Fault(Fault::Rejected { code, .. })) => match code {
                Fault::METHOD_NOT_FOUND | Fault::UNSUPPORTED_REVISION => (refusal, time),
                _ => (refusal, time.grace()),
            },
            Err(Failure::Http(refusal)) if refusal.is_refusal() => (Failure::Http(refusal), time),
            outcome => return outcome,
        };
        self.discover(offer, time).await.map_err(|failure| match &failure {
            Failure::Fault(fault) if fault.is_of_a_stateless_server() => failure,
            _ => {
                self.start_operation = Operation::Initialize;
                refusal
            }
        })
    }

    async fn discover_first(
        &mut self,
        offer: &Offer,
        time: Startup,
    ) -> Result<ServerInfo, Failure> {
        match self.discover(offer, time).await {
            // A stateless server that was only slow refuses `initialize`, and is asked again.
            Err(Failure::Http(failure)) if failure.is_silence() => {
                self.initialize_first(offer, time).await
            }
            Err(failure) if suggests_legacy_server(&failure) => self.initialize(offer, time).await,
            outcome => outcome,
        }
    }

    async fn initialize(&mut self, offer: &Offer, time: Startup) -> Result<ServerInfo, Failure> {
        self.start_operation = Operation::Initialize;
        let request = offer.initialize();
        let info = mecha_proto::parse_server_info(self.negotiate(request, time).await?.into_raw())?;
        match info.is_stateless() {
            true => Err(Fault::Malformed("the result of 'server/discover'").into()),
            false => Ok(info),
        }
    }

    /// Sends `initialize`. Some servers refuse every revision but their own, rather than choose it,
    /// so they are offered others. If that fails too, the first refusal says why.
    async fn negotiate(&mut self, request: Request, time: Startup) -> Outcome {
        let first = self.send_and_wait(request.clone(), time).await;
        let Err(Failure::Fault(refusal)) = &first else { return first };
        let (mut others, offered) = (refusal.revisions_to_offer(), request.offered_revision());
        others.retain(|other| Some(other.as_str()) != offered.as_deref());
        for revision in others {
            match self.send_and_wait(request.clone().offering(&revision), time.grace()).await {
                Ok(result) => return Ok(result),
                Err(Failure::Fault(Fault::Rejected { .. })) => {}
                Err(_) => break,
            }
        }
        first
    }

    /// Asks in the newest stateless revision, and once more in one that a refusal names.
    async fn discover(&mut self, offer: &Offer, time: Startup) -> Result<ServerInfo, Failure> {
        self.start_operation = Operation::Discover;
        let request = |revision| Request::discover().enveloped(&offer.opening_envelope(revision));
        let [.., newest] = mecha_proto::revision::STATELESS;
        let mut outcome = self.send_and_wait(request(newest), time).await;
        if let Err(Failure::Fault(fault)) = &outcome
            && let Some(supported) = fault.supported_revisions()
        {
            outcome = self
                .send_and_wait(request(mecha_proto::revision::choose_stateless(supported)?), time)
                .await;
        }
        let info = mecha_proto::parse_server_info(outcome?.into_raw())?;
        match info.is_stateless() {
            true => Ok(info),
            false => Err(Fault::Malformed("no 'supportedVersions'").into()),
        }
    }

    /// Subscribes to the server's lists. With that in place before the first listing, no change
    /// falls between the two. If it takes longer, its acknowledgment counts as a change.
    async fn listen(
        &mut self,
        info: &ServerInfo,
        envelope: Envelope,
        time: Startup,
    ) -> Result<(), Failure> {
        self.session.discovered();
        let has_host = self.relay.host().is_some();
        let Some(mut settled) =
            self.subscriptions.begin(&mut self.session, info, envelope, has_host)
        else {
            return Ok(());
        };
        let wait = async {
            while matches!(settled.try_recv(), Err(oneshot::error::TryRecvError::Empty)) {
                self.step().await?;
            }
            Ok(())
        };
        timeout(time.grace().allowed, wait).await.unwrap_or(Ok(()))
    }

    async fn send_and_wait(
        &mut self,
        request: Request,
        Startup { began, allowed }: Startup,
    ) -> Outcome {
        let (id, (outcome, mut reply)) = (RequestId::fresh(), oneshot::channel());
        self.callers.insert(id, Caller { outcome, progress: None, listener: None });
        self.session.request(began.into_std(), id, request, Timeouts::fixed(allowed));
        self.dispatch();
        while !self.callers.is_empty() {
            self.step().await?;
        }
        reply.try_recv().unwrap_or(Err(CLOSED))
    }
}

/// Whether this failure of `server/discover` suggests an older revision. An unreachable server
/// and a refused credential do not.
fn suggests_legacy_server(failure: &Failure) -> bool {
    match failure {
        Failure::Http(failure) => failure.is_refusal(),
        Failure::Fault(Fault::NoRevision(supported)) => {
            supported.iter().any(|name| mecha_proto::revision::supported(name).is_some())
        }
        Failure::Fault(fault @ Fault::Rejected { .. }) => !fault.is_of_a_stateless_server(),
        Failure::Fault(Fault::Malformed(_) | Fault::Unparsable(_) | Fault::Revision(_)) => true,
        _ => false,
    }
}
