//! Frames on the control socket: a version, a length, a body, and any descriptors.
//!
//! The launcher and the helper may be different builds, so every frame starts with the version.
//! A helper that meets another one answers with a frame of its own, which tells the launcher.
//!
//! The sandbox ends when this socket closes. `PR_SET_PDEATHSIG` cannot tie it to the launcher,
//! since that fires when the thread that started the helper exits.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The version of this protocol.
pub const VERSION: u32 = 5;

const MAGIC: [u8; 4] = *b"mcha";
const HEADER: usize = 12;
const MAX_BODY: usize = 64 << 20;
/// The most descriptors that travel with one frame.
pub const MAX_FDS: usize = 128;

#[cfg(target_os = "linux")]
const FLAGS: (SendFlags, RecvFlags) = (SendFlags::NOSIGNAL, RecvFlags::CMSG_CLOEXEC);
#[cfg(not(target_os = "linux"))]
const FLAGS: (SendFlags, RecvFlags) = (SendFlags::empty(), RecvFlags::empty());

/// One message as a frame.
pub fn encode(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let body = postcard::to_stdvec(message).map_err(io::Error::other)?;
    let length = u32::try_from(body.len()).map_err(io::Error::other)?;
    Ok([&MAGIC[..], &VERSION.to_le_bytes(), &length.to_le_bytes(), &body].concat())
}

/// Sends some of `bytes`, and all of `fds` with them.
pub fn send_some(
    socket: BorrowedFd<'_>,
    bytes: &[u8],
    fds: &[BorrowedFd<'_>],
) -> io::Result<usize> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_FDS))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if !fds.is_empty() && !control.push(SendAncillaryMessage::ScmRights(fds)) {
        return Err(io::Error::other("too many descriptors for one frame"));
    }
    let bytes = [IoSlice::new(bytes)];
    Ok(rustix::io::retry_on_intr(|| sendmsg(socket, &bytes, &mut control, FLAGS.0))?)
}

/// Sends one message on a blocking socket.
pub fn send(
    socket: BorrowedFd<'_>,
    message: &impl Serialize,
    fds: &[BorrowedFd<'_>],
) -> io::Result<()> {
    let frame = encode(message)?;
    let mut sent = send_some(socket, &frame, fds)?;
    while sent < frame.len() {
        sent += send_some(socket, &frame[sent..], &[])?;
    }
    Ok(())
}

/// Collects frames from a socket. It never reads past the end of one.
#[derive(Default)]
pub struct Receiver {
    frame: Vec<u8>,
    filled: usize,
    /// The descriptors that have arrived and were not taken yet.
    pub fds: Vec<OwnedFd>,
}

impl Receiver {
    /// The next message, or `None` at EOF. After `WouldBlock`, call it again.
    ///
    /// Another version, or something that is no frame, is `InvalidData`.
    pub fn receive<T: DeserializeOwned>(
        &mut self,
        socket: BorrowedFd<'_>,
    ) -> io::Result<Option<T>> {
        loop {
            let wanted = if self.filled < HEADER { HEADER } else { HEADER + self.body_length()? };
            if self.filled == wanted {
                self.filled = 0;
                let frame = std::mem::take(&mut self.frame);
                return postcard::from_bytes(&frame[HEADER..]).map(Some).map_err(invalid);
            }
            self.frame.resize(wanted, 0);
            if self.read(socket)? == 0 {
                return Ok(None);
            }
        }
    }

    fn body_length(&self) -> io::Result<usize> {
        let word = |at: usize| [0, 1, 2, 3].map(|i| self.frame[at + i]);
        let (version, length) = (u32::from_le_bytes(word(4)), u32::from_le_bytes(word(8)) as usize);
        if word(0) != MAGIC || length > MAX_BODY {
            return Err(invalid("it does not speak the helper protocol"));
        }
        if version != VERSION {
            return Err(invalid(format!("it speaks helper protocol {version}, not {VERSION}")));
        }
        Ok(length)
    }

    fn read(&mut self, socket: BorrowedFd<'_>) -> io::Result<usize> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_FDS))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let mut rest = [IoSliceMut::new(&mut self.frame[self.filled..])];
        let read = rustix::io::retry_on_intr(|| recvmsg(socket, &mut rest, &mut control, FLAGS.1))?;
        for message in control.drain() {
            if let RecvAncillaryMessage::ScmRights(fds) = message {
                self.fds.extend(fds);
            }
        }
        self.filled += read.bytes;
        Ok(read.bytes)
    }
}

fn invalid(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, error)
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::os::fd::AsFd;
    use std::os::unix::net::UnixStream;

    use super::*;

    #[test]
    fn a_frame_arrives_whole_however_it_is_cut() {
        let (mut ours, theirs) = UnixStream::pair().unwrap();
        theirs.set_nonblocking(true).unwrap();
        let mut receiver = Receiver::default();
        let frame = encode(&"hello").unwrap();
        for byte in &frame {
            let early = receiver.receive::<String>(theirs.as_fd()).unwrap_err();
            assert_eq!(early.kind(), io::ErrorKind::WouldBlock);
            ours.write_all(&[*byte]).unwrap();
        }
        send(ours.as_fd(), &"again", &[ours.as_fd()]).unwrap();
        assert_eq!(receiver.receive(theirs.as_fd()).unwrap(), Some("hello".to_owned()));
        assert!(receiver.fds.is_empty());
        assert_eq!(receiver.receive(theirs.as_fd()).unwrap(), Some("again".to_owned()));
        assert_eq!(receiver.fds.len(), 1);
    }

    #[test]
    fn another_version_is_named() {
        let (mut ours, theirs) = UnixStream::pair().unwrap();
        let mut frame = encode(&"hello").unwrap();
        frame[4] = 99;
        ours.write_all(&frame).unwrap();
        let error = Receiver::default().receive::<String>(theirs.as_fd()).unwrap_err();
        assert!(error.to_string().contains("helper protocol 99"), "{error}");
    }
}
