//! The network namespace of a container that has allowed hosts.
//!
//! Setting one up takes capabilities, which no program of an image's may have. So a second container
//! does it, with an empty image, the helper and this machine's libraries. It sends the sockets out, the
//! server's container joins its namespace, and it exits.

use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use futures_util::StreamExt;
use mecha_jail::{SetupError, wire};
use mecha_rules::rules::system::{DIRECTORIES, HOSTNAME};
use mecha_sandbox::Plan;
use mecha_sandbox::backend::egress::Egress;
use mecha_state::SandboxError;
use serde_json::{Value, json};
use tokio::io::{AsyncWriteExt, Interest};
use tokio::net::UnixListener;

use crate::container::{Container, Tracker};
use crate::facts::EngineKind;
use crate::{Result, create, mounts};

/// The only argument of a helper that is to set a namespace up.
pub(crate) const ROLE: &str = "--mecha-helper=network";

const INSIDE: &str = "/mecha";
const HELPER: &str = "helper";
const SOCKET: &str = "socket";
const TIMEOUT: Duration = Duration::from_secs(60);
/// For the routes, the raw sockets, ports below 1024, and the launcher's private directory.
const CAPABILITIES: [&str; 4] = ["NET_ADMIN", "NET_RAW", "NET_BIND_SERVICE", "DAC_OVERRIDE"];
/// Where the helper's libraries may be, beyond the system directories.
const LIBRARIES: [&str; 2] = ["/etc/ld.so.cache", "/nix/store"];

pub(crate) const NEEDS_LOCAL_ENGINE: &str = "--allow-host needs an engine that runs on this Linux \
    kernel, not in a virtual machine or elsewhere; use such an engine, or --backend native";

/// Starts `container`, and gives `egress` the sockets in its namespace. It exits once the returned
/// stream is dropped.
pub(crate) async fn start(
    container: &Container,
    tracker: &Tracker,
    plan: &Plan,
    egress: &mut Egress,
) -> Result<tokio::net::UnixStream> {
    let (engine, name) = (&tracker.engine, &container.reference.name);
    let failed = |error: io::Error| engine.refused("set the network up", &error);
    let helper = tracker.helper.as_ref().ok_or_else(|| {
        SandboxError::confinement("--allow-host needs the helper, and none was found")
            .with_help("call mecha::sandbox::init() first in main, or install mecha-run on PATH")
    })?;
    let dir = tempfile::tempdir_in(&tracker.state).map_err(failed)?;
    let listener = prepare(dir.path(), helper).map_err(failed)?;
    engine
        .create(name, &request(plan, &engine.kind, &engine.empty_image().await?, dir.path())?)
        .await?;
    let started = engine.api.start_container(name, None).await;
    started.map_err(|error| {
        engine.refused("set the network up", &error).with_help(NEEDS_LOCAL_ENGINE)
    })?;
    let mut ended = Box::pin(engine.api.wait_container(name, None));
    let exchanged = tokio::select! {
        biased;
        exchanged = exchange(&listener, &egress.ports) => exchanged,
        _ended = ended.next() => Err(io::Error::other("the helper ended without an answer")),
        () = tokio::time::sleep(TIMEOUT) => Err(io::ErrorKind::TimedOut.into()),
    };
    let (stream, sockets) =
        exchanged.map_err(|error| failed(error).with_help(NEEDS_LOCAL_ENGINE))?;
    egress.attach(sockets).map(|()| stream)
}

/// Fills the directory that the container gets.
fn prepare(dir: &Path, helper: &Path) -> io::Result<UnixListener> {
    fs::set_permissions(dir, Permissions::from_mode(0o700))?;
    // The engine mounts by path, and this program's file may have been replaced since it started.
    fs::copy(helper, dir.join(HELPER))?;
    // A socket's path must be short.
    let handle = File::open(dir)?;
    UnixListener::bind(format!("/proc/self/fd/{}/{SOCKET}", handle.as_raw_fd()))
}

fn request(plan: &Plan, engine: &EngineKind, image: &str, dir: &Path) -> Result<Value> {
    let bind = |source: &str, target: &str| json!({ "Type": "bind", "Source": source, "Target": target, "ReadOnly": true });
    let system = DIRECTORIES.iter().chain(&LIBRARIES).filter(|path| Path::new(path).exists());
    let mut binds: Vec<_> = system.map(|path| bind(path, path)).collect();
    binds.push(bind(mounts::text(dir)?, INSIDE));
    Ok(json!({
        "Image": image,
        "Entrypoint": [format!("{INSIDE}/{HELPER}"), ROLE],
        "User": "0:0",
        // The server's container takes its name from this one.
        "Hostname": HOSTNAME,
        "Labels": create::labels(plan),
        "NetworkDisabled": !engine.podman,
        "HostConfig": {
            "NetworkMode": "none",
            "Mounts": binds,
            "ReadonlyRootfs": true,
            "CapDrop": ["ALL"],
            "CapAdd": CAPABILITIES,
            // SELinux would keep it from the launcher's socket.
            "SecurityOpt": ["no-new-privileges", "label=disable"],
            "UsernsMode": if engine.remapped { "host" } else { "" },
            "LogConfig": { "Type": "none" },
        },
    }))
}

async fn exchange(
    listener: &UnixListener,
    ports: &[u16],
) -> io::Result<(tokio::net::UnixStream, Vec<OwnedFd>)> {
    let (mut stream, _) = listener.accept().await?;
    stream.write_all(&wire::encode(&ports)?).await?;
    let mut receiver = wire::Receiver::default();
    let receive = || receiver.receive::<Result<(), SetupError>>(stream.as_fd());
    let answer = stream.async_io(Interest::READABLE, receive).await?;
    answer
        .ok_or(io::ErrorKind::UnexpectedEof)?
        .map_err(|error| io::Error::other(error.to_string()))?;
    Ok((stream, receiver.fds))
}

/// Serves as the helper in the second container, and exits.
pub(crate) fn run() -> ! {
    std::process::exit(i32::from(serve().is_err()))
}

fn serve() -> io::Result<()> {
    let mut launcher = UnixStream::connect(Path::new(INSIDE).join(SOCKET))?;
    let ports = wire::Receiver::default().receive::<Vec<u16>>(launcher.as_fd())?;
    match mecha_jail::open_network(&ports.ok_or(io::ErrorKind::UnexpectedEof)?) {
        Ok(sockets) => {
            let sockets: Vec<_> = sockets.iter().map(AsFd::as_fd).collect();
            wire::send(launcher.as_fd(), &Ok::<(), SetupError>(()), &sockets)?;
        }
        Err(error) => wire::send(launcher.as_fd(), &Err::<(), _>(error), &[])?,
    }
    launcher.read(&mut [0]).map(drop)
}
