//! One URL's file in the user's store. It holds the login, or says that the keyring does.
//!
//! So there is one place to look, an unreachable keyring is not mistaken for a logout, and a
//! process learns of a change without asking the keyring at every request.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use mecha_state::lock;
use mecha_state::{AtomicFile, file_lock, make_private_parent};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::keyring::Keyring;
use super::{Kept, LOCK_TIMEOUT};
use crate::record::{Record, Secret};

const VERSION: u32 = 1;
const MAX_BYTES: u64 = 4 << 20;
const START_OVER: &str = "\n help: `mecha-run logout` forgets it, so that you can log in anew";

/// The content of the file, and of the keyring's item.
#[derive(Default, Serialize, Deserialize)]
struct Stored {
    version: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    login: Option<Record>,
    #[serde(skip_serializing_if = "Option::is_none")]
    keyring: Option<Item>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Item {
    /// Random, so that two state directories, which have a lock each, never share an item.
    account: String,
    /// Changes at every write.
    stamp: String,
    /// Clients start their servers with few variables, and so without the keyring's address.
    #[serde(flatten)]
    keyring: Keyring,
}

pub(super) struct Entry {
    url: String,
    path: PathBuf,
    keyring: Keyring,
    prefers_keyring: bool,
    /// What the keyring held at a stamp.
    seen: Mutex<Option<(String, Record)>>,
}

impl Entry {
    pub(super) fn new(dir: &Path, url: &str, keyring: Keyring, prefers_keyring: bool) -> Self {
        let hash = hex::encode(Sha256::digest(url));
        let path = dir.join(hash + ".json");
        Self { url: url.into(), path, keyring, prefers_keyring, seen: Mutex::default() }
    }

    /// Waits for the lock. The kernel releases it when its holder dies. The file is never removed,
    /// or two processes could each lock one.
    pub(super) fn lock(&self) -> io::Result<File> {
        let lock = || {
            make_private_parent(&self.path)?;
            let directory = self.path.parent().unwrap_or(&self.path);
            fs::set_permissions(directory, Permissions::from_mode(0o700))?;
            let path = self.path.with_extension("lock");
            let file = File::options().append(true).create(true).mode(0o600).open(path)?;
            file_lock::lock(&file, LOCK_TIMEOUT).map(|()| file)
        };
        lock().map_err(|error| self.cannot("lock", &error))
    }

    pub(super) fn read(&self) -> io::Result<Option<Record>> {
        *lock(&self.seen) = None;
        self.peek()
    }

    pub(super) fn peek(&self) -> io::Result<Option<Record>> {
        let Stored { mut login, keyring, .. } = self.file()?;
        if let Some(item) = keyring {
            // Held meanwhile, so that many requests make one prompt to unlock.
            let mut seen = lock(&self.seen);
            if seen.as_ref().is_none_or(|(stamp, _)| *stamp != item.stamp) {
                let bytes = self.keyring.or(&item.keyring).get(&item.account).map_err(|error| {
                    io::Error::other(format!(
                        "the keyring that holds it fails: {error}{START_OVER}"
                    ))
                })?;
                *seen = parse(&bytes.unwrap_or_default())?.login.map(|login| (item.stamp, login));
            }
            login = seen.as_ref().map(|(_, login)| login.clone());
        }
        Ok(login.filter(|login| login.url == self.url))
    }

    /// Reserves disk space for `login` and `more` bytes.
    pub(super) fn reserve(&self, login: &Record, more: usize) -> io::Result<AtomicFile> {
        let bytes = (serde_json::to_vec(login)?.len() + more) as u64;
        let room = AtomicFile::private(&self.path).and_then(|staged| staged.reserving(bytes));
        room.map_err(|error| self.cannot("write", &error))
    }

    pub(super) fn replace(&self, login: &Record, room: AtomicFile) -> io::Result<Kept> {
        self.write(login, room, self.item(), self.prefers_keyring)
    }

    pub(super) fn update(&self, login: &Record, room: AtomicFile) -> io::Result<Kept> {
        let item = self.item();
        let is_in_keyring = item.is_some();
        self.write(login, room, item, is_in_keyring)
    }

    pub(super) fn remove(&self) -> io::Result<()> {
        self.discard(self.item());
        AtomicFile::sweep_beside(&self.path);
        match fs::remove_file(&self.path) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(self.cannot("remove", &error)),
            _ => Ok(()),
        }
    }

    /// If the keyring fails, the login goes into the file, so that it is not lost.
    fn write(
        &self,
        login: &Record,
        room: AtomicFile,
        old: Option<Item>,
        to_keyring: bool,
    ) -> io::Result<Kept> {
        let whole = Stored { version: VERSION, login: Some(login.clone()), keyring: None };
        let whole = serde_json::to_vec(&whole)?;
        if to_keyring {
            let stamp = Secret::random().map_err(io::Error::other)?.expose().to_owned();
            let (account, keyring) = match &old {
                Some(old) => (old.account.clone(), self.keyring.or(&old.keyring).clone()),
                None => (stamp.clone(), self.keyring.clone()),
            };
            match keyring.set(&account, &whole) {
                Ok(()) => {
                    let keyring = Some(Item { account, stamp, keyring });
                    let pointer = Stored { version: VERSION, login: None, keyring };
                    return self.save(room, &serde_json::to_vec(&pointer)?).map(|()| Kept::Keyring);
                }
                Err(error) if old.is_none() && error.kind() == ErrorKind::NotFound => {
                    tracing::debug!("there is no keyring: {error}");
                }
                Err(error) => tracing::warn!("a login goes into a file, not the keyring: {error}"),
            }
        }
        self.save(room, &whole)?;
        self.discard(old);
        Ok(Kept::File(self.path.clone()))
    }

    fn discard(&self, item: Option<Item>) {
        if let Some(item) = item
            && let Err(error) = self.keyring.or(&item.keyring).delete(&item.account)
        {
            tracing::warn!("the keyring still has mecha's item {}: {error}", item.account);
        }
    }

    fn item(&self) -> Option<Item> {
        self.file().ok()?.keyring
    }

    fn file(&self) -> io::Result<Stored> {
        let read = || {
            let file = File::open(&self.path)?;
            if file.metadata()?.permissions().mode() & 0o077 != 0 {
                return Err(io::Error::other(format!("its mode is not 0600{START_OVER}")));
            }
            let mut bytes = Vec::new();
            file.take(MAX_BYTES).read_to_end(&mut bytes)?;
            parse(&bytes)
        };
        match read() {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Stored::default()),
            read => read.map_err(|error| self.cannot("use", &error)),
        }
    }

    fn save(&self, room: AtomicFile, bytes: &[u8]) -> io::Result<()> {
        room.holding(bytes)
            .and_then(AtomicFile::commit)
            .map_err(|error| self.cannot("write", &error))
    }

    fn cannot(&self, verb: &str, error: &io::Error) -> io::Error {
        io::Error::other(format!("cannot {verb} {}: {error}", self.path.display()))
    }
}

/// What is damaged or incomplete is no login. What a later version wrote is left alone.
fn parse(bytes: &[u8]) -> io::Result<Stored> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }

    match serde_json::from_slice(bytes) {
        Ok(Versioned { version: VERSION }) => Ok(serde_json::from_slice(bytes).unwrap_or_default()),
        Ok(Versioned { version }) if version > VERSION => Err(io::Error::other(format!(
            "it has version {version}, which needs a newer mecha{START_OVER}"
        ))),
        _ => Ok(Stored::default()),
    }
}
