//! Turning a batch of queued records into lines, server by server.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::SystemTime;

use serde_json::json;

use crate::record::{Activity, rfc3339};
use crate::segments::{self, BLOCK_BYTES};

/// A record whose server is not looked up yet.
pub(crate) struct Queued {
    pub(crate) time: SystemTime,
    pub(crate) server: String,
    pub(crate) caller: Option<String>,
    pub(crate) activity: Activity,
}

#[derive(Default)]
pub(crate) struct Batch {
    pub(crate) records: Vec<Queued>,
    /// For each server, how many records found the queue full.
    pub(crate) dropped: BTreeMap<String, u64>,
    /// Servers' config files and directories that are new since the last batch.
    pub(crate) origins: Vec<(String, [PathBuf; 2])>,
}

pub(crate) struct Writer {
    directory: PathBuf,
    servers: BTreeMap<String, Server>,
    has_warned: bool,
}

struct Server {
    key: String,
    /// What each of its lines starts with, up to the value of `time`.
    prefix: String,
    lines: Vec<u8>,
    /// How many records those lines stand for.
    count: u64,
    lost: u64,
}

impl Writer {
    pub(crate) fn new(directory: PathBuf) -> Self {
        Self { directory, servers: BTreeMap::new(), has_warned: false }
    }

    pub(crate) fn write(&mut self, batch: Batch) {
        for (name, [origin, start]) in batch.origins {
            let (origin, start) = (origin.to_string_lossy(), start.to_string_lossy());
            let server = Server::new(&name, Some(&origin), Some(&start));
            let lost = self.servers.get(&name).map_or(0, |known| known.lost);
            self.servers.insert(name, Server { lost, ..server });
        }
        let (directory, mut failure) = (&self.directory, None);
        let mut append = |server: &mut Server| {
            if let Err(error) = segments::append(directory, &server.key, &server.lines) {
                server.lost += server.count;
                failure = Some(error);
            }
            (server.lines, server.count) = Default::default();
        };
        for Queued { time, server, caller, activity } in batch.records {
            let server = Server::find(&mut self.servers, server);
            server.report_lost(time);
            server.push(time, caller.as_deref(), &activity, 1);
            if server.lines.len() as u64 >= BLOCK_BYTES {
                append(server);
            }
        }
        for (name, count) in batch.dropped {
            let server = Server::find(&mut self.servers, name);
            server.lost += count;
            server.report_lost(SystemTime::now());
        }
        for server in self.servers.values_mut().filter(|server| server.count > 0) {
            append(server);
        }
        if let Some(error) = failure
            && !std::mem::replace(&mut self.has_warned, true)
        {
            tracing::warn!("history is being lost: {}: {error}", directory.display());
        }
    }
}

impl Server {
    fn new(name: &str, origin: Option<&str>, start: Option<&str>) -> Self {
        let key = segments::key(name, origin.unwrap_or_default());
        let (name, origin, start) = (json!(name), json!(origin), json!(start));
        Self {
            key,
            prefix: format!(r#"{{"server":{name},"origin":{origin},"directory":{start},"time":""#),
            lines: Vec::new(),
            count: 0,
            lost: 0,
        }
    }

    fn find(servers: &mut BTreeMap<String, Self>, name: String) -> &mut Self {
        servers.entry(name).or_insert_with_key(|name| Self::new(name, None, None))
    }

    fn report_lost(&mut self, time: SystemTime) {
        if let count @ 1.. = std::mem::take(&mut self.lost) {
            self.push(time, None, &Activity::Lost { count }, count);
        }
    }

    /// Adds the line of a [`Record`](crate::Record), without escaping its name and file again.
    fn push(
        &mut self,
        time: SystemTime,
        caller: Option<&str>,
        activity: &Activity,
        stands_for: u64,
    ) {
        let lines = &mut self.lines;
        if lines.is_empty() {
            lines.push(b'\n');
        }
        lines.extend_from_slice(self.prefix.as_bytes());
        let _in_memory: io::Result<()> = write!(lines, "{}\"", rfc3339::format(&time));
        if let Some(caller) = caller {
            let _in_memory: io::Result<()> = write!(lines, r#","caller":{}"#, json!(caller));
        }
        let opening_brace = lines.len();
        if serde_json::to_writer(&mut *lines, activity).is_ok() {
            lines[opening_brace] = b',';
        }
        lines.push(b'\n');
        self.count += stands_for;
    }
}
