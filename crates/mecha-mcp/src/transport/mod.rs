//! Transports: how messages get to and from a server.

mod lines;
mod stderr;

pub(crate) use lines::LineTransport;
pub use lines::{ServerProcess, Streams};
use mecha_proto::{Frame, RequestId};
pub use stderr::SERVER_LOG;
use tokio::time::{Instant, sleep_until};

use crate::error::Failure;

/// Waits until `deadline`, or for ever.
pub(crate) async fn until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => sleep_until(deadline).await,
        None => std::future::pending().await,
    }
}

/// What a transport delivers.
pub(crate) enum Incoming<'a> {
    /// A message or a batch.
    Frame(Frame<'a>),
    /// This request will get no reply, though the connection goes on.
    #[cfg_attr(not(feature = "http"), expect(dead_code))]
    Lost(RequestId, Failure),
}

/// Carries messages to and from a server. Dropping it kills the server.
pub(crate) trait Transport: Send + 'static {
    /// Whether each request is an HTTP request of its own, so that an unknown first method does no
    /// harm.
    fn is_request_per_message(&self) -> bool {
        false
    }

    /// Whether it has room for another message.
    fn is_ready(&self) -> bool;

    /// Takes a message, and says whether it is written already. If not, [`drive`](Self::drive) does that.
    fn send(&mut self, message: String) -> bool;

    /// Reads or writes a little, and fails once the connection is over. Safe to cancel.
    fn drive(
        &mut self,
        deliver: impl FnMut(Incoming<'_>) + Send,
    ) -> impl Future<Output = Result<(), Failure>> + Send;

    /// The start has succeeded.
    fn started(&mut self);

    /// Ends a server whose start has failed, and returns the end of its standard error, redacted.
    fn abort(self) -> impl Future<Output = String> + Send;

    /// Ends the server gracefully.
    fn close(self) -> impl Future<Output = ()> + Send;
}
