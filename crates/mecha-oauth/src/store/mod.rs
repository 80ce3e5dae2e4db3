//! Where logins are kept, and the lock on each.

mod disk;
#[cfg_attr(target_os = "linux", path = "secret_service.rs")]
#[cfg_attr(not(target_os = "linux"), path = "keychain.rs")]
mod keyring;

use std::collections::BTreeMap;
use std::fs::File;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fmt, io, thread};

use mecha_env::HostEnv;
use mecha_mcp::{McpError, McpErrorKind};
use mecha_state::lock;
use mecha_state::{AtomicFile, Dirs};
use tokio::sync::{OwnedMutexGuard, oneshot};

use self::disk::Entry;
use self::keyring::Keyring;
use crate::record::Record;

/// Long enough for a user to unlock the keyring.
const ACCESS_TIMEOUT: Duration = Duration::from_secs(90);
/// Longer than a refresh with a slow keyring takes.
const LOCK_TIMEOUT: Duration = Duration::from_secs(180);

/// Where logins are kept. Clones share their content.
#[derive(Clone)]
pub struct Store(Location);

#[derive(Clone)]
enum Location {
    Memory(Arc<Mutex<BTreeMap<String, Slot>>>),
    User { directory: PathBuf, keyring: Keyring, prefers_keyring: bool },
}

/// Where a login was put.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kept {
    /// In this process alone.
    Memory,
    /// In the system keyring.
    Keyring,
    /// In this file, of mode 0600.
    File(PathBuf),
}

impl Store {
    /// The user's own, which `mecha-run login` fills: the system keyring, or else files in the state
    /// directory. With `MECHA_TOKEN_STORE=file`, a new login goes into a file.
    pub fn user(env: &HostEnv) -> Result<Self, McpError> {
        let wrong = |why: &str| McpError::new(McpErrorKind::Policy, why.into());
        let state = Dirs::find(|name| env.text(name)).state.ok_or_else(|| {
            wrong("there is no directory to keep logins in\n help: set HOME or XDG_STATE_HOME")
        })?;
        let prefers_keyring = match env.text("MECHA_TOKEN_STORE") {
            None | Some("auto") => true,
            Some("file") => false,
            Some(_) => return Err(wrong("MECHA_TOKEN_STORE must be `auto` or `file`")),
        };
        let (directory, keyring) = (state.join("oauth"), Keyring::new(env));
        Ok(Self(Location::User { directory, keyring, prefers_keyring }))
    }

    /// An empty one that lasts as long as its clones.
    pub fn memory() -> Self {
        Self(Location::Memory(Arc::default()))
    }

    pub(crate) fn slot(&self, url: &str) -> Slot {
        let slot = |content| Slot { url: url.into(), queue: Arc::default(), content };
        match &self.0 {
            Location::Memory(slots) => {
                let empty = || slot(Content::Memory(Arc::default()));
                lock(slots).entry(url.into()).or_insert_with(empty).clone()
            }
            Location::User { directory, keyring, prefers_keyring } => {
                let entry = Entry::new(directory, url, keyring.clone(), *prefers_keyring);
                slot(Content::Disk(Arc::new(entry)))
            }
        }
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store").finish_non_exhaustive()
    }
}

/// Where one URL's login is stored.
#[derive(Clone)]
pub(crate) struct Slot {
    url: Arc<str>,
    queue: Arc<tokio::sync::Mutex<()>>,
    content: Content,
}

#[derive(Clone)]
enum Content {
    Memory(Arc<Mutex<Option<Record>>>),
    Disk(Arc<Entry>),
}

impl Slot {
    pub(crate) fn url(&self) -> &str {
        &self.url
    }

    /// The login, which another process may be about to change. Cheap enough for every request.
    pub(crate) async fn peek(&self) -> Result<Option<Record>, McpError> {
        match self.content.clone() {
            Content::Memory(record) => Ok(lock(&record).clone()),
            Content::Disk(entry) => blocking(move || entry.peek()).await,
        }
    }

    /// Waits until no other task or process holds the lock.
    pub(crate) async fn lock(&self) -> Result<LoginGuard, McpError> {
        let wait = async {
            let in_process = self.queue.clone().lock_owned().await;
            let mut on_disk = None;
            if let Content::Disk(entry) = self.content.clone() {
                // Not on the blocking pool, for which a runtime waits when it shuts down.
                let (sender, file) = oneshot::channel();
                thread::Builder::new()
                    .spawn(move || drop(sender.send(entry.lock())))
                    .map_err(other)?;
                on_disk = Some(file.await.map_err(other)?.map_err(other)?);
            }
            let locks = Arc::new((in_process, on_disk));
            Ok(LoginGuard { content: self.content.clone(), locks, reserved: None })
        };
        let stuck = |_| Err(McpError::other("another process keeps its login locked"));
        tokio::time::timeout(LOCK_TIMEOUT, wait).await.unwrap_or_else(stuck)
    }
}

/// Holds the lock on one login, which only its holder changes.
pub(crate) struct LoginGuard {
    content: Content,
    locks: Arc<(OwnedMutexGuard<()>, Option<File>)>,
    reserved: Option<AtomicFile>,
}

impl LoginGuard {
    pub(crate) async fn read(&self) -> Result<Option<Record>, McpError> {
        self.access(|record| record.clone(), Entry::read).await
    }

    /// Reserves disk space for the next write, of `login` and up to `more` bytes.
    pub(crate) async fn reserve(&mut self, login: Record, more: usize) -> Result<(), McpError> {
        self.reserved =
            self.access(|_| None, move |entry| entry.reserve(&login, more).map(Some)).await?;
        Ok(())
    }

    /// Stores a new login, in the keyring if that is possible and wanted.
    pub(crate) async fn replace(self, new: Record) -> Result<Kept, McpError> {
        self.write(new, Entry::replace).await
    }

    /// Changes the login where it is.
    pub(crate) async fn update(self, new: Record) -> Result<(), McpError> {
        self.write(new, Entry::update).await.map(drop)
    }

    pub(crate) async fn remove(self) -> Result<(), McpError> {
        self.access(|record| *record = None, Entry::remove).await
    }

    async fn write(
        mut self,
        new: Record,
        how: fn(&Entry, &Record, AtomicFile) -> io::Result<Kept>,
    ) -> Result<Kept, McpError> {
        let (reserved, copy) = (self.reserved.take(), new.clone());
        let in_memory = |record: &mut Option<Record>| {
            *record = Some(copy);
            Kept::Memory
        };
        let on_disk = move |entry: &Entry| {
            how(entry, &new, reserved.map_or_else(|| entry.reserve(&new, 0), Ok)?)
        };
        self.access(in_memory, on_disk).await
    }

    /// The locks are held until the work is done, even if this future is dropped.
    async fn access<T: Send + 'static>(
        &self,
        in_memory: impl FnOnce(&mut Option<Record>) -> T,
        on_disk: impl FnOnce(&Entry) -> io::Result<T> + Send + 'static,
    ) -> Result<T, McpError> {
        let (entry, locks) = match &self.content {
            Content::Memory(record) => return Ok(in_memory(&mut lock(record))),
            Content::Disk(entry) => (entry.clone(), self.locks.clone()),
        };
        blocking(move || {
            let _held = locks;
            on_disk(&entry)
        })
        .await
    }
}

fn other(error: impl fmt::Display) -> McpError {
    McpError::other(error.to_string())
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T, McpError> {
    let done = tokio::time::timeout(ACCESS_TIMEOUT, tokio::task::spawn_blocking(work)).await;
    let done = done.map_err(|_| McpError::other("the store of logins does not answer"))?;
    done.unwrap_or_else(|error| Err(error.into())).map_err(other)
}
