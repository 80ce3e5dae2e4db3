//! Files that hold one secret each: a `{ file = "PATH" }` value, or a TLS key.
//!
//! This process remembers each one that it was asked to read, and every later launch hides them
//! all. So no server reads another's secret, whichever config or flag named it.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use mecha_state::lock;
use mecha_state::untrusted::{self, Follow};
use mecha_state::walk::Walk;

use crate::{Backend, Definition, Encoding, Workspace};

/// Linux passes no variable of twice this size to a program.
const MAX_BYTES: u64 = 64 << 10;

static KNOWN: Mutex<Known> =
    Mutex::new(Known { named: BTreeSet::new(), hidden: BTreeSet::new(), links: BTreeSet::new() });

/// The files that this process was asked to read.
#[derive(Clone, Debug)]
pub struct Known {
    /// Each by the absolute path that named it.
    pub named: BTreeSet<PathBuf>,
    /// The real paths that no server may read or write.
    pub hidden: BTreeSet<PathBuf>,
    /// The links that lead to those, which no server may change.
    pub links: BTreeSet<PathBuf>,
}

/// Looks at the files so far.
pub fn known<T>(look: impl FnOnce(&Known) -> T) -> T {
    look(&lock(&KNOWN))
}

/// What was found at a path.
pub struct SecretFile {
    /// Its text, with no byte-order mark and no line end at its end; or why there is none.
    pub text: Result<String, String>,
    /// The links that led to it, other than those of a Kubernetes volume.
    pub links: Vec<PathBuf>,
}

/// Reads the file at this absolute path, and has it hidden from now on, even if it is missing.
pub fn read(path: &Path) -> SecretFile {
    // A fuzzer reads no file of the machine: there, a file's name is its content.
    if cfg!(fuzzing) {
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        return SecretFile { text: Ok(name), links: Vec::new() };
    }
    crate::watch::note(path);
    let (walk, found) = Walk::as_far_as_possible(path);
    let text = found.and_then(|()| untrusted::read(&walk.real, Follow::None, MAX_BYTES + 1));
    let hidden = match volume(&walk) {
        Some(volume) => volume.to_owned(),
        None if text.is_ok() => walk.real.clone(),
        None => Walk::of_future(path).map_or_else(|_| path.to_owned(), |walk| walk.real),
    };
    let links = walk.links.into_iter().map(|link| link.path);
    let links: Vec<_> = links.filter(|link| !link.starts_with(&hidden)).collect();
    let mut known = lock(&KNOWN);
    known.named.insert(path.to_owned());
    known.links.extend(links.iter().cloned());
    // A directory that was named by mistake may be a server's workspace.
    if !path.is_dir() {
        known.hidden.insert(hidden);
    }
    SecretFile { text: decode(text), links }
}

/// Sets [`Definition::secret_files`], for a server that is started in `here`.
pub fn note_in_grants(definition: &mut Definition, here: &Path) {
    let Definition { server, sandbox, secret_files, .. } = definition;
    let is_confined = server.remote.is_none() && sandbox.kind != Backend::None;
    if !is_confined || known(|known| known.hidden.is_empty()) {
        return;
    }
    let workspace = match &sandbox.workspace {
        Workspace::Given => Some(here),
        Workspace::Dir(dir) => Some(dir.as_path()),
        Workspace::None => None,
    };
    let grants = sandbox.ro.iter().chain(&sandbox.rw).map(PathBuf::as_path).chain(workspace);
    let grants = Vec::from_iter(grants.filter_map(|path| here.join(path).canonicalize().ok()));
    let is_granted = |path: &&PathBuf| grants.iter().any(|grant| path.starts_with(grant));
    *secret_files = known(|known| known.hidden.iter().filter(is_granted).cloned().collect());
}

/// The Kubernetes volume that a path ends in. There `NAME` is a link to `..data/NAME`, and each
/// update points `..data` at a new directory `..TIME`, so a file has no lasting real path.
fn volume(walk: &Walk) -> Option<&Path> {
    let volume = walk.links.iter().rfind(|link| link.path.ends_with("..data"))?.path.parent()?;
    let version = walk.real.strip_prefix(volume).ok()?.iter().next();
    version.is_none_or(|name| name.as_encoded_bytes().starts_with(b"..")).then_some(volume)
}

fn decode(bytes: io::Result<Vec<u8>>) -> Result<String, String> {
    let bytes = bytes.map_err(|error| match error.kind() {
        io::ErrorKind::InvalidInput => "it is not a regular file".to_owned(),
        _ => error.to_string(),
    })?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(format!("it is larger than {} KiB", MAX_BYTES >> 10));
    }
    let (_, text) = Encoding::decode(&bytes).map_err(|error| error.cause().to_owned())?;
    match text.trim_end_matches(['\r', '\n']) {
        "" => Err("it is empty".into()),
        // This also keeps out /proc/self/environ, which would be every variable at once.
        text if text.contains('\0') => Err("it holds a NUL character".into()),
        text => Ok(text.to_owned()),
    }
}
