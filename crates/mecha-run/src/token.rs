//! The token that `serve --http` asks for unless it is given one, and `mecha-run token`.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use mecha::config::Loader;
use mecha_state::AtomicFile;
use rustix::fs::{Mode, OFlags};
use serde::{Deserialize, Serialize};

use crate::failure::{Code, Failure};
use crate::{output, target};

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Record {
    format: u32,
    token: String,
}

pub(crate) async fn run(renew: bool) -> Result<Code, Failure> {
    let path = path()?;
    if renew {
        write_new(&path, true)?;
    }
    output::result(stored(&path)? + "\n").await?;
    Ok(Code::SUCCESS)
}

pub(crate) fn path() -> Result<PathBuf, Failure> {
    Ok(target::state_dir(&Loader::from_env())?.join("http-token.json"))
}

/// The token in `path`, which is made if there is none.
pub(crate) fn stored(path: &Path) -> Result<String, Failure> {
    let read = match read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            write_new(path, false)?;
            read(path)
        }
        read => read,
    };
    read.map_err(|error| {
        Failure::usage(format!("cannot use the token in {}: {error}", path.display()))
            .with_help("`mecha-run token --renew` replaces it")
    })
}

fn read(path: &Path) -> io::Result<String> {
    let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty())?);
    let metadata = file.metadata()?;
    if metadata.uid() != rustix::process::geteuid().as_raw() || metadata.mode() & 0o077 != 0 {
        return Err(io::Error::other("other users have access to the file"));
    }
    // The parser's own error could quote the token.
    match serde_json::from_reader(io::BufReader::new(file.take(4096))) {
        Ok(Record { format: FORMAT, token }) if mecha_gateway::Token::new(&token).is_some() => {
            Ok(token)
        }
        _ => Err(io::Error::other("the file is damaged, or is of another version")),
    }
}

/// The file appears whole, with mode 0600. Of two that make it at once, the first wins.
fn write_new(path: &Path, replace: bool) -> Result<(), Failure> {
    let write = || -> io::Result<()> {
        let mut random = [0; 32];
        getrandom::fill(&mut random).map_err(|error| io::Error::other(error.to_string()))?;
        let record = Record { format: FORMAT, token: format!("mecha_{}", hex::encode(random)) };
        let text = serde_json::to_string_pretty(&record)? + "\n";
        let staged = AtomicFile::private(path)?.holding(text)?;
        if replace {
            return staged.commit();
        }
        staged.file().sync_all()?;
        staged.commit_if_absent().inspect(|()| AtomicFile::sync_name(path))
    };
    write().map_err(|error| Failure::other(mecha_state::write_error(path, &error)))
}
