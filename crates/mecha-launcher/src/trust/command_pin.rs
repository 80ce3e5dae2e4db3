//! The pin of a bare command or URL: a lock of its own, `pins/v1/HASH.lock` in the user's state directory.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use mecha_config::{Definition, Loader, Pin, Workspace};

use super::{TrustError, sha256, state_dir, unwritable};
use crate::sandbox::Events;

/// The key in the lock for both the config file and the server.
const NAME: &str = "command";

/// Holds a command or URL that is in no config file to its stored pin, if it has one. `here` is the
/// directory given at launch.
pub fn load_command_pin(
    loader: &Loader,
    definition: &mut Definition,
    here: &Path,
) -> Result<(), TrustError> {
    let Ok(path) = pin_path(loader, definition, here) else { return Ok(()) };
    // No pin can have been stored in a home that is not a directory, or that this user cannot enter.
    let state = path.ancestors().nth(3).unwrap_or(&path).metadata();
    let absent = [ErrorKind::NotADirectory, ErrorKind::PermissionDenied];
    if !state.is_err_and(|error| absent.contains(&error.kind())) {
        definition.set_pin(loader.load_lock(&path)?.pin(NAME, NAME).cloned());
    }
    Ok(())
}

/// Pins a command that has no pin yet, which starts it, and then holds it to its pin.
pub async fn pin_on_first_use(
    loader: &Loader,
    definition: &mut Definition,
    here: &Path,
) -> Result<(), TrustError> {
    pin_path(loader, definition, here)?;
    load_command_pin(loader, definition, here)?;
    if definition.pin.is_none() {
        let pin = crate::pin::take(definition, here, &Events::default()).await?;
        let (server, tools) = (definition.server.label(), pin.tools.len());
        tracing::warn!("server {server:?} is pinned now, with {tools} tools");
        // If two first uses race, the earlier pin wins.
        update(loader, definition, here, |earlier| earlier.unwrap_or(pin))?;
        load_command_pin(loader, definition, here)?;
    }
    Ok(())
}

/// Stores `pin` for a command or URL that is in no config file, in place of any that it had.
pub fn save_command_pin(
    loader: &Loader,
    definition: &Definition,
    here: &Path,
    pin: Pin,
) -> Result<(), TrustError> {
    update(loader, definition, here, |_| pin)
}

fn update(
    loader: &Loader,
    definition: &Definition,
    here: &Path,
    pin: impl FnOnce(Option<Pin>) -> Pin,
) -> Result<(), TrustError> {
    let path = pin_path(loader, definition, here)?;
    let directory = path.parent().unwrap_or(&path);
    mecha_state::make_private_parent(&path).map_err(|error| unwritable(directory, &error))?;
    loader.update_lock(&path, |lock| {
        let pins = lock.configs.entry(NAME.to_owned()).or_default();
        let pin = pin(pins.remove(NAME));
        pins.insert(NAME.to_owned(), pin);
    })?;
    Ok(())
}

fn pin_path(loader: &Loader, definition: &Definition, here: &Path) -> Result<PathBuf, TrustError> {
    let name = match &definition.server.remote {
        Some(remote) => sha256(remote.url.as_bytes()),
        None => sha256(&identity(definition, here)),
    };
    Ok(state_dir(loader)?.join(format!("pins/v1/{name}.lock")))
}

/// The workspace and the command line. `--name` only sets a prefix, and the grants are in the pin,
/// so that other flags count as drift, not as a new command. A client's entry has one pin wherever it starts.
fn identity(Definition { server, sandbox, .. }: &Definition, here: &Path) -> Vec<u8> {
    let workspace = match &sandbox.workspace {
        Workspace::Dir(dir) => dir,
        _ => here,
    };
    // Another spelling of the same directory must find the same pin.
    let workspace = workspace.canonicalize().unwrap_or_else(|_| workspace.to_owned());
    let program = if server.command.is_empty() { &sandbox.image } else { &server.command };
    let words = [program].into_iter().chain(&server.args).map(String::as_bytes);
    let scope = match &server.origin {
        Some(file) => vec![b"entry", file.as_os_str().as_encoded_bytes(), server.name.as_bytes()],
        None => vec![workspace.as_os_str().as_encoded_bytes()],
    };
    let parts: Vec<_> = scope.into_iter().chain(words).collect();
    parts.join(&0)
}
