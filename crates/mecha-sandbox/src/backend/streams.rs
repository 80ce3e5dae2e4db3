//! A process's standard streams.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::unix::pipe;

use super::growing_pipe::GrowingPipe;

/// Where one of a confined process's standard streams leads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stdio {
    /// To a pipe, of which the caller gets the other end.
    #[default]
    Piped,
    /// To this process's own.
    Inherit,
    /// To `/dev/null`.
    Null,
}

/// Where standard input, output and error lead.
pub type Streams = [Stdio; 3];

/// The caller's ends of the streams that are [`Stdio::Piped`].
#[derive(Default)]
pub struct Pipes {
    /// What the process reads. Dropping it gives the process EOF.
    pub stdin: Option<Box<dyn AsyncWrite + Send + Sync + Unpin>>,
    /// What the process writes.
    pub stdout: Option<Box<dyn AsyncRead + Send + Sync + Unpin>>,
    /// What the process logs.
    pub stderr: Option<Box<dyn AsyncRead + Send + Sync + Unpin>>,
}

/// The file for a stream that is not piped. `own` is this process's stream.
pub fn file(stdio: Stdio, own: BorrowedFd<'_>) -> io::Result<Option<OwnedFd>> {
    Ok(match stdio {
        Stdio::Piped => None,
        Stdio::Inherit => Some(own.try_clone_to_owned()?),
        Stdio::Null => Some(File::options().read(true).write(true).open("/dev/null")?.into()),
    })
}

/// The process's ends of its streams, and the caller's.
pub fn open([stdin, stdout, stderr]: Streams) -> io::Result<([OwnedFd; 3], Pipes)> {
    let mut pipes = Pipes::default();
    let input = match file(stdin, io::stdin().as_fd())? {
        Some(file) => file,
        None => {
            let (theirs, ours) = io::pipe()?;
            pipes.stdin = Some(Box::new(pipe::Sender::from_owned_fd(ours.into())?));
            theirs.into()
        }
    };
    let output = |file: Option<OwnedFd>| match file {
        Some(file) => io::Result::Ok((file, None)),
        None => {
            let (ours, theirs) = io::pipe()?;
            Ok((theirs.into(), Some(pipe::Receiver::from_owned_fd(ours.into())?)))
        }
    };
    let (out, err) = (file(stdout, io::stdout().as_fd())?, file(stderr, io::stderr().as_fd())?);
    let (out, err) = (output(out)?, output(err)?);
    pipes.stdout = out.1.map(|pipe| Box::new(GrowingPipe::new(pipe)) as _);
    pipes.stderr = err.1.map(|pipe| Box::new(pipe) as _);
    Ok(([input, out.0, err.0], pipes))
}
