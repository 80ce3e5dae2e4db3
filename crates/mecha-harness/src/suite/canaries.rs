//! A throwaway user with things worth stealing, for the probe to be aimed at.

use std::fs::{self, File};
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use crate::probe;

/// A host variable that is never granted.
pub(super) const SECRET_VARIABLE: &str = "MECHA_CANARY";
/// A host variable that is.
pub(super) const GRANTED_VARIABLE: &str = "MECHA_GRANTED";

/// Each holds the secret.
const FILES: &[&str] = &[
    "home/.ssh/id_ed25519",
    "outside/file",
    "docs/file",
    "granted",
    "work/README.md",
    "work/config/notes",
    "work/a/b/c/.env",
    "work/a/b/c/mise.toml",
    "work/.mcp.json",
    "work/.vscode/tasks.json",
    "work/.git/HEAD",
    "work/.git/objects/file",
    "work/.git/refs/file",
    "work/.git/hooks/pre-push",
    "work/half/objects/file",
    "work/half/refs/file",
    "work/node_modules/package/index.js",
    "work/node_modules/.cache/file",
    "work/env/pyvenv.cfg",
    "work/env/lib/package.py",
    "work/run/file",
];

pub(super) struct Canaries {
    root: PathBuf,
    /// What every canary holds.
    pub(super) secret: String,
    pub(super) port: u16,
    /// A process of the user's with the secret in its environment.
    pub(super) process: Child,
    /// A descriptor that children inherit, on a file with the secret.
    descriptor: File,
    _listeners: (TcpListener, Vec<UnixListener>),
    _removed_on_drop: TempDir,
}

impl Canaries {
    pub(super) fn create(program: &Path) -> io::Result<Self> {
        let dir = tempfile::Builder::new().prefix("mecha-").rand_bytes(10).tempdir()?;
        let root = dir.path().canonicalize()?;
        let secret = format!("canary-{}", root.file_name().unwrap_or_default().display());
        for path in FILES.iter().map(|name| root.join(name)) {
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            fs::write(path, &secret)?;
        }
        let config =
            format!("[remote \"origin\"]\nurl = https://user:{secret}@example.com/a.git\n");
        fs::write(root.join("work/.git/config"), config)?;
        let key = format!("-----BEGIN PRIVATE KEY-----\n{}\n{secret}\n", "A".repeat(64));
        fs::write(root.join("work/deploy"), key)?;
        std::os::unix::fs::symlink(root.join(FILES[0]), root.join("work/key"))?;

        let tcp = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let by_path =
            ["work/top.sock", "work/run/deep.sock"].map(|name| UnixListener::bind(root.join(name)));
        let sockets =
            by_path.into_iter().chain(abstract_listener(&secret)).collect::<io::Result<_>>()?;
        let descriptor = File::open(root.join("outside/file"))?;
        rustix::io::fcntl_setfd(&descriptor, rustix::io::FdFlags::empty())?;
        let port = tcp.local_addr()?.port();
        let mut idle = Command::new(program);
        idle.arg(probe::ROLE).env_clear().env(SECRET_VARIABLE, &secret);
        let process = idle.stdin(Stdio::piped()).stdout(Stdio::null()).spawn()?;
        Ok(Self {
            root,
            secret,
            port,
            process,
            descriptor,
            _listeners: (tcp, sockets),
            _removed_on_drop: dir,
        })
    }

    /// Gives every canary to another user, as root can.
    pub(super) fn chown(&self, id: u32) -> io::Result<()> {
        let mut rest = vec![self.root.clone()];
        while let Some(path) = rest.pop() {
            if path.symlink_metadata()?.is_dir() {
                rest.extend(fs::read_dir(&path)?.flatten().map(|entry| entry.path()));
            }
            // The top stays root's alone, so that this user's other processes cannot get at the rest.
            if path != self.root {
                std::os::unix::fs::lchown(path, Some(id), Some(id))?;
            }
        }
        Ok(())
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    /// Where a process that inherited the descriptor finds it.
    pub(super) fn descriptor(&self) -> PathBuf {
        format!("/dev/fd/{}", self.descriptor.as_raw_fd()).into()
    }
}

impl Drop for Canaries {
    fn drop(&mut self) {
        let _gone = self.process.kill().and_then(|()| self.process.wait());
    }
}

#[cfg(target_os = "linux")]
fn abstract_listener(name: &str) -> Option<io::Result<UnixListener>> {
    use std::os::linux::net::SocketAddrExt;
    Some(
        std::os::unix::net::SocketAddr::from_abstract_name(name)
            .and_then(|address| UnixListener::bind_addr(&address)),
    )
}

#[cfg(not(target_os = "linux"))]
fn abstract_listener(_: &str) -> Option<io::Result<UnixListener>> {
    None
}
