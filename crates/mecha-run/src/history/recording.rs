//! This process's recorder. Only `serve`, `call` and the pass-through form have one.

use std::collections::BTreeMap;
use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

use mecha::sandbox::{Event, Events};
use mecha_history::{Activity, Recorder};
use mecha_state::Dirs;

use crate::target::Target;

/// How long an exit waits for a slow disk.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

static RECORDER: OnceLock<Recorder> = OnceLock::new();

/// Records from now on, unless the user has turned that off.
pub(crate) fn begin() {
    let dirs = Dirs::find(|name| std::env::var_os(name));
    let is_off = std::env::var_os("MECHA_NO_HISTORY").is_some_and(|value| !value.is_empty())
        || dirs.config.is_some_and(|dir| dir.join("no-history").exists());
    if let Some(state) = dirs.state.filter(|_| !is_off) {
        RECORDER.get_or_init(|| Recorder::new(&state));
    }
}

/// Writes what is left, before this process exits.
pub(crate) fn finish() {
    if RECORDER.get().is_some_and(|recorder| !recorder.flush(FLUSH_TIMEOUT)) {
        tracing::warn!("the last of the history is lost: the disk took over {FLUSH_TIMEOUT:?}");
    }
}

/// Events only name their server, so this tells the history which file each comes from.
pub(crate) fn note_origins(Target { file, here, .. }: &Target) {
    let Some(recorder) = RECORDER.get() else { return };
    let servers = file.entries.iter().flat_map(|entry| &entry.definition).map(|it| &it.server);
    let origins =
        BTreeMap::from_iter(servers.filter_map(|it| Some((it.label(), it.origin.as_ref()?))));
    let of_groups = file.groups.iter().filter_map(|group| {
        Some((group.name.as_str(), *origins.get(group.members.first()?.as_str())?))
    });
    for (name, origin) in of_groups.chain(origins.clone()) {
        recorder.set_origin(name, origin.clone(), here.clone());
    }
}

/// Records what has no event.
pub(crate) fn record(server: &str, activity: Activity) {
    if let Some(recorder) = RECORDER.get() {
        recorder.record(SystemTime::now(), server.to_owned(), activity);
    }
}

/// Where events go: to the history, and to `log` if there is one.
pub(crate) fn recorded(log: Option<impl Fn(&Event) + Send + Sync + 'static>) -> Events {
    let recorder = RECORDER.get();
    if recorder.is_none() && log.is_none() {
        return Events::default();
    }
    Events::to(move |event| {
        if let Some(log) = &log {
            log(&event);
        }
        if let Some(recorder) = recorder {
            recorder.record_event(event);
        }
    })
}
