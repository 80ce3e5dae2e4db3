//! The history: recording it, and the commands that show it.

pub(crate) mod list;
pub(crate) mod log;
mod recording;

use mecha::config::Loader;
use mecha_history::{Reader, Record};

pub(crate) use self::recording::{begin, finish, note_origins, record, recorded};
use crate::failure::Failure;
use crate::target;

fn reader(loader: &Loader, server: Option<&str>) -> Result<Reader, Failure> {
    Ok(Reader::new(&target::state_dir(loader)?, server))
}

fn read(reader: &mut Reader) -> Result<Vec<Record>, Failure> {
    reader.read().map_err(|error| Failure::other(format!("cannot read the history: {error}")))
}
