//! A client may restart a gateway with arguments that it read before `allow` or `revoke` changed
//! its file. `changed/v1/HASH` in the state directory tells the gateway of that: each line is the
//! hash of the flags that an entry of that file and name had before or after a change, in order.
//! Such entries can be several, one for each project, so a line with a `=` says which was left with what.

use std::path::{Path, PathBuf};
use std::{fs, io};

use mecha_config::Loader;
use mecha_state::{AtomicFile, digest};

use super::{Flag, Inventory, Protection, Server};
use crate::AdoptError;

const CHANGED: &str = "changed/v1";
const MAX_LINES: usize = 256;
/// A line which says that the flags had a variable, which a client may have expanded to anything.
const ANY: &str = "*";

fn record(state: &Path, origin: &Path, name: &str) -> PathBuf {
    state.join(CHANGED).join(digest(&[origin.as_os_str().as_encoded_bytes(), name.as_bytes()]))
}

/// Empty if there is none. One that cannot be read is an error, since it may hold a revocation.
fn read(record: &Path) -> io::Result<String> {
    use io::ErrorKind::{NotADirectory, NotFound};
    match fs::read_to_string(record) {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(String::new()),
        result => result,
    }
}

fn hash(flags: &[Flag]) -> String {
    let words = Vec::from_iter(flags.iter().flat_map(Flag::words));
    digest(&Vec::from_iter(words.iter().map(String::as_bytes)))
}

fn entry_mark(server: &Server) -> String {
    digest(&Vec::from_iter(server.keys.iter().map(String::as_bytes))) + "="
}

/// Records an entry's policy flags before and after a change.
pub(super) fn remember(state: &Path, server: &Server, flags: &[Vec<Flag>; 2]) -> io::Result<()> {
    let path = record(state, &server.origin, &server.name);
    let (old, [before, after]) = (read(&path)?, flags.each_ref().map(|it| hash(it)));
    let has_variable = flags[0].iter().flat_map(|it| &it.value).any(|it| it.contains(['$', '{']));
    let left = entry_mark(server) + &after;
    let lines = old.lines().chain(has_variable.then_some(ANY)).chain([&*before, &*left, &*after]);
    let lines = Vec::from_iter(lines);
    let kept = lines[lines.len().saturating_sub(MAX_LINES)..].join("\n");
    AtomicFile::private(&path)?.holding(kept)?.commit()
}

/// The command line that replaces `words`, if the entry's file still has the flags that the last change
/// left there and `words` has earlier ones. An edit by anyone else waits until the client reads it.
pub(super) fn command_line(
    loader: &Loader,
    here: &Path,
    (origin, name): (&Path, &str),
    words: &[String],
) -> Result<Option<Vec<String>>, AdoptError> {
    let Some(state) = mecha_config::dirs(loader).state else { return Ok(None) };
    let record = record(&state, origin, name);
    let lines = read(&record).map_err(|error| {
        AdoptError::Unmanaged(format!(
            "cannot tell whether grants of server {name:?} were revoked: {}: {error}\n \
             help: make that path readable, or remove the file and restart the client",
            record.display()
        ))
    })?;
    let mut placed = Flag::of_process(words);
    placed.retain(|(flag, _)| flag.is_policy());
    let own = Vec::from_iter(placed.iter().map(|(flag, _)| flag.clone()));
    let own_hash = hash(&own);
    let is_earlier = lines.lines().any(|line| line == own_hash || line == ANY);
    if !is_earlier || lines.lines().next_back() == Some(&own_hash) {
        return Ok(None);
    }
    let Some(server) = Inventory::read(loader, here).servers.into_iter().find(|it| {
        let left = lines.lines().rev().find_map(|line| line.strip_prefix(&entry_mark(it)));
        let is_as_left = it.protection == Protection::Protected && left == Some(&hash(&it.grants));
        it.origin == origin && it.name == name && it.runs_in(here) && is_as_left
    }) else {
        return Ok(None);
    };
    let config = server.config(loader, here)?;
    let entry = server.entry(&config)?;
    // The client may have expanded a variable to anything.
    let is_variable = |value: &String| entry.expand(value).ok().as_ref() != Some(value);
    let agree = |(own, written): (&Flag, &Flag)| {
        own == written || own.name == written.name && written.value.iter().any(is_variable)
    };
    if own.len() == server.grants.len() && own.iter().zip(&server.grants).all(agree) {
        return Ok(None);
    }
    let written = server.grants.iter().flat_map(Flag::words).map(|word| entry.expand(&word));
    let written = written.collect::<Result<Vec<_>, _>>().map_err(|error| {
        AdoptError::Unmanaged(format!(
            "server {name:?} was started with the flags that it had before a change: {error}\n \
             help: restart its client"
        ))
    })?;
    let removed = Vec::from_iter(placed.iter().map(|(_, place)| place));
    Ok(Some(Flag::replace_in(words, &removed, written)).filter(|new| new != words))
}
