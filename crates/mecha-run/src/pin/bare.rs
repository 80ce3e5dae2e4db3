//! The pin of a bare command or URL: a lock of its own, `pins/v1/HASH.lock` in the user's state directory.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use mecha::config::{Definition, Loader, Pin, Workspace};
use mecha::sandbox::Events;

use crate::failure::Failure;
use crate::state;

/// What stands in the lock for the config file and the server.
const NAME: &str = "command";

/// Holds the command to its pin, if it has one.
pub(crate) fn load(
    loader: &Loader,
    definition: &mut Definition,
    here: &Path,
) -> Result<(), Failure> {
    let Ok(path) = place(loader, definition, here) else { return Ok(()) };
    // A home that is no directory, or is closed to this user, cannot have been pinned into.
    let state = path.ancestors().nth(3).unwrap_or(&path).metadata();
    let absent = [ErrorKind::NotADirectory, ErrorKind::PermissionDenied];
    if !state.is_err_and(|error| absent.contains(&error.kind())) {
        definition.set_pin(loader.load_lock(&path)?.pin(NAME, NAME).cloned());
    }
    Ok(())
}

/// Pins a bare command that has no pin yet, and holds it to that.
pub(crate) async fn on_first_use(definition: &mut Definition, here: &Path) -> Result<(), Failure> {
    let loader = Loader::from_env();
    place(&loader, definition, here)?;
    load(&loader, definition, here)?;
    if definition.pin.is_none() {
        let pin = mecha::pin::take(definition, here, &Events::default()).await?;
        tracing::warn!(
            "server {:?} is pinned now, with {} tools",
            definition.server.label(),
            pin.tools.len()
        );
        // Where two first uses meet, the earlier one stands.
        save(&loader, definition, here, |earlier| earlier.unwrap_or(pin))?;
        load(&loader, definition, here)?;
    }
    Ok(())
}

pub(super) fn save(
    loader: &Loader,
    definition: &Definition,
    here: &Path,
    pin: impl FnOnce(Option<Pin>) -> Pin,
) -> Result<(), Failure> {
    let path = place(loader, definition, here)?;
    state::make_parent(&path)?;
    loader.update_lock(&path, |lock| {
        let pins = lock.configs.entry(NAME.to_owned()).or_default();
        let pin = pin(pins.remove(NAME));
        pins.insert(NAME.to_owned(), pin);
    })?;
    Ok(())
}

fn place(loader: &Loader, definition: &Definition, here: &Path) -> Result<PathBuf, Failure> {
    let name = match &definition.server.remote {
        Some(remote) => state::sha256(remote.url.as_bytes()),
        None => state::sha256(&identity(definition, here)),
    };
    Ok(state::directory(loader)?.join(format!("pins/v1/{name}.lock")))
}

/// The workspace and the command line. `--name` only sets a prefix, and the grants are in the pin,
/// so that other flags are drift and no fresh start. A client's entry has one pin wherever it starts.
fn identity(Definition { server, sandbox, .. }: &Definition, here: &Path) -> Vec<u8> {
    let workspace = match &sandbox.workspace {
        Workspace::Dir(dir) => dir,
        _ => here,
    };
    // Another spelling of the same directory must find the same pin.
    let workspace = workspace.canonicalize().unwrap_or_else(|_| workspace.to_owned());
    let program = if server.command.is_empty() { &sandbox.image } else { &server.command };
    let words = [program].into_iter().chain(&server.args).map(String::as_bytes);
    let place = match &server.origin {
        Some(file) => vec![b"entry", file.as_os_str().as_encoded_bytes(), server.name.as_bytes()],
        None => vec![workspace.as_os_str().as_encoded_bytes()],
    };
    let parts: Vec<_> = place.into_iter().chain(words).collect();
    parts.join(&0)
}
