//! The launcher's end of the control socket.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use mecha_denials::Denials;
use mecha_jail::{Reply, wire};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::Interest;
use tokio::net::UnixStream;

use crate::Plan;

pub(crate) struct Control {
    server: String,
    denials: Option<Denials>,
    socket: UnixStream,
    receiver: wire::Receiver,
}

impl Control {
    pub(crate) fn new(plan: &Plan, socket: UnixStream) -> Self {
        let (server, denials) = (plan.server.clone(), plan.details.denials.clone());
        Self { server, denials, socket, receiver: wire::Receiver::default() }
    }

    pub(crate) async fn send(
        &self,
        message: &impl Serialize,
        mut fds: &[BorrowedFd<'_>],
    ) -> io::Result<()> {
        let frame = wire::encode(message)?;
        let mut rest = frame.as_slice();
        while !rest.is_empty() {
            let send = || wire::send_some(self.socket.as_fd(), rest, fds);
            let sent = self.socket.async_io(Interest::WRITABLE, send).await?;
            (rest, fds) = (&rest[sent..], &[]);
        }
        Ok(())
    }

    /// The descriptors that came with the replies so far.
    pub(super) fn take_descriptors(&mut self) -> Vec<OwnedFd> {
        std::mem::take(&mut self.receiver.fds)
    }

    /// The next reply, or `None` once the helper is gone. Denials on the way are logged. Safe to cancel.
    pub(crate) async fn receive(&mut self) -> io::Result<Option<Reply>> {
        loop {
            match self.next().await? {
                Some(Reply::Denied(denial)) => {
                    let note = denial.to_string();
                    tracing::warn!("server {:?}: {}", self.server, mecha_env::inert_line(&note));
                    if let Some(denials) = &self.denials {
                        denials.refused_path(denial);
                    }
                }
                reply => return Ok(reply),
            }
        }
    }

    /// The next message of any type. Safe to cancel.
    pub(crate) async fn next<T: DeserializeOwned>(&mut self) -> io::Result<Option<T>> {
        let receive = || match self.receiver.receive(self.socket.as_fd()) {
            // The helper left something unread. What it wrote before that is still to come.
            Err(error) if error.kind() == io::ErrorKind::ConnectionReset => {
                self.receiver.receive(self.socket.as_fd())
            }
            result => result,
        };
        self.socket.async_io(Interest::READABLE, receive).await
    }
}
