//! Telling running gateways of a change. Each listens on a socket in `gateways/v1` of the state
//! directory, which no sandbox can see. They never read the changed file, which others can write too.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use futures_util::future::join_all;
use mecha_config::{Dialect, RawEntry};
use rustix::process::{Pid, test_kill_process};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::time::timeout;

use super::{Change, Flag, Paths, Server};
use crate::Config;

const GATEWAYS: &str = "gateways/v1";
/// A gateway that is suspended with its client finds the notice when it goes on.
const REPLY_TIMEOUT: Duration = Duration::from_secs(5);

/// A change that the user has agreed to, and whom it is for.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Notice {
    /// The server's `origin`.
    pub(super) origin: PathBuf,
    /// The server's name.
    pub name: String,
    /// It is a table of a `mecha.toml`, and no entry of a client's file.
    pub(super) is_for_table: bool,
    /// The process whose running server has the change already.
    pub(super) in_force_at: Option<u32>,
    pub(super) change: Change,
    /// Claude Code's user file can have an entry of one name for all projects, and one for each.
    /// These are those projects, each with whether the change is to its entry.
    projects: Vec<(PathBuf, bool)>,
    /// Removed flags with a variable, which a client may have expanded to anything: the name, the
    /// place among the flags of that name, and their number.
    by_place: Vec<(String, usize, usize)>,
}

/// Whether a gateway has the server and has applied the change, or why it could not.
pub type Reply = Result<bool, String>;

impl Notice {
    /// Whether it takes a grant away.
    pub fn revokes(&self) -> bool {
        !matches!(self.change, Change::Allow(_))
    }

    pub(super) fn new(server: &Server, change: Change) -> Self {
        let (origin, name) = (server.origin.clone(), server.name.clone());
        let is_for_table = server.dialect == Dialect::Mecha;
        Self {
            origin,
            name,
            is_for_table,
            in_force_at: None,
            change,
            projects: Vec::new(),
            by_place: Vec::new(),
        }
    }

    /// Adds what a gateway needs to find the entry, and the `removed` ones among its `flags`.
    pub(super) fn aim(
        &mut self,
        config: &Config,
        entry: &RawEntry,
        flags: &[(Flag, Flag)],
        removed: &[usize],
    ) {
        let namesakes = config.outline.entries.iter().filter(|other| other.name == entry.name);
        if namesakes.clone().count() > 1 {
            let project = |it: &RawEntry| Some((it.project.clone()?, it.project == entry.project));
            self.projects = namesakes.filter_map(project).collect();
        }
        for &at in removed {
            let (written, expanded) = &flags[at];
            let count = |flags: &[(Flag, Flag)]| {
                flags.iter().filter(|it| it.0.name == written.name).count()
            };
            if written != expanded || written.value.as_ref().is_some_and(|it| it.contains('{')) {
                self.by_place.push((written.name.clone(), count(&flags[..at]), count(flags)));
            }
        }
    }

    /// Whether the server that this process runs has the change already.
    pub fn is_in_force_here(&self) -> bool {
        self.in_force_at == Some(std::process::id())
    }

    /// Whether it is for this entry, which a client started in `here`.
    pub(super) fn is_for_entry(&self, origin: &Path, name: &str, here: &Path) -> bool {
        if self.is_for_table || self.origin != origin || self.name != name {
            return false;
        }
        let around = self.projects.iter().filter(|(project, _)| here.starts_with(project));
        match around.max_by_key(|(project, _)| project.as_os_str().len()) {
            Some((_, is_meant)) => *is_meant,
            None => self.projects.iter().all(|(_, is_meant)| !is_meant),
        }
    }

    /// The command line of a running `mecha-run` after the change.
    pub(super) fn apply_to_words(
        &self,
        words: &[String],
        paths: &Paths,
    ) -> Result<Vec<String>, String> {
        let flags = Flag::of_process(words);
        let present = Vec::from_iter(flags.iter().map(|(flag, _)| (flag.clone(), flag.clone())));
        let mut outcome = self.change.outcome(&present, paths);
        for (name, place, count) in &self.by_place {
            let named = Vec::from_iter((0..flags.len()).filter(|at| flags[*at].0.name == *name));
            match named.get(*place).filter(|_| named.len() == *count) {
                Some(at) => outcome.removed.push(*at),
                None if named.iter().any(|at| outcome.removed.contains(at)) => {}
                None => return Err(format!("it was started with other `--{name}` flags")),
            }
        }
        let removed = Vec::from_iter(outcome.removed.iter().map(|at| &flags[*at].1));
        let added = outcome.added.iter().flat_map(|(flag, _)| flag.words());
        Ok(Flag::replace_in(words, &removed, added))
    }

    /// Tells every gateway of this user's, and gives each one's process id and its reply, if one came.
    pub(super) async fn send(&self, state: &Path) -> Vec<(i32, Option<Reply>)> {
        let Ok(directory) = Directory::open(state) else { return Vec::new() };
        let mut replies = Vec::new();
        for (pid, name) in directory.sockets() {
            replies.push(self.tell(pid, directory.socket(&name)));
        }
        join_all(replies).await
    }

    async fn tell(&self, pid: Pid, socket: PathBuf) -> (i32, Option<Reply>) {
        let exchange = async {
            let mut stream = UnixStream::connect(socket).await?;
            stream.write_all(&serde_json::to_vec(self)?).await?;
            stream.shutdown().await?;
            receive::<Reply>(&mut stream).await
        };
        let is_gone = |kind| matches!(kind, ErrorKind::ConnectionRefused | ErrorKind::NotFound);
        let reply = match timeout(REPLY_TIMEOUT, exchange).await {
            Ok(Ok(reply)) => Some(reply),
            Ok(Err(error)) if is_gone(error.kind()) => Some(Ok(false)),
            Ok(Err(_)) | Err(_) => None,
        };
        (pid.as_raw_nonzero().get(), reply)
    }
}

/// A gateway's socket. Dropping it removes that.
pub struct Listener {
    listener: UnixListener,
    path: PathBuf,
}

impl Listener {
    /// Listens under `state`, and removes the sockets of gateways that were killed.
    pub fn open(state: &Path) -> io::Result<Self> {
        let nanos = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().subsec_nanos();
        let name = format!("{}-{nanos:x}", std::process::id());
        let path = state.join(GATEWAYS).join(&name);
        mecha_state::make_private_parent(&path)?;
        let directory = Directory::open(state)?;
        for (_, name) in directory.sockets().filter(|(pid, _)| test_kill_process(*pid).is_err()) {
            // Its process may be in another PID namespace.
            let socket = directory.socket(&name);
            if std::os::unix::net::UnixStream::connect(&socket).is_err() {
                _ = fs::remove_file(socket);
            }
        }
        Ok(Self { listener: UnixListener::bind(directory.socket(&name))?, path })
    }

    /// Answers each notice with `apply`, for ever.
    pub async fn serve(&self, mut apply: impl FnMut(&Notice) -> Reply) {
        loop {
            let Ok((mut stream, _)) = self.listener.accept().await else {
                // As when no descriptor is free.
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            if let Ok(notice) = timeout(REPLY_TIMEOUT, receive::<Notice>(&mut stream)).await {
                let reply = notice.map_err(|error| error.to_string()).and_then(|it| apply(&it));
                _ = stream.write_all(&serde_json::to_vec(&reply).unwrap_or_default()).await;
            }
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.path);
    }
}

async fn receive<T: serde::de::DeserializeOwned>(stream: &mut UnixStream) -> io::Result<T> {
    let mut bytes = Vec::new();
    stream.read_to_end(&mut bytes).await?;
    Ok(serde_json::from_slice(&bytes)?)
}

struct Directory(PathBuf, File);

impl Directory {
    fn open(state: &Path) -> io::Result<Self> {
        let path = state.join(GATEWAYS);
        File::open(&path).map(|file| Self(path, file))
    }

    /// A socket's path has only about 100 bytes, which the state directory alone may exceed.
    fn socket(&self, name: &str) -> PathBuf {
        let short = PathBuf::from(format!("/proc/self/fd/{}", self.1.as_raw_fd()));
        if short.is_dir() { short.join(name) } else { self.0.join(name) }
    }

    fn sockets(&self) -> impl Iterator<Item = (Pid, String)> + use<> {
        let names = fs::read_dir(&self.0).into_iter().flatten().flatten();
        names.filter_map(|entry| {
            let name = entry.file_name().into_string().ok()?;
            Some((Pid::from_raw(name.split('-').next()?.parse().ok()?)?, name))
        })
    }
}
