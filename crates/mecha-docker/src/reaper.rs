//! The reaper: a helper that removes a container when its launcher is killed.
//!
//! It gets the container's name before that exists, and then waits on a socket. A byte makes it
//! exit, and EOF makes it remove the container.

use std::io::{self, Read};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use mecha_jail::wire;
use mecha_sandbox::helper;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::process::Child;

use crate::owner_lock::{ContainerRef, OwnerLock};
use crate::{Engine, Result};

/// The only argument of a helper that is to be the reaper.
pub(crate) const ROLE: &str = "--mecha-helper=reaper";

/// How long after the launcher's death a request to create the container may still take effect.
const CREATE_TIMEOUT: Duration = Duration::from_secs(4);

pub(super) struct Reaper {
    process: Child,
    socket: UnixStream,
}

impl Reaper {
    pub(super) async fn start(
        program: &Path,
        container: &ContainerRef,
        lock: &OwnerLock,
    ) -> Result<Self> {
        let (process, mut socket) = helper::spawn(program, ROLE)?;
        let sent = async {
            socket.write_all(&wire::encode(&(container, &lock.path))?).await?;
            socket.read_u8().await
        };
        sent.await.map_err(|error| helper::unusable(program, &error.to_string()))?;
        Ok(Self { process, socket })
    }

    pub(super) async fn cancel(mut self) {
        if self.socket.write_u8(0).await.is_ok() {
            let _reaped = self.process.wait().await;
        }
    }
}

/// Serves as the reaper, with the socket as standard input, and exits.
pub(crate) fn run() -> ! {
    // On a thread of its own, since `main` may already be inside a runtime.
    let served = std::thread::spawn(serve).join();
    std::process::exit(i32::from(!matches!(served, Ok(Ok(())))))
}

fn serve() -> io::Result<()> {
    let socket = io::stdin();
    let message = wire::Receiver::default().receive::<(ContainerRef, PathBuf)>(socket.as_fd())?;
    let (container, lock) = message.ok_or(io::ErrorKind::UnexpectedEof)?;
    // If the launcher is dead already, the read says so.
    let _ready = wire::send_some(socket.as_fd(), &[0], &[]);
    if socket.lock().read_exact(&mut [0]).is_ok() {
        return Ok(());
    }
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let engine = Engine::connect(container.endpoint.clone()).await.map_err(io::Error::other)?;
        let began = Instant::now();
        while !engine.remove(&container.name).await? && began.elapsed() < CREATE_TIMEOUT {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        std::fs::remove_file(lock)
    })
}
