//! The keyring of Linux: the Secret Service on the user's session bus.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::time::Duration;

use mecha_env::{HostEnv, inert_line};
use secret_service::{EncryptionType, Error, Item, SecretService};
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

const LABEL: &str = "mecha: the login to an MCP server";
const CALL_TIMEOUT: Duration = Duration::from_secs(10);
/// For all of an operation, in which the user may be asked to unlock the keyring.
const PROMPT_TIMEOUT: Duration = Duration::from_secs(75);

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Keyring {
    bus: Option<String>,
}

impl Keyring {
    pub(super) fn new(env: &HostEnv) -> Self {
        let usual = || Some(format!("unix:path={}/bus", env.text("XDG_RUNTIME_DIR")?));
        Self { bus: env.text("DBUS_SESSION_BUS_ADDRESS").map(str::to_owned).or_else(usual) }
    }

    /// This one, unless the environment did not say where it is.
    pub(super) fn or<'a>(&'a self, other: &'a Self) -> &'a Self {
        if self.bus.is_some() { self } else { other }
    }

    pub(super) fn get(&self, account: &str) -> io::Result<Option<Vec<u8>>> {
        self.with_service(async |service| match find(service, account).await? {
            Some(item) => item.get_secret().await.map(Some),
            None => Ok(None),
        })
    }

    /// Fails with `NotFound` where there is no bus, no service or no default collection.
    pub(super) fn set(&self, account: &str, secret: &[u8]) -> io::Result<()> {
        self.with_service(async |service| {
            let collection = service.get_default_collection().await?;
            if collection.is_locked().await? {
                collection.unlock().await?;
            }
            let replace = true;
            collection
                .create_item(LABEL, attributes(account), secret, replace, "text/plain")
                .await?;
            Ok(())
        })
    }

    pub(super) fn delete(&self, account: &str) -> io::Result<()> {
        self.with_service(async |service| match find(service, account).await? {
            Some(item) => item.delete().await,
            None => Ok(()),
        })
    }

    /// Blocks while `work` runs. The connection has a runtime of its own on this thread, so nothing
    /// of it outlives the call, and a write goes on even if the caller's runtime is shutting down.
    fn with_service<T>(
        &self,
        work: impl AsyncFnOnce(&SecretService<'_>) -> Result<T, Error>,
    ) -> io::Result<T> {
        let bus =
            zbus::connection::Builder::unix_stream(self.connect()?).method_timeout(CALL_TIMEOUT);
        let late = |_| io::Error::new(ErrorKind::TimedOut, "it did not answer in time");
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let bus = timeout(CALL_TIMEOUT, bus.build()).await.map_err(late)?;
            let done = timeout(PROMPT_TIMEOUT, async {
                // Secrets cross the bus unencrypted: whoever can watch it can also ask for them.
                work(&SecretService::connect_with_existing(EncryptionType::Plain, bus?).await?)
                    .await
            });
            done.await.map_err(late)?.map_err(io_error)
        })
    }

    /// Only a Unix socket of this user is used. Other kinds of address would send the login over
    /// the network, or run a program.
    fn connect(&self) -> io::Result<UnixStream> {
        let absent = |why| io::Error::new(ErrorKind::NotFound, why);
        let address = self.bus.as_deref().ok_or_else(|| absent("there is no session bus"))?;
        let stream = sockets(address).find_map(|socket| UnixStream::connect_addr(&socket).ok());
        let stream = stream.ok_or_else(|| absent("the session bus cannot be reached"))?;
        if rustix::net::sockopt::socket_peercred(&stream)?.uid != rustix::process::geteuid() {
            return Err(absent("the session bus is another user's"));
        }
        Ok(stream)
    }
}

/// The account's item, unlocked.
async fn find<'a>(
    service: &'a SecretService<'_>,
    account: &str,
) -> Result<Option<Item<'a>>, Error> {
    let mut found = service.search_items(attributes(account)).await?;
    match (found.unlocked.pop(), found.locked.pop()) {
        (None, Some(locked)) => locked.unlock().await.map(|()| Some(locked)),
        (unlocked, _) => Ok(unlocked),
    }
}

/// Stored logins are found by these, so they must not change.
fn attributes(account: &str) -> HashMap<&str, &str> {
    [("service", "mecha"), ("account", account)].into()
}

fn io_error(error: Error) -> io::Error {
    match error {
        Error::Prompt => io::Error::new(ErrorKind::PermissionDenied, "it was not unlocked"),
        Error::NoResult => io::Error::new(ErrorKind::NotFound, "it has no default collection"),
        Error::Zbus(zbus::Error::MethodError(name, ..)) => {
            let is_absent = name.as_str() == "org.freedesktop.DBus.Error.ServiceUnknown";
            let kind = if is_absent { ErrorKind::NotFound } else { ErrorKind::Other };
            io::Error::new(kind, inert_line(name.as_str()))
        }
        other => io::Error::other(inert_line(&other.to_string())),
    }
}

/// The Unix sockets in a bus address, which may list several.
fn sockets(address: &str) -> impl Iterator<Item = SocketAddr> {
    let unix = address.split(';').filter_map(|one| one.strip_prefix("unix:"));
    unix.flat_map(|pairs| pairs.split(',')).filter_map(|pair| {
        let (key, value) = pair.split_once('=')?;
        let value = percent_encoding::percent_decode_str(value).decode_utf8().ok()?;
        match key {
            "path" => SocketAddr::from_pathname(&*value).ok(),
            "abstract" => SocketAddr::from_abstract_name(&*value).ok(),
            _ => None,
        }
    })
}
