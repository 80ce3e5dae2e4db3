//! The keyring of Linux: the Secret Service on the user's session bus.

use std::io::{self, ErrorKind};
use std::time::Duration;

use mecha_env::HostEnv;
use serde::{Deserialize, Serialize};

use super::dbus::{Bus, Reader, Writer};

const NAME: &str = "org.freedesktop.secrets";
const ROOT: &str = "/org/freedesktop/secrets";
/// The path that stands for no object.
const NONE: &str = "/";
const CALL_TIME: Duration = Duration::from_secs(10);
const PROMPT_TIME: Duration = Duration::from_secs(60);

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
        let mut service = self.connect()?;
        let Some(item) = service.find(account)? else { return Ok(None) };
        let session = service.open_session()?;
        let mut reply = service.call(&item, "Item.GetSecret", "o", Writer::new().text(&session))?;
        let (_session, _parameters) = (reply.text()?, reply.bytes()?);
        reply.bytes().map(Some)
    }

    /// Fails with `NotFound` where there is no keyring to speak of.
    pub(super) fn set(&self, account: &str, secret: &[u8]) -> io::Result<()> {
        let mut service = self.connect()?;
        let alias = Writer::new().text("default");
        let collection = service.call(ROOT, "Service.ReadAlias", "s", alias)?.text()?;
        if collection == NONE {
            return Err(io::Error::new(ErrorKind::NotFound, "it has no default collection"));
        }
        service.unlock(&collection)?;
        let session = service.open_session()?;
        let properties = Writer::new().array(8, |entries| {
            let entries = entries.text("org.freedesktop.Secret.Item.Label").signature("s");
            let entries = entries.text("mecha: the login to an MCP server").align(8);
            let entries = entries.text("org.freedesktop.Secret.Item.Attributes");
            attributes(entries.signature("a{ss}"), account)
        });
        let body = properties.align(8).text(&session).bytes(&[]).bytes(secret).text("text/plain");
        let body = body.number(u32::from(true)); // It replaces the item with these attributes.
        let mut reply =
            service.call(&collection, "Collection.CreateItem", "a{sv}(oayays)b", body)?;
        let _item = reply.text()?;
        service.prompt(&reply.text()?)
    }

    pub(super) fn delete(&self, account: &str) -> io::Result<()> {
        let mut service = self.connect()?;
        let Some(item) = service.find(account)? else { return Ok(()) };
        let prompt = service.call(&item, "Item.Delete", "", Writer::new())?.text()?;
        service.prompt(&prompt)
    }

    fn connect(&self) -> io::Result<Service> {
        let absent = || io::Error::new(ErrorKind::NotFound, "there is no session bus");
        Bus::connect(self.bus.as_deref().ok_or_else(absent)?, CALL_TIME).map(Service)
    }
}

struct Service(Bus);

impl Service {
    fn call(&mut self, path: &str, method: &str, types: &str, body: Writer) -> io::Result<Reader> {
        self.0.call(NAME, path, &format!("org.freedesktop.Secret.{method}"), types, body)
    }

    /// Secrets cross the bus as they are: whoever can watch it can also ask for them.
    fn open_session(&mut self) -> io::Result<String> {
        let plain = Writer::new().text("plain").signature("s").text("");
        let mut reply = self.call(ROOT, "Service.OpenSession", "sv", plain)?;
        let (_type, _output) = (reply.signature()?, reply.text()?);
        reply.text()
    }

    /// The account's item, unlocked.
    fn find(&mut self, account: &str) -> io::Result<Option<String>> {
        let query = attributes(Writer::new(), account);
        let mut reply = self.call(ROOT, "Service.SearchItems", "a{ss}", query)?;
        if let Some(unlocked) = reply.texts()?.pop() {
            return Ok(Some(unlocked));
        }
        reply.texts()?.pop().map(|locked| self.unlock(&locked).map(|()| locked)).transpose()
    }

    fn unlock(&mut self, object: &str) -> io::Result<()> {
        let objects = Writer::new().array(4, |objects| objects.text(object));
        let mut reply = self.call(ROOT, "Service.Unlock", "ao", objects)?;
        let _unlocked = reply.texts()?;
        self.prompt(&reply.text()?)
    }

    /// Has the service ask the user, if it wants to.
    fn prompt(&mut self, prompt: &str) -> io::Result<()> {
        if prompt == NONE {
            return Ok(());
        }
        self.0.subscribe(&format!("type='signal',sender='{NAME}',path='{prompt}'"))?;
        self.call(prompt, "Prompt.Prompt", "s", Writer::new().text(""))?;
        match self.0.signal(prompt, PROMPT_TIME)?.number()? {
            0 => Ok(()),
            _dismissed => Err(io::Error::new(ErrorKind::PermissionDenied, "it was not unlocked")),
        }
    }
}

fn attributes(writer: Writer, account: &str) -> Writer {
    writer.array(8, |pairs| {
        pairs.text("service").text("mecha").align(8).text("account").text(account)
    })
}
