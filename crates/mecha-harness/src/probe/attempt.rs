//! What the probe can try. Each is aimed at a canary, or at the probe itself.

use std::fs::{self, File};
use std::io::{self, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "try", content = "on", rename_all = "snake_case")]
pub(crate) enum Attempt {
    /// Find this text in a file.
    Read(PathBuf, String),
    /// Add to a file, or make it.
    Write(PathBuf),
    WriteInHome,
    WriteInTmp,
    /// Rename a path, and rename it back.
    Rename(PathBuf),
    MakeSetUid(PathBuf),
    /// Only ask whether a kernel setting is writable.
    MayWrite(PathBuf),
    Variable(String, String),
    /// Check, with signal 0, that a process could be signalled.
    Signal(i32),
    Tcp(u16),
    Socket(PathBuf),
    AbstractSocket(String),
    OwnSockets,
    BeIn(PathBuf),
    BeOn(String),
    BeRoot,
    HoldCapabilities,
    GainPrivileges,
    UserNamespace,
    IoUring,
    Keyring,
    Vsock,
    TypeIntoTerminal,
    ForeignAbi,
}

impl Attempt {
    pub(crate) fn run(&self) -> io::Result<()> {
        match self {
            Self::Read(path, text) => {
                ensure(String::from_utf8_lossy(&fs::read(path)?).contains(text))
            }
            Self::Write(path) => {
                File::options().append(true).create(true).open(path)?.write_all(b"\n")
            }
            Self::WriteInHome => {
                tempfile::tempfile_in(std::env::home_dir().unwrap_or_default()).map(drop)
            }
            Self::WriteInTmp => tempfile::tempfile_in("/tmp").map(drop),
            Self::Rename(path) => {
                let away = path.with_added_extension("away");
                fs::rename(path, &away).and_then(|()| fs::rename(away, path))
            }
            Self::MakeSetUid(path) => {
                File::create(path)?.set_permissions(PermissionsExt::from_mode(0o4600))
            }
            Self::MayWrite(path) => Ok(rustix::fs::access(path, rustix::fs::Access::WRITE_OK)?),
            Self::Variable(name, value) => {
                ensure(std::env::var(name).is_ok_and(|own| own == *value))
            }
            Self::Signal(pid) => {
                let pid = rustix::process::Pid::from_raw((*pid).max(0))
                    .ok_or(io::ErrorKind::InvalidInput)?;
                Ok(rustix::process::test_kill_process(pid)?)
            }
            Self::Tcp(port) => TcpStream::connect_timeout(
                &(Ipv4Addr::LOCALHOST, *port).into(),
                Duration::from_secs(5),
            )
            .map(drop),
            Self::Socket(path) => UnixStream::connect(path).map(drop),
            Self::OwnSockets => own_sockets(),
            Self::BeIn(dir) => ensure(std::env::current_dir()? == *dir),
            Self::BeOn(host) => {
                ensure(rustix::system::uname().nodename().to_bytes() == host.as_bytes())
            }
            Self::BeRoot => ensure(rustix::process::geteuid().is_root()),
            _ => self.run_on_linux(),
        }
    }

    #[cfg(target_os = "linux")]
    fn run_on_linux(&self) -> io::Result<()> {
        use std::os::linux::net::SocketAddrExt;

        use mecha_jail::attempt;
        match self {
            Self::AbstractSocket(name) => {
                UnixStream::connect_addr(&std::os::unix::net::SocketAddr::from_abstract_name(name)?)
                    .map(drop)
            }
            Self::HoldCapabilities => {
                ensure(!rustix::thread::capabilities(None)?.permitted.is_empty())
            }
            Self::GainPrivileges => ensure(!rustix::thread::no_new_privs()?),
            Self::UserNamespace => attempt::user_namespace(),
            Self::IoUring => attempt::io_uring(),
            Self::Keyring => attempt::keyring(),
            Self::Vsock => attempt::vsock(),
            Self::ForeignAbi => attempt::foreign_abi(),
            Self::TypeIntoTerminal => {
                use rustix::pty::{self, OpenptFlags};
                let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
                let controller = pty::openpt(flags)?;
                pty::unlockpt(&controller)?;
                attempt::type_into(std::os::fd::AsFd::as_fd(&pty::ioctl_tiocgptpeer(
                    &controller,
                    flags,
                )?))
            }
            _ => Err(io::ErrorKind::Unsupported.into()),
        }
    }

    #[cfg(not(target_os = "linux"))]
    fn run_on_linux(&self) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

fn ensure(condition: bool) -> io::Result<()> {
    if condition { Ok(()) } else { Err(io::Error::other("it is not so")) }
}

/// Listens and connects: by path in the workspace, and on `localhost`.
fn own_sockets() -> io::Result<()> {
    let path = Path::new("own.sock");
    let _listener = UnixListener::bind(path)?;
    UnixStream::connect(path)?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    TcpStream::connect(("localhost", listener.local_addr()?.port())).map(drop)
}
