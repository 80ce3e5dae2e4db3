//! Where logins are kept, and whose turn it is to change one.

#[cfg(target_os = "linux")]
mod dbus;
mod disk;
#[cfg_attr(target_os = "linux", path = "secret_service.rs")]
#[cfg_attr(not(target_os = "linux"), path = "keychain.rs")]
mod keyring;

use std::collections::BTreeMap;
use std::fs::File;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{fmt, io};

use mecha_env::HostEnv;
use mecha_state::AtomicFile;
use tokio::sync::OwnedMutexGuard;

use self::disk::Entry;
use self::keyring::Keyring;
use super::record::Record;
use crate::{McpError, McpErrorKind};

/// Long enough for a user to unlock the keyring.
const ACCESS_TIME: Duration = Duration::from_secs(90);
/// Longer than a refresh with a slow keyring takes.
const TURN_TIME: Duration = Duration::from_secs(180);

/// Where logins are kept. Clones share their content.
#[derive(Clone)]
pub struct Store(Place);

#[derive(Clone)]
enum Place {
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
        let state = mecha_state::Dirs::find(|name| env.text(name)).state.ok_or_else(|| {
            wrong("there is no directory to keep logins in\n help: set HOME or XDG_STATE_HOME")
        })?;
        let prefers_keyring = match env.text("MECHA_TOKEN_STORE") {
            None | Some("auto") => true,
            Some("file") => false,
            Some(_) => return Err(wrong("MECHA_TOKEN_STORE must be `auto` or `file`")),
        };
        let (directory, keyring) = (state.join("oauth"), Keyring::new(env));
        Ok(Self(Place::User { directory, keyring, prefers_keyring }))
    }

    /// An empty one that lasts as long as its clones.
    pub fn memory() -> Self {
        Self(Place::Memory(Arc::default()))
    }

    pub(super) fn slot(&self, url: &str) -> Slot {
        let slot = |content| Slot { url: url.into(), queue: Arc::default(), content };
        match &self.0 {
            Place::Memory(slots) => {
                let empty = || slot(Content::Memory(Arc::default()));
                locked(slots).entry(url.into()).or_insert_with(empty).clone()
            }
            Place::User { directory, keyring, prefers_keyring } => {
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

/// The place of one URL's login.
#[derive(Clone)]
pub(super) struct Slot {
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
    pub(super) fn url(&self) -> &str {
        &self.url
    }

    /// The login, which another process may be about to change. Cheap enough for every request.
    pub(super) async fn peek(&self) -> Result<Option<Record>, McpError> {
        match self.content.clone() {
            Content::Memory(record) => Ok(locked(&record).clone()),
            Content::Disk(entry) => blocking(move || entry.peek()).await,
        }
    }

    /// Waits until no other task or process has a turn.
    pub(super) async fn turn(&self) -> Result<Turn, McpError> {
        let wait = async {
            let in_process = self.queue.clone().lock_owned().await;
            let mut on_disk = None;
            while let (Content::Disk(entry), None) = (self.content.clone(), &on_disk) {
                on_disk = blocking(move || entry.try_lock()).await?;
                if on_disk.is_none() {
                    tokio::time::sleep(Duration::from_millis(25)).await;
                }
            }
            let locks = Arc::new((in_process, on_disk));
            Ok(Turn { content: self.content.clone(), locks, room: Mutex::default() })
        };
        let stuck = |_| Err(McpError::other("another process keeps its login locked"));
        tokio::time::timeout(TURN_TIME, wait).await.unwrap_or_else(stuck)
    }
}

/// The sole right to change a login.
pub(super) struct Turn {
    content: Content,
    locks: Arc<(OwnedMutexGuard<()>, Option<File>)>,
    room: Mutex<Option<AtomicFile>>,
}

impl Turn {
    pub(super) async fn read(&self) -> Result<Option<Record>, McpError> {
        match &self.content {
            Content::Memory(record) => Ok(locked(record).clone()),
            Content::Disk(entry) => self.on(entry, Entry::read).await,
        }
    }

    /// Takes the room on the disk for this turn's write, of `login` and up to `more` bytes.
    pub(super) async fn reserve(&self, login: Record, more: usize) -> Result<(), McpError> {
        if let Content::Disk(entry) = &self.content {
            let room = self.on(entry, move |entry| entry.reserve(&login, more)).await?;
            *locked(&self.room) = Some(room);
        }
        Ok(())
    }

    /// Stores a new login, in the best place that there is.
    pub(super) async fn replace(&self, new: Record) -> Result<Kept, McpError> {
        self.write(new, Entry::replace).await
    }

    /// Changes the login where it is.
    pub(super) async fn update(&self, new: Record) -> Result<(), McpError> {
        self.write(new, Entry::update).await.map(drop)
    }

    pub(super) async fn remove(&self) -> Result<(), McpError> {
        match &self.content {
            Content::Memory(record) => *locked(record) = None,
            Content::Disk(entry) => self.on(entry, Entry::remove).await?,
        }
        Ok(())
    }

    async fn write(
        &self,
        new: Record,
        how: fn(&Entry, &Record, AtomicFile) -> io::Result<Kept>,
    ) -> Result<Kept, McpError> {
        match &self.content {
            Content::Memory(record) => *locked(record) = Some(new),
            Content::Disk(entry) => {
                let room = locked(&self.room).take();
                let write = move |entry: &Entry| {
                    how(entry, &new, room.map_or_else(|| entry.reserve(&new, 0), Ok)?)
                };
                return self.on(entry, write).await;
            }
        }
        Ok(Kept::Memory)
    }

    /// The locks last as long as the work, even if its future is dropped.
    async fn on<T: Send + 'static>(
        &self,
        entry: &Arc<Entry>,
        work: impl FnOnce(&Entry) -> io::Result<T> + Send + 'static,
    ) -> Result<T, McpError> {
        let (entry, locks) = (entry.clone(), self.locks.clone());
        blocking(move || {
            let _held = locks;
            work(&entry)
        })
        .await
    }
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T, McpError> {
    let done = tokio::time::timeout(ACCESS_TIME, tokio::task::spawn_blocking(work)).await;
    let done = done.map_err(|_| McpError::other("the store of logins does not answer"))?;
    done.unwrap_or_else(|error| Err(error.into())).map_err(|e| McpError::other(e.to_string()))
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
