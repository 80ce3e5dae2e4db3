//! Counting events, and writing the counts in Prometheus's text format.
//!
//! A label's value is a name in the config or a word in this file, so no server and no client can
//! add a series.

use std::collections::BTreeMap;
use std::fmt::{Display, Write};
use std::sync::{Mutex, MutexGuard};

use mecha::sandbox::{Event, EventKind};
use mecha_state::lock;

const OUTCOMES: [&str; 5] = ["ok", "error", "failed", "refused", "cancelled"];
const DENIALS: [&str; 4] = ["host", "path", "limit", "interlock"];
/// The upper bounds of the durations' buckets, in milliseconds.
const BUCKETS: [u32; 12] = [5, 10, 25, 50, 100, 250, 500, 1_000, 2_500, 10_000, 30_000, 120_000];

#[derive(Default)]
pub(crate) struct Metrics(Mutex<Counts>);

#[derive(Default)]
struct Counts {
    servers: BTreeMap<String, Server>,
    reloads_ok: u64,
    reloads_failed: u64,
}

/// All instances of one server, or a group.
#[derive(Default)]
struct Server {
    calls: [u64; OUTCOMES.len()],
    errors: u64,
    /// How many calls took less than each bound.
    within: [u64; BUCKETS.len()],
    total_ms: u64,
    denials: [u64; DENIALS.len()],
    drift: u64,
    starts: u64,
    failures: u64,
    restarts: u64,
}

impl Metrics {
    fn counts(&self) -> MutexGuard<'_, Counts> {
        lock(&self.0)
    }

    /// These alone have series from now on.
    pub(crate) fn set_servers<'a>(&self, names: impl Iterator<Item = &'a str>) {
        let servers = &mut self.counts().servers;
        let mut old = std::mem::take(servers);
        for name in names {
            servers.entry(name.to_owned()).or_insert_with(|| old.remove(name).unwrap_or_default());
        }
    }

    pub(crate) fn reloaded(&self, is_ok: bool) {
        let counts = &mut *self.counts();
        *if is_ok { &mut counts.reloads_ok } else { &mut counts.reloads_failed } += 1;
    }

    pub(crate) fn record(&self, event: &Event) {
        let mut counts = self.counts();
        let Some(server) = counts.servers.get_mut(&event.server) else { return };
        match &event.kind {
            EventKind::Call { outcome, duration_ms, .. } => {
                count(&mut server.calls, &OUTCOMES, outcome);
                server.errors += u64::from(!matches!(*outcome, "ok" | "cancelled"));
                server.total_ms = server.total_ms.saturating_add(*duration_ms);
                for (within, bound) in server.within.iter_mut().zip(BUCKETS) {
                    // An event's duration is rounded down.
                    *within += u64::from(*duration_ms < u64::from(bound));
                }
            }
            EventKind::Egress { allowed: false, .. } => {
                count(&mut server.denials, &DENIALS, "host")
            }
            // A host is counted above, where no repeat is left out.
            EventKind::Denied { kind, .. } if *kind != "host" => {
                count(&mut server.denials, &DENIALS, kind);
            }
            EventKind::Interlock { action: "block" | "refused", .. } => {
                count(&mut server.denials, &DENIALS, "interlock");
            }
            EventKind::Violation { .. } => server.drift += 1,
            EventKind::StateChanged { state: "dead" | "degraded", .. } => server.failures += 1,
            EventKind::StateChanged { state: "starting", .. } => {
                server.starts += 1;
                server.restarts += u64::from(server.restarts < server.failures);
            }
            _ => {}
        }
    }

    pub(crate) fn text(&self, sessions: usize) -> String {
        let (counts, mut page) = (self.counts(), Page::default());
        let label =
            |(name, server): (&String, _)| (format!("server=\"{}\"", escaped(name)), server);
        let servers: Vec<(String, &Server)> = counts.servers.iter().map(label).collect();

        page.begin("calls_total", "counter", "Tool calls that have ended.");
        for (label, server) in &servers {
            for (outcome, calls) in OUTCOMES.iter().zip(server.calls) {
                page.sample("", &format!("{label},outcome=\"{outcome}\""), calls);
            }
        }
        page.begin("call_duration_seconds", "histogram", "How long tool calls took.");
        for (label, server) in &servers {
            let calls: u64 = server.calls.iter().sum();
            for (bound, within) in BUCKETS.into_iter().zip(server.within) {
                let bound = f64::from(bound) / 1e3;
                page.sample("_bucket", &format!("{label},le=\"{bound}\""), within);
            }
            page.sample("_bucket", &format!("{label},le=\"+Inf\""), calls);
            page.sample("_sum", label, server.total_ms as f64 / 1e3);
            page.sample("_count", label, calls);
        }
        page.begin("denials_total", "counter", "What the sandbox or the interlock stopped.");
        for (label, server) in &servers {
            for (kind, denials) in DENIALS.iter().zip(server.denials) {
                page.sample("", &format!("{label},kind=\"{kind}\""), denials);
            }
        }
        let mut counter = |name, help, value: fn(&Server) -> u64| {
            page.begin(name, "counter", help);
            servers.iter().for_each(|(label, server)| page.sample("", label, value(server)));
        };
        counter(
            "call_errors_total",
            "Tool calls with the outcome error, failed or refused.",
            |it| it.errors,
        );
        counter("drift_total", "Times that a server was found to have drifted.", |it| it.drift);
        counter("server_starts_total", "Starts of a server, for any reason.", |it| it.starts);
        counter("server_failures_total", "Crashes, failed starts and blocks for drift.", |it| {
            it.failures
        });
        counter("server_restarts_total", "Starts that followed a failure.", |it| it.restarts);
        page.begin("config_reloads_total", "counter", "Times that the config was read again.");
        page.sample("", "outcome=\"ok\"", counts.reloads_ok);
        page.sample("", "outcome=\"failed\"", counts.reloads_failed);
        page.begin("sessions", "gauge", "HTTP sessions that are open.");
        page.sample("", "", sessions);
        page.text
    }
}

fn count(counts: &mut [u64], words: &[&str], word: &str) {
    if let Some(at) = words.iter().position(|known| *known == word) {
        counts[at] += 1;
    }
}

fn escaped(value: &str) -> String {
    value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n")
}

#[derive(Default)]
struct Page {
    text: String,
    /// The metric whose samples are being written.
    name: &'static str,
}

impl Page {
    fn begin(&mut self, name: &'static str, kind: &str, help: &str) {
        self.name = name;
        self.text += &format!("# HELP mecha_{name} {help}\n# TYPE mecha_{name} {kind}\n");
    }

    fn sample(&mut self, suffix: &str, labels: &str, value: impl Display) {
        let (open, close) = if labels.is_empty() { ("", "") } else { ("{", "}") };
        let name = self.name;
        let _cannot_fail = writeln!(self.text, "mecha_{name}{suffix}{open}{labels}{close} {value}");
    }
}
