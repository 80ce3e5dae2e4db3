//! `mecha-run log`: what servers did, and what was stopped.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use mecha::config::Loader;
use mecha::env::inert_line;
use mecha_adopt::{AdoptError, Inventory, Server};
use mecha_history::{Activity, Record, distinct_denials, is_same_file};
use mecha_rules::shell_word;
use mecha_terminal::style::Tone;
use rustix::event::{PollFd, PollFlags, poll};
use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use super::{read, reader};
use crate::args::LogFlags;
use crate::failure::{Code, Failure};
use crate::{output, target};

const FOLLOW_INTERVAL: Duration = Duration::from_millis(250);
/// A longer name sticks out of its column.
const MAX_NAME_WIDTH: usize = 32;

/// A server's name, its config file, and where it was started.
type Key = (String, Option<PathBuf>, Option<PathBuf>);

fn key(record: &Record) -> Key {
    (record.server.clone(), record.origin.clone(), record.directory.clone())
}

struct Log {
    flags: LogFlags,
    loader: Loader,
    here: PathBuf,
    /// The file that NAME was found in.
    origin: Option<PathBuf>,
    /// The server of that file.
    named: Option<Server>,
    /// For each server so far that is shown, the start of its `allow` command, once that was needed.
    servers: BTreeMap<Key, Option<String>>,
}

pub(crate) async fn run(flags: LogFlags) -> Result<Code, Failure> {
    let (loader, here) = (Loader::from_env(), target::working_directory()?);
    let mut reader = reader(&loader, flags.name.as_deref())?;
    let mut records = read(&mut reader)?;
    let given = flags.origin.as_deref();
    let found = flags.name.as_ref().map(|name| Inventory::find(&loader, &here, name, given));
    let named = found.as_ref().and_then(|found| found.as_ref().ok().cloned());
    let origin = match found {
        None => None,
        Some(Ok(server)) => Some(server.origin),
        Some(Err(error @ AdoptError::Ambiguous { .. })) => return Err(error.into()),
        Some(Err(error)) if records.is_empty() => return Err(error.into()),
        // A bare command, or an entry that is gone.
        Some(Err(_)) => given.map(|file| here.join(file)),
    };
    let mut log = Log { flags, loader, here, origin, named, servers: BTreeMap::new() };
    let mut text = log.render(records);
    if text.is_empty() && !log.flags.follow && !log.flags.json {
        let what = if log.flags.denied { "no denial" } else { "nothing" };
        output::message("note", &format!("{what} is on record"));
    }
    loop {
        output::result(text).await?;
        if !log.flags.follow || has_no_reader() {
            return Ok(Code::SUCCESS);
        }
        tokio::time::sleep(FOLLOW_INTERVAL).await;
        records = read(&mut reader)?;
        text = log.render(records);
    }
}

/// As after `| head`. Only a write would tell otherwise, and there may never be another.
fn has_no_reader() -> bool {
    let mut stdout = [PollFd::from_borrowed_fd(rustix::stdio::stdout(), PollFlags::empty())];
    poll(&mut stdout, Some(&Default::default())) == Ok(1)
}

impl Log {
    fn render(&mut self, mut records: Vec<Record>) -> String {
        records.retain(|record| {
            (!self.flags.denied || matches!(record.activity, Activity::Denied { .. }))
                && self.admit(record)
        });
        let widths = self.servers.keys().map(|(name, ..)| inert_line(name).width());
        let width = widths.max().unwrap_or(0).min(MAX_NAME_WIDTH);
        let mut text = String::new();
        let counted = match self.flags.denied && !self.flags.json {
            true => distinct_denials(&records),
            false => records.iter().map(|record| (record, 1)).collect(),
        };
        for (record, times) in counted {
            let flag = match &record.activity {
                Activity::Denied { flag, .. } => flag.as_deref(),
                _ => None,
            };
            let allow = flag.and_then(|flag| Some(format!("{} {flag}", self.allow(record)?)));
            let _infallible = if self.flags.json {
                let json = serde_json::to_string(&Json { record, allow });
                writeln!(text, "{}", output::escape_controls(&json.unwrap_or_default()))
            } else {
                let remedy = allow.or(flag.map(|flag| format!("add {flag} to its command")));
                let remedy = remedy.filter(|it| output::can_be_pasted(it));
                let remedy = remedy.map(|it| format!("\n  to allow it: {it}"));
                let times = if times > 1 { format!(" ({times} times)") } else { String::new() };
                writeln!(text, "{}{times}{}", line(record, width), remedy.unwrap_or_default())
            };
        }
        text
    }

    /// Whether the record is of a server that was asked for.
    fn admit(&mut self, record: &Record) -> bool {
        let server = key(record);
        if self.servers.contains_key(&server) {
            return true;
        }
        let origin = record.origin.as_deref();
        let is_from = |wanted: &PathBuf| origin.is_some_and(|it| is_same_file(it, wanted));
        let started = self.named.as_ref().zip(record.directory.as_deref());
        let is_wanted = self.origin.as_ref().is_none_or(is_from)
            && started.is_none_or(|(named, directory)| named.runs_in(directory));
        if is_wanted {
            self.servers.insert(server, None);
        }
        is_wanted
    }

    /// With `--origin` only where the name alone would not find this server.
    fn allow(&mut self, record: &Record) -> Option<&String> {
        let (name, origin) = (&record.server, record.origin.as_deref()?);
        let (loader, here) = (&self.loader, self.here.as_path());
        let directory: &Path = record.directory.as_deref().unwrap_or(here);
        let is_it = |it: Server| is_same_file(&it.origin, origin) && it.runs_in(directory);
        Some(self.servers.get_mut(&key(record))?.get_or_insert_with(|| {
            let command = format!("{} allow {}", output::own_command(), shell_word(name));
            if Inventory::find(loader, here, name, None).is_ok_and(is_it) {
                return command;
            }
            let server = Inventory::find(loader, directory, name, Some(origin)).ok();
            let project = server.and_then(|it| it.project.filter(|dir| !it.file.starts_with(dir)));
            let origin = project.as_deref().unwrap_or(origin);
            format!("{command} --origin {}", shell_word(&origin.to_string_lossy()))
        }))
    }
}

#[derive(Serialize)]
struct Json<'a> {
    #[serde(flatten)]
    record: &'a Record,
    #[serde(skip_serializing_if = "Option::is_none")]
    allow: Option<String>,
}

fn line(record: &Record, width: usize) -> String {
    let tone = match &record.activity {
        Activity::Started => Tone::Good,
        Activity::Exited { error: None } => Tone::Plain,
        Activity::Call { outcome, .. } if outcome == "ok" => Tone::Plain,
        Activity::Call { .. } | Activity::Lost { .. } => Tone::Warning,
        Activity::Exited { .. } | Activity::Denied { .. } => Tone::Bad,
    };
    let (word, mut detail) = record.activity.in_words();
    if let Some(caller) = &record.caller {
        detail = format!("[{caller}] {detail}");
    }
    let (time, name) = (humantime::format_rfc3339_seconds(record.time), inert_line(&record.server));
    let [after_name, after_word] =
        [width.saturating_sub(name.width()), "started".len() - word.len()].map(|n| " ".repeat(n));
    let (word, detail) = (tone.paint(word), inert_line(&detail));
    format!("{time}  {name}{after_name}  {word}{after_word}  {detail}").trim_end().to_owned()
}
