//! What carries messages to and from a server.

mod stderr;
mod stdio;
mod stream;

use mecha_proto::Frame;
pub(crate) use stdio::StdioTransport;
pub(crate) use stream::StreamTransport;

use crate::error::Failure;

/// What carries messages to and from a server. Dropping it ends the server without ceremony.
pub(crate) trait Transport: Send + 'static {
    /// Whether it has room for another message.
    fn is_ready(&self) -> bool;

    /// Takes a message, which [`drive`](Self::drive) then writes.
    fn send(&mut self, message: String);

    /// Reads or writes a little, and fails once the connection is over. Safe to cancel.
    fn drive(
        &mut self,
        deliver: impl FnMut(Frame<'_>) + Send,
    ) -> impl Future<Output = Result<(), Failure>> + Send;

    /// The start has succeeded, so nothing need be kept to explain a failed one.
    fn started(&mut self);

    /// Ends a server whose start has failed, and gives its last words, made safe.
    fn abort(self) -> impl Future<Output = String> + Send;

    /// Ends the server gracefully.
    fn close(self) -> impl Future<Output = ()> + Send;
}
