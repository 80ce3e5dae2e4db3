//! Where events go: to the history, and with `--events FILE`, there as one line of JSON each.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Once;

use mecha::sandbox::{Event, Events};

use crate::failure::Failure;

type Log = Box<dyn Fn(&Event) + Send + Sync>;

pub(crate) fn open(path: Option<&Path>) -> Result<Events, Failure> {
    open_with(path, None)
}

/// The same, where `observer` is shown each event too.
pub(crate) fn open_with(path: Option<&Path>, observer: Option<Log>) -> Result<Events, Failure> {
    let logs = Vec::from_iter(path.map(open_log).transpose()?.into_iter().chain(observer));
    let all = |logs: Vec<Log>| move |event: &Event| logs.iter().for_each(|log| log(event));
    Ok(crate::history::recorded(Some(logs).filter(|logs| !logs.is_empty()).map(all)))
}

fn open_log(path: &Path) -> Result<Log, Failure> {
    if is_standard_error(path) {
        // Or a server could write an event.
        crate::log::name_servers(true);
        return Ok(Box::new(|event| {
            if let Ok(line) = serde_json::to_string(event) {
                mecha_terminal::stderr::event(line + "\n");
            }
        }));
    }
    // It may lie in a workspace, where a server could have left a link in its place.
    let follow = path.starts_with("/dev") || path.starts_with("/proc");
    let flags = if follow { 0 } else { rustix::fs::OFlags::NOFOLLOW.bits().cast_signed() };
    let file = File::options()
        .append(true)
        .create(true)
        .mode(0o600)
        .custom_flags(flags)
        .open(path)
        .map_err(|error| {
            let cause = if path.is_symlink() {
                "it is a link; name the file itself".into()
            } else {
                error.to_string()
            };
            Failure::usage(format!("`--events {}`: {cause}", path.display()))
        })?;
    let (path, warned) = (path.to_owned(), Once::new());
    Ok(Box::new(move |event| {
        // One write, so that lines of several processes never mix.
        let line = serde_json::to_string(event).map(|line| line + "\n");
        if let Err(error) =
            line.map_err(Into::into).and_then(|line| (&file).write_all(line.as_bytes()))
        {
            warned
                .call_once(|| tracing::warn!("events are being lost: {}: {error}", path.display()));
        }
    }))
}

fn is_standard_error(path: &Path) -> bool {
    ["/dev/stderr", "/dev/fd/2", "/proc/self/fd/2"].iter().any(|name| path == Path::new(name))
}
